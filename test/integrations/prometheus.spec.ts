import { readFileSync } from 'node:fs';
import { describe, expect, it } from '@jest/globals';
import { CacheGuardModule } from 'nestjs-cache-guard';
import { CacheGuardPrometheusModule, type CacheGuardPrometheusOptions } from 'nestjs-cache-guard/prometheus';
import { CacheGuardTester, CacheGuardTestingModule } from 'nestjs-cache-guard/testing';
import { AggregatorRegistry, Counter, register, Registry } from 'prom-client';
import { untilConnected } from '../support/instance.js';
import { startSingle } from '../support/topologies.js';
import { until } from '../support/until.js';
import { afterTest, boot, openBreaker } from './apps.js';

async function scraped(options: CacheGuardPrometheusOptions = {}, cacheModule = CacheGuardTestingModule.forRoot({})) {
  const registry = options.registry ?? new Registry();
  const started = await boot({ imports: [cacheModule, CacheGuardPrometheusModule.register({ ...options, registry })] });
  return { ...started, registry, lines: async () => (await registry.metrics()).split('\n') };
}

const including = (...lines: string[]) => expect.arrayContaining(lines);
const namesIn = (file: string) => new Set(readFileSync(file, 'utf8').match(/(?<![:\w])cache_guard_\w+/g));

describe('Prometheus metrics', () => {
  it('count reads and loads by name, and never show a key or a value', async () => {
    const { app, cache, lines } = await scraped();
    const read = () => cache.getOrLoad('product:secret-id', async () => 'secret-value', { logicalTtl: '1s' });
    await Promise.all([read(), read(), read()]);
    await read();
    await read();
    await app.get(CacheGuardTester).advance('2s');
    await read();
    await until(() => cache.stats().loadLatency.count === 2);
    await cache.delete('other');

    expect(await lines()).toEqual(
      including(
        '# TYPE cache_guard_hits_total counter',
        'cache_guard_hits_total{cache="default",name="product",source="memory"} 2',
        'cache_guard_hits_total{cache="default",name="product",source="redis"} 0',
        'cache_guard_hits_total{cache="default",name="product",source="stale"} 1',
        'cache_guard_misses_total{cache="default",name="product"} 3',
        'cache_guard_coalesced_total{cache="default",name="product"} 2',
        'cache_guard_loads_total{cache="default",name="product"} 2',
        'cache_guard_refreshes_total{cache="default",name="product"} 1',
        'cache_guard_invalidations_total{cache="default"} 1',
        '# TYPE cache_guard_memory_entries gauge',
        'cache_guard_memory_entries{cache="default"} 1',
        `cache_guard_memory_usage_bytes{cache="default"} ${cache.stats().memory.bytes}`,
      ),
    );
    expect((await lines()).join()).not.toContain('secret');
  });

  it('show running and queued loads, then their durations in seconds', async () => {
    const { app, cache, lines } = await scraped();
    let finish!: (value: number) => void;
    const query = new Promise<number>((resolve) => (finish = resolve));
    const reads = [1, 2, 3].map((id) => cache.getOrLoad(`report:${id}`, () => query, { concurrency: 1 }));
    await app.get(CacheGuardTester).advance('700ms');
    expect(await lines()).toEqual(
      including(
        'cache_guard_load_running{cache="default",name="report"} 1',
        'cache_guard_load_queued{cache="default",name="report"} 2',
      ),
    );

    finish(1);
    await Promise.all(reads);
    expect(await lines()).toEqual(
      including(
        '# TYPE cache_guard_load_duration_seconds histogram',
        'cache_guard_load_duration_seconds_bucket{cache="default",name="report",le="0.5"} 2',
        'cache_guard_load_duration_seconds_bucket{cache="default",name="report",le="1"} 3',
        'cache_guard_load_duration_seconds_bucket{cache="default",name="report",le="+Inf"} 3',
        'cache_guard_load_duration_seconds_sum{cache="default",name="report"} 0.7',
        'cache_guard_load_duration_seconds_count{cache="default",name="report"} 3',
      ),
    );
  });

  it('show failures, an open breaker, its refusals and fallbacks', async () => {
    const { cache, lines } = await scraped();
    await openBreaker(cache, 'order');
    await cache.getOrLoad('order:next', () => 1, { fallback: () => 0 });
    expect(await lines()).toEqual(
      including(
        'cache_guard_load_failures_total{cache="default",name="order"} 10',
        'cache_guard_breaker_state{cache="default",name="order",state="closed"} 0',
        'cache_guard_breaker_state{cache="default",name="order",state="open"} 1',
        'cache_guard_refusals_total{cache="default",name="order"} 1',
        'cache_guard_fallbacks_total{cache="default",name="order"} 1',
      ),
    );
  });

  it('follow Redis, and say nothing of it in memory-only mode', async () => {
    const topology = await startSingle();
    afterTest(() => topology.stop());
    const redis = topology.servers[0]!;
    const { cache, lines, registry } = await scraped(
      {},
      CacheGuardModule.forRoot({ namespace: 'test', redis: redis.url, redisTimeout: '5s' }),
    );
    await scraped({ registry, label: 'local' });
    const links = async () => (await lines()).filter((line) => /^cache_guard_(redis|bus)_up/.test(line));
    await untilConnected(cache);
    expect(await links()).toEqual(['cache_guard_redis_up{cache="default"} 1', 'cache_guard_bus_up{cache="default"} 1']);

    await redis.kill();
    await until(() => cache.stats().redis === 'away' && cache.stats().bus === 'away');
    await cache.delete(['a', 'b']);
    expect(await links()).toEqual(['cache_guard_redis_up{cache="default"} 0', 'cache_guard_bus_up{cache="default"} 0']);
    expect(await lines()).toContain('cache_guard_outbox_size{cache="default"} 2');
  });

  it('keep a name with quotes and line breaks inside its label', async () => {
    const { cache, lines } = await scraped();
    await cache.getOrLoad('a"} 1\nforged{\\:1', () => 1);
    await cache.getOrLoad('__proto__:1', () => 1);
    expect(await lines()).toEqual(
      including(
        String.raw`cache_guard_loads_total{cache="default",name="a\"} 1\nforged{\\"} 1`,
        'cache_guard_loads_total{cache="default",name="__proto__"} 1',
      ),
    );
  });

  it('stop growing however many key prefixes there are', async () => {
    const { cache, registry } = await scraped();
    const seriesAfter = async (from: number, to: number) => {
      for (let id = from; id < to; id++) await cache.getOrLoad(`user${id}:profile`, () => id);
      return (await registry.getSingleMetricAsString('cache_guard_loads_total')).split('\n').length;
    };
    const series = await seriesAfter(0, 1100);
    expect(await seriesAfter(1100, 1300)).toBe(series);
  });

  it('include every metric that the alert rules name, and are all documented', async () => {
    const { registry } = await scraped();
    const exported = registry.getMetricsAsArray().map(({ name }) => name);
    const alertedOn = [...namesIn('monitoring/alerts.yml')];
    expect(alertedOn).not.toEqual([]);
    expect(exported).toEqual(including(...alertedOn));
    expect(namesIn('docs/reference/monitoring.md')).toEqual(new Set(exported));
  });
});

describe('a Prometheus registry', () => {
  it('is the global one by default, and is left as it was found', async () => {
    const own = new Counter({ name: 'orders_total', help: 'Orders.' });
    afterTest(() => register.clear());
    const { app } = await boot({
      imports: [CacheGuardTestingModule.forRoot({}), CacheGuardPrometheusModule.register()],
    });
    expect(await register.metrics()).toContain('cache_guard_warming{cache="default"} 0');
    await app.close();
    expect(register.getMetricsAsArray()).toEqual([own]);
  });

  it('keeps two apps apart, and drops only the one that closes', async () => {
    const first = await scraped({ label: 'shop' });
    const { registry } = first;
    const second = await scraped({ registry, label: 'shop' });
    await second.cache.set('a', 1);
    const entries = async () => (await first.lines()).filter((line) => line.startsWith('cache_guard_memory_entries'));
    const [ofFirst, ofSecond] = ['{cache="shop"} 0', '{cache="shop-2"} 1'].map((s) => `cache_guard_memory_entries${s}`);
    expect(await entries()).toEqual([ofFirst, ofSecond]);

    await first.app.close();
    expect(await entries()).toEqual([ofSecond]);
    await scraped({ registry, label: 'shop' });
    expect(await entries()).toEqual([ofSecond, ofFirst]);
  });

  it('can be cleared between two apps', async () => {
    const first = await scraped();
    first.registry.clear();
    const second = await scraped({ registry: first.registry, label: 'next' });
    await first.app.close();
    expect(await second.lines()).toContain('cache_guard_warming{cache="next"} 0');
  });

  it('can speak OpenMetrics', async () => {
    const registry = new Registry<any>();
    registry.setContentType(Registry.OPENMETRICS_CONTENT_TYPE);
    const { app, lines } = await scraped({ registry });
    await lines();
    expect(await lines()).toEqual(
      including('# TYPE cache_guard_invalidations counter', 'cache_guard_invalidations_total{cache="default"} 0'),
    );
    await app.close();
    expect(registry.getMetricsAsArray()).toEqual([]);
  });

  it('can be reset, given default labels and summed over cluster workers', async () => {
    const { cache, registry } = await scraped();
    await cache.getOrLoad('product:1', () => 1);
    registry.resetMetrics();
    registry.setDefaultLabels({ zone: 'a' });
    const worker = await registry.getMetricsAsJSON();
    expect(await AggregatorRegistry.aggregate([worker, worker]).metrics()).toContain(
      'cache_guard_load_duration_seconds_count{cache="default",name="product",zone="a"} 2',
    );
  });

  it('can come from another provider', async () => {
    const registry = new Registry();
    const prometheus = CacheGuardPrometheusModule.registerAsync({ useFactory: async () => ({ registry }) });
    await boot({ imports: [CacheGuardTestingModule.forRoot({}), prometheus] });
    expect(await registry.metrics()).toContain('cache_guard_warming{cache="default"} 0');
  });

  it('stops start-up when it is not one', async () => {
    await expect(scraped({ registry: 'main' as any })).rejects.toThrow(
      `Option "registry" of CacheGuardPrometheusModule is 'main': it must be a prom-client Registry.`,
    );
  });
});
