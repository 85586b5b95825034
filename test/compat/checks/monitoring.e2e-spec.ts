// Runs inside the apps that have the optional peers.
import assert from 'node:assert/strict';
import { Controller, Get, Header, Module } from '@nestjs/common';
import { APP_INTERCEPTOR, NestFactory } from '@nestjs/core';
import { HealthCheck, HealthCheckService, TerminusModule } from '@nestjs/terminus';
import { CacheGuardInterceptor, CacheGuardModule, CacheGuardService } from 'nestjs-cache-guard';
import { CacheGuardOpenTelemetryModule } from 'nestjs-cache-guard/opentelemetry';
import { CacheGuardPrometheusModule } from 'nestjs-cache-guard/prometheus';
import { CacheGuardHealthIndicator } from 'nestjs-cache-guard/terminus';
import { register } from 'prom-client';

declare const test: (name: string, body: () => Promise<void>) => void;

@Controller()
class OperationsController {
  constructor(
    private readonly health: HealthCheckService,
    private readonly indicator: CacheGuardHealthIndicator,
  ) {}

  @Get('health')
  @HealthCheck()
  check() {
    return this.health.check([() => this.indicator.isHealthy('cache'), () => this.indicator.isReady('warm')]);
  }

  @Get('metrics')
  @Header('Content-Type', register.contentType)
  metrics() {
    return register.metrics();
  }
}

@Module({
  imports: [
    CacheGuardModule.forRoot({ namespace: 'monitored', redis: process.env.REDIS_URL, redisTimeout: '10s' }),
    CacheGuardPrometheusModule.register(),
    CacheGuardOpenTelemetryModule.register(),
    TerminusModule,
  ],
  controllers: [OperationsController],
  providers: [CacheGuardHealthIndicator, { provide: APP_INTERCEPTOR, useClass: CacheGuardInterceptor }],
})
class AppModule {}

test('health and metrics follow the cache, and are not cached themselves', async () => {
  const app = await NestFactory.create(AppModule, { logger: false, abortOnError: false });
  try {
    await app.listen(0, '127.0.0.1');
    const base = await app.getUrl();
    const metrics = async () => (await fetch(`${base}/metrics`)).text();
    const health = async () => {
      const response = await fetch(`${base}/health`);
      assert.equal(response.status, 200);
      return ((await response.json()) as any).details;
    };
    const cache = app.get(CacheGuardService);
    await new Promise<void>((resolve) => {
      const poll = () =>
        cache.stats().redis === 'up' && cache.stats().bus === 'up' ? resolve() : setTimeout(poll, 20);
      poll();
    });
    const before = await health();
    assert.deepEqual([before.cache.status, before.cache.redis, before.warm.status], ['up', 'up', 'up']);
    assert.match(await metrics(), /^cache_guard_redis_up\{cache="default"\} 1$/m);

    const failing = () => Promise.reject(new Error('database down'));
    let details, text;
    // The breaker's first pause may end before the two answers. Each failed probe doubles it.
    for (let round = 0; round < 10; round++) {
      for (let id = 0; id < 20; id++) await assert.rejects(cache.getOrLoad(`order:${id}`, failing));
      [details, text] = [await health(), await metrics()];
      if (cache.stats().names['order']?.breaker === 'open') break;
    }
    const { status, degraded, openBreakers } = details.cache;
    const expected = process.env.TERMINUS_VERSION === '11' ? 'up' : 'degraded';
    assert.deepEqual([status, degraded, openBreakers.join()], [expected, true, 'order']);
    assert.match(text!, /^cache_guard_breaker_state\{cache="default",name="order",state="open"\} 1$/m);
  } finally {
    await app.close();
  }
});
