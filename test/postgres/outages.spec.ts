import { describe, expect, it } from '@jest/globals';
import { TerminusModule } from '@nestjs/terminus';
import { MeterProvider, MetricReader } from '@opentelemetry/sdk-metrics';
import type { Cluster } from 'ioredis';
import { CacheGuardOpenTelemetryModule } from 'nestjs-cache-guard/opentelemetry';
import { migrationSql } from 'nestjs-cache-guard/postgres';
import { CacheGuardPrometheusModule } from 'nestjs-cache-guard/prometheus';
import { CacheGuardHealthIndicator } from 'nestjs-cache-guard/terminus';
import { Registry } from 'prom-client';
import { command, redisOption } from '../support/redis-address.js';
import { startCluster } from '../support/topologies.js';
import { until } from '../support/until.js';
import { NO_POLLING, PRODUCTS, useShop } from './shop.js';

const shop = useShop();
const reprice = (price: number) => shop.sql('UPDATE products SET price = $1 WHERE id = 1', [price]);
const untilRemoved = () => until(async () => (await shop.records()).length === 0, 25_000);

describe('while Redis is away', () => {
  it('every instance still sees a change, whose record stays until Redis has it', async () => {
    const [a, b] = [await shop.start(), await shop.start()];
    await Promise.all([a.price(1), b.price(1)]);
    await until(async () => (await (await shop.start()).cache.get('price:1')) === 100);
    await shop.redis.kill();
    await reprice(101);
    await until(async () => (await a.price(1)) === 101 && (await b.price(1)) === 101);
    await until(() => a.service.stats().backlog === 1 && a.service.stats().lagMs > 0);
    expect(await shop.records()).toHaveLength(1);
    await shop.redis.restart();
    await until(() => a.service.stats().backlog === 0);
    expect(await (await shop.start()).price(1)).toBe(101);
  });

  it('an invalidation and a Bloom addition outlive the instance that queued them', async () => {
    const tables = { products: { ...PRODUCTS, addTo: { bloom: 'ids', id: (row: any) => row.id } } };
    const filter = { capacity: 100, source: () => [1, 2] };
    const link = await shop.link('redis');
    const a = await shop.start({ ...NO_POLLING, tables }, { options: { redis: link.url } });
    await a.cache.createBloomFilter('ids', filter);
    await a.cache.set('price:1', 100, { tags: ['product:1'] });
    const b = await shop.start({ ...NO_POLLING, tables });
    const ids = await b.cache.createBloomFilter('ids', filter);
    await until(async () => !(await ids.mightContain(3)));

    link.cut();
    await shop.sql('UPDATE products SET price = 101; INSERT INTO products VALUES (3)');
    await a.service.sync();
    await a.module.close();
    expect(await ids.mightContain(3)).toBe(false);
    await b.service.sync();
    expect([await b.price(1), await ids.mightContain(3), await ids.mightContain(4)]).toEqual([101, true, false]);
  });

  it.each(['cut', 'silence'] as const)(
    'an instance sees what another has sent, after a %s of its link',
    async (fault) => {
      const link = await shop.link('redis');
      const a = await shop.start(NO_POLLING);
      const b = await shop.start(NO_POLLING, { options: { redis: link.url, redisTimeout: '1s' } });
      await b.price(1);
      link[fault]();
      await reprice(101);
      await a.service.sync();
      await b.service.sync();
      expect(await b.price(1)).toBe(101);
    },
  );
});

it('a dead shard of a Cluster keeps its records, and they are not sent to the others again and again', async () => {
  const cluster = await startCluster({ persistent: true });
  shop.onEnd(() => cluster.stop());
  const redis = redisOption(cluster.address) as Cluster;
  shop.onEnd(() => redis.disconnect());
  const keys = Array.from({ length: 30 }, (_, index) => `key:${index}`);
  const a = await shop.start({ tables: { products: { columns: [], keys } } }, { options: { redis } });
  const held = await Promise.all(cluster.servers.map((server) => command<string[]>(server, 'KEYS', '*:head')));
  const shard = cluster.servers[held.findIndex((heads) => heads.length === 0)]!;
  await shard.kill();
  await reprice(101);
  expect(await a.invalidated()).toHaveLength(keys.length);
  expect([await a.invalidated(), a.service.stats().backlog]).toEqual([[], 1]);
  await shard.restart();
  await until(() => a.service.stats().backlog === 0, 30_000);
}, 90_000);

it('a table that a migration recreates is reported until its triggers are back', async () => {
  const a = await shop.start();
  await a.price(1);
  await shop.sql('DROP TABLE products');
  await until(() => a.service.stats().state === 'away');
  expect(a.logs).toEqual([expect.stringContaining('go unrecorded')]);
  await shop.sql('CREATE TABLE products AS SELECT 1 AS id, 1 AS category_id, 101 AS price');
  await shop.sql(migrationSql({ namespace: shop.namespace, tables: { products: PRODUCTS } }).up);
  await until(async () => a.service.stats().state === 'up' && (await a.price(1)) === 101);
}, 60_000);

describe('without Redis', () => {
  const options = { redis: undefined };

  it('each instance sees each change, and the records are removed', async () => {
    const [a, b] = [await shop.start({}, { options }), await shop.start({}, { options })];
    await Promise.all([a.price(1), b.price(1)]);
    await reprice(101);
    await until(async () => (await a.price(1)) === 101 && (await b.price(1)) === 101);
    await Promise.all([a.invalidated(), b.invalidated()]);
    await untilRemoved();
    expect([await a.invalidated(), await b.invalidated()]).toEqual([[], []]);
  });

  it('an instance that has missed removed records empties its cache', async () => {
    const [late] = [await shop.start(NO_POLLING, { options }), await shop.start({}, { options })];
    await late.price(1);
    await reprice(101);
    await untilRemoved();
    await late.service.sync();
    expect(await late.price(1)).toBe(101);
  });
});

describe('while PostgreSQL is away', () => {
  class Reader extends MetricReader {
    protected async onForceFlush() {}
    protected async onShutdown() {}
  }

  it('health and the exporters say so, sync rejects, and the changes are invalidated afterwards', async () => {
    const [link, registry, reader] = [await shop.link('postgres'), new Registry(), new Reader()];
    const meterProvider = new MeterProvider({ readers: [reader] });
    const imports = [
      TerminusModule,
      CacheGuardPrometheusModule.register({ registry }),
      CacheGuardOpenTelemetryModule.register({ meterProvider }),
    ];
    const a = await shop.start({ connection: link.url }, { imports, providers: [CacheGuardHealthIndicator] });
    const report = async () => {
      const text = await registry.metrics();
      const { metrics } = (await reader.collect()).resourceMetrics.scopeMetrics[0]!;
      const scraped = (name: string) =>
        Number(new RegExp(`^cache_guard_postgres_${name}\\S* (.*)`, 'm').exec(text)![1]);
      const observed = (name: string) =>
        metrics.find(({ descriptor }) => descriptor.name === `cache_guard.postgres.${name}`)!.dataPoints[0]!
          .value as number;
      const figures = (read: (name: string) => number) => [read('up'), read('backlog'), Math.sign(read('lag'))];
      const { cache } = await a.module.get(CacheGuardHealthIndicator).isHealthy('cache');
      return [cache.status, cache.postgres.state, figures(scraped), figures(observed)];
    };
    await a.price(1);
    expect(await report()).toEqual(['up', 'up', [1, 0, 0], [1, 0, 0]]);

    link.cut();
    await reprice(101);
    await expect(a.service.sync()).rejects.toThrow();
    await until(() => a.service.stats().lagMs > 0);
    expect(await report()).toEqual(['degraded', 'away', [0, 0, 1], [0, 0, 1]]);
    expect(await a.price(1)).toBe(100);

    link.heal();
    await until(async () => (await a.price(1)) === 101 && a.service.stats().state === 'up');
    expect(a.logs).toEqual([expect.stringContaining('Changes in PostgreSQL cannot be read')]);
  });

  it('an app starts, and installs when it can', async () => {
    const link = await shop.link('postgres');
    link.cut();
    const a = await shop.start({ connection: link.url });
    expect(a.service.stats().state).toBe('away');
    link.heal();
    await until(() => a.service.stats().state === 'up');
    await reprice(101);
    expect(await a.invalidated()).toEqual(['category:1', 'product:1']);
  });

  it('an app closes, though its query gets no reply', async () => {
    const link = await shop.link('postgres');
    const a = await shop.start({ connection: link.url });
    link.silence();
    await until(() => a.service.stats().state === 'away');
    const waiting = a.service.sync().catch((error) => error.code);
    await a.module.close();
    expect([await waiting, a.logs]).toEqual(['CLOSED', []]);
  });

  it('a crash of the server loses nothing', async () => {
    const a = await shop.start(NO_POLLING);
    await a.price(1);
    await reprice(101);
    await shop.postgres.restart();
    await until(() => a.service.sync().then(() => true));
    expect(await a.price(1)).toBe(101);
  });
});
