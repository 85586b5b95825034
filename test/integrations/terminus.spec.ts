import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { describe, expect, it } from '@jest/globals';
import { Injectable, type Provider } from '@nestjs/common';
import { HealthCheckService, TerminusModule } from '@nestjs/terminus';
import { Cacheable, CacheGuardModule } from 'nestjs-cache-guard';
import { CacheGuardHealthIndicator } from 'nestjs-cache-guard/terminus';
import { CacheGuardTester, CacheGuardTestingModule } from 'nestjs-cache-guard/testing';
import { untilConnected } from '../support/instance.js';
import { RedisProxy } from '../support/proxy.js';
import { command } from '../support/redis-address.js';
import { startSingle } from '../support/topologies.js';
import { until } from '../support/until.js';
import { afterTest, boot, openBreaker } from './apps.js';

const PASSWORD = 'open-sesame';

async function probed(cacheModule: any, providers: Provider[] = []) {
  const { app, cache } = await boot({
    imports: [cacheModule, TerminusModule.forRoot({ logger: false })],
    providers: [CacheGuardHealthIndicator, ...providers],
  });
  const indicator = app.get(CacheGuardHealthIndicator);
  const check = (probe: 'isHealthy' | 'isReady') =>
    app.get(HealthCheckService).check([() => indicator[probe]('cache')]);
  return { app, cache, health: () => check('isHealthy'), readiness: () => check('isReady') };
}

async function probedOnRedis() {
  const topology = await startSingle({ config: [`requirepass ${PASSWORD}`] });
  afterTest(() => topology.stop());
  const proxy = await RedisProxy.start(topology);
  afterTest(() => proxy.stop());
  const redis = (proxy.address as string).replace('//', `//:${PASSWORD}@`);
  const probes = await probed(CacheGuardModule.forRoot({ namespace: 'test', redis, redisTimeout: '5s' }));
  await untilConnected(probes.cache);
  return { ...probes, proxy, server: { port: topology.servers[0]!.port, password: PASSWORD } };
}

describe('isHealthy', () => {
  it('is up in memory-only mode', async () => {
    const { health } = await probed(CacheGuardTestingModule.forRoot({}));
    const { status, details } = await health();
    expect(status).toBe('ok');
    expect(details).toEqual({
      cache: { status: 'up', redis: 'none', shardsAway: 0, bus: 'none', outbox: 0, warming: false, openBreakers: [] },
    });
  });

  it('is degraded while Redis is away, without showing the password, and up again afterwards', async () => {
    const { cache, health, readiness, proxy } = await probedOnRedis();
    expect((await health()).details.cache).toMatchObject({ status: 'up', redis: 'up', bus: 'up' });

    proxy.cut();
    await until(() => cache.stats().redis === 'away');
    await cache.delete('product:1');
    const report = await health();
    expect(report.status).toBe('degraded');
    expect(report.details.cache).toMatchObject({ status: 'degraded', degraded: true, redis: 'away', outbox: 1 });
    expect(JSON.stringify(report)).not.toContain(PASSWORD);
    expect((await readiness()).status).toBe('ok');

    proxy.heal();
    await untilConnected(cache);
    expect((await health()).status).toBe('ok');
  });

  it("is degraded when only the subscriber's link is cut", async () => {
    const { cache, health, proxy } = await probedOnRedis();
    proxy.cut('subscribers');
    await until(() => cache.stats().bus === 'away');
    expect((await health()).details.cache).toMatchObject({ status: 'degraded', bus: 'away' });
  });

  it('is degraded while a breaker is open, and names it', async () => {
    const { cache, health } = await probed(CacheGuardTestingModule.forRoot({}));
    await cache.getOrLoad('product:1', () => 1);
    await openBreaker(cache, 'order');
    expect((await health()).details.cache).toMatchObject({ status: 'degraded', openBreakers: ['order'] });
  });

  it('keeps memory and connections flat over 10,000 probes', async () => {
    const { cache, health, readiness, server } = await probedOnRedis();
    await cache.getOrLoad('product:1', () => 1);
    setFlagsFromString('--expose-gc');
    const collectGarbage = runInNewContext('gc');
    const heapAfter = async (probes: number) => {
      for (let probe = 0; probe < probes; probe++) await Promise.all([health(), readiness()]);
      collectGarbage();
      return process.memoryUsage().heapUsed;
    };
    const connectionsMade = async () =>
      Number(/total_connections_received:(\d+)/.exec(await command(server, 'INFO', 'stats'))![1]);

    const connectionsBefore = await connectionsMade();
    const heapBefore = await heapAfter(2000);
    expect((await heapAfter(10_000)) - heapBefore).toBeLessThan(500_000);
    // The one more is the connection that asks.
    expect(await connectionsMade()).toBe(connectionsBefore + 1);
  });
});

describe('isReady', () => {
  async function warming() {
    let finish!: (value: string) => void;
    const query = new Promise<string>((resolve) => (finish = resolve));
    @Injectable()
    class Catalog {
      @Cacheable({ timeout: '5s', warm: () => [[1]] as [number][] })
      async find(_id: number) {
        return query;
      }
    }
    return { ...(await probed(CacheGuardTestingModule.forRoot({}), [Catalog])), finish };
  }

  it('is down until warming has ended, while health stays up', async () => {
    const { health, readiness, finish } = await warming();
    await expect(readiness()).rejects.toMatchObject({
      status: 503,
      response: { error: { cache: { status: 'down', warming: true } } },
    });
    expect((await health()).details.cache).toMatchObject({ status: 'up', warming: true });

    finish('lamp');
    expect((await until(readiness)).details).toEqual({ cache: { status: 'up', warming: false } });
  });

  it('is up once warming has timed out', async () => {
    const { app, readiness } = await warming();
    await app.get(CacheGuardTester).advance('4s');
    await expect(readiness()).rejects.toMatchObject({ status: 503 });
    await app.get(CacheGuardTester).advance('1s');
    expect((await readiness()).status).toBe('ok');
  });
});
