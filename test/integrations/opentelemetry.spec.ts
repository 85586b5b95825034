import { afterAll, beforeAll, describe, expect, it } from '@jest/globals';
import { NotFoundException } from '@nestjs/common';
import { context, metrics, SpanStatusCode, trace } from '@opentelemetry/api';
import { AsyncLocalStorageContextManager } from '@opentelemetry/context-async-hooks';
import { AggregationTemporality, MeterProvider, MetricReader } from '@opentelemetry/sdk-metrics';
import { BasicTracerProvider, InMemorySpanExporter, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-base';
import { CacheGuardModule } from 'nestjs-cache-guard';
import { CacheGuardOpenTelemetryModule } from 'nestjs-cache-guard/opentelemetry';
import { CacheGuardTester, CacheGuardTestingModule } from 'nestjs-cache-guard/testing';
import { untilConnected } from '../support/instance.js';
import { startSingle } from '../support/topologies.js';
import { until } from '../support/until.js';
import { afterTest, boot } from './apps.js';

class OnDemandReader extends MetricReader {
  protected async onForceFlush() {}
  protected async onShutdown() {}
}

function startSdk(temporality = AggregationTemporality.CUMULATIVE) {
  const reader = new OnDemandReader({ aggregationTemporalitySelector: () => temporality });
  const exporter = new InMemorySpanExporter();
  const tracerProvider = new BasicTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] });
  const tracer = tracerProvider.getTracer('app');
  return {
    providers: { meterProvider: new MeterProvider({ readers: [reader] }), tracerProvider },
    inSpan: <T>(name: string, work: () => Promise<T>) =>
      tracer.startActiveSpan(name, (span) => work().finally(() => span.end())),
    spans: (name: string) => exporter.getFinishedSpans().filter((span) => span.name === name),
    async metric(name: string) {
      const { resourceMetrics, errors } = await reader.collect();
      expect(errors).toEqual([]);
      return resourceMetrics.scopeMetrics.flatMap((scope) => scope.metrics).find((m) => m.descriptor.name === name);
    },
  };
}

async function observed(sdk = startSdk(), cacheModule = CacheGuardTestingModule.forRoot({})) {
  return { ...sdk, ...(await boot({ imports: [cacheModule, CacheGuardOpenTelemetryModule.register(sdk.providers)] })) };
}

beforeAll(() => void context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable()));
afterAll(() => context.disable());

describe('OpenTelemetry metrics', () => {
  it('are the counters and gauges of stats()', async () => {
    const { cache, metric } = await observed();
    for (let read = 0; read < 3; read++) await cache.getOrLoad('product:1', () => 1);
    const attributes = { 'cache_guard.cache': 'default', 'cache_guard.name': 'product' };

    expect(await metric('cache_guard.hits')).toMatchObject({
      isMonotonic: true,
      dataPoints: [
        { attributes: { ...attributes, 'cache_guard.source': 'memory' }, value: 2 },
        { attributes: { ...attributes, 'cache_guard.source': 'redis' }, value: 0 },
        { attributes: { ...attributes, 'cache_guard.source': 'stale' }, value: 0 },
      ],
    });
    expect(await metric('cache_guard.loads')).toMatchObject({ dataPoints: [{ attributes, value: 1 }] });
    expect(await metric('cache_guard.memory.usage')).toMatchObject({
      descriptor: { unit: 'By' },
      dataPoints: [{ value: cache.stats().memory.bytes }],
    });
    await cache.clear();
    expect(await metric('cache_guard.memory.entries')).toMatchObject({ dataPoints: [{ value: 0 }] });
  });

  it('hold the same load durations as stats(), however the loads ended', async () => {
    const { app, cache, metric } = await observed();
    let finish!: () => void;
    const query = new Promise<void>((resolve) => (finish = resolve));
    const reads = Promise.allSettled([
      cache.getOrLoad('product:1', () => query),
      cache.getOrLoad('product:2', () => query.then(() => Promise.reject(new Error('database down')))),
      cache.getOrLoad('product:3', () => query.then(() => Promise.reject(new NotFoundException()))),
      cache.getOrLoad('product:4', () => query, { timeout: '200ms' }),
    ]);
    await app.get(CacheGuardTester).advance('300ms');
    finish();
    await reads;
    await app.get(CacheGuardTester).advance(0);

    const { count, totalMs, buckets } = cache.stats().loadLatency;
    const histogram = (await metric('cache_guard.load.duration'))!.dataPoints[0]!.value as any;
    expect([count, histogram.count]).toEqual([4, 4]);
    expect(histogram.sum).toBeCloseTo(totalMs / 1000);
    expect(histogram.buckets.boundaries).toEqual(buckets.map(({ upToMs }) => upToMs / 1000));
  });

  it('keep two apps apart, and observe only the one that still runs', async () => {
    const sdk = startSdk(AggregationTemporality.DELTA);
    const [first, second] = [await observed(sdk), await observed(sdk)];
    await second.cache.set('a', 1);
    const entries = async () =>
      (await sdk.metric('cache_guard.memory.entries'))!.dataPoints.map(
        ({ attributes, value }) => `${attributes['cache_guard.cache']}: ${value}`,
      );
    expect((await entries()).sort()).toEqual(['default-2: 1', 'default: 0']);
    await first.app.close();
    expect(await entries()).toEqual(['default-2: 1']);
  });

  it('go to the global providers by default', async () => {
    const { providers, metric, spans } = startSdk();
    metrics.setGlobalMeterProvider(providers.meterProvider);
    trace.setGlobalTracerProvider(providers.tracerProvider);
    afterTest(() => [metrics.disable(), trace.disable()]);
    const { cache } = await boot({
      imports: [CacheGuardTestingModule.forRoot({}), CacheGuardOpenTelemetryModule.register()],
    });
    await cache.getOrLoad('product:1', () => 1);
    expect(await metric('cache_guard.loads')).toMatchObject({ dataPoints: [{ value: 1 }] });
    expect(spans('load product')).toHaveLength(1);
  });

  it('stop start-up over an unknown option', async () => {
    const imports = [CacheGuardTestingModule.forRoot({}), CacheGuardOpenTelemetryModule.register({ meter: 1 } as any)];
    await expect(boot({ imports })).rejects.toThrow('Option "meter" of CacheGuardOpenTelemetryModule is 1');
  });
});

describe("a load's span", () => {
  it('lies between its own request and its query, though Redis batches the requests and they queue', async () => {
    const topology = await startSingle();
    afterTest(() => topology.stop());
    const options = { namespace: 'test', redis: topology.servers[0]!.url, redisTimeout: '5s' };
    const { cache, inSpan, spans } = await observed(startSdk(), CacheGuardModule.forRoot(options));
    await untilConnected(cache);
    const ids = [1, 2, 3];
    const read = (id: number) =>
      cache.getOrLoad(`product:${id}`, () => inSpan(`query ${id}`, async () => id), { concurrency: 1 });
    await Promise.all(ids.map((id) => inSpan(`request ${id}`, () => read(id))));

    for (const id of ids) {
      const queryParent = spans(`query ${id}`)[0]!.parentSpanContext!.spanId;
      const load = spans('load product').find((span) => span.spanContext().spanId === queryParent);
      expect(load?.parentSpanContext).toEqual(spans(`request ${id}`)[0]!.spanContext());
    }
  });

  it('is one for all who share the load, and none for a hit', async () => {
    const { cache, spans } = await observed();
    const read = () => cache.getOrLoad('product:1', async () => 1);
    await Promise.all([read(), read()]);
    await read();
    expect(spans('load product').map((span) => span.attributes)).toEqual([
      {
        'cache_guard.cache': 'default',
        'cache_guard.name': 'product',
        'cache_guard.key_count': 1,
        'cache_guard.background': false,
      },
    ]);
  });

  it('counts the keys of a batch', async () => {
    const { cache, spans } = await observed();
    const loader = async (ids: number[]) => new Map(ids.map((id) => [id, id]));
    await cache.getOrLoadMany([1, 2, 3], loader, { key: (id) => `product:${id}` });
    expect(spans('load product').map((span) => span.attributes['cache_guard.key_count'])).toEqual([3]);
  });

  it('belongs, for a refresh, to the request that set it off', async () => {
    const { app, cache, inSpan, spans } = await observed();
    const read = () => cache.getOrLoad('product:1', () => 1, { logicalTtl: '1s' });
    await inSpan('first', read);
    await app.get(CacheGuardTester).advance('2s');
    await inSpan('second', read);

    const refresh = await until(() => spans('load product')[1]);
    expect(refresh.attributes['cache_guard.background']).toBe(true);
    expect(refresh.parentSpanContext).toEqual(spans('second')[0]!.spanContext());
  });

  it("does not make the first request's trace grow for as long as a key is refreshed ahead", async () => {
    const { app, cache, inSpan, spans } = await observed();
    const read = () => cache.getOrLoad('product:1', () => 1, { strategy: 'refresh-ahead', ttl: '1m' });
    await inSpan('first', read);
    for (let lifetime = 0; lifetime < 10; lifetime++) {
      await inSpan('later', read);
      await app.get(CacheGuardTester).advance('50s');
    }
    const firstTrace = spans('first')[0]!.spanContext().traceId;
    expect(spans('load product').length).toBeGreaterThan(5);
    expect(spans('load product').filter((span) => span.spanContext().traceId === firstTrace)).toHaveLength(1);
  });

  it("shows a failure's class but not its message, and leaves the error as it was", async () => {
    const { cache, spans } = await observed();
    const error = new RangeError('no row for secret-id');
    await expect(cache.getOrLoad('product:secret-id', () => Promise.reject(error))).rejects.toBe(error);

    const { status, attributes, events } = spans('load product')[0]!;
    expect(status.code).toBe(SpanStatusCode.ERROR);
    expect(attributes['error.type']).toBe('RangeError');
    expect(JSON.stringify({ status, attributes, events })).not.toContain('secret');
  });

  it('is no error when the loader answers with a 4xx', async () => {
    const { cache, spans } = await observed();
    await expect(cache.getOrLoad('product:1', () => Promise.reject(new NotFoundException()))).rejects.toThrow();
    expect(spans('load product')[0]!.status.code).toBe(SpanStatusCode.UNSET);
  });

  it("is no error when the policy's classify says that the caller is at fault", async () => {
    const { cache, spans } = await observed();
    const policy = { classify: () => 'client-error' as const };
    await expect(cache.getOrLoad('product:1', () => Promise.reject(new Error('bad id')), policy)).rejects.toThrow();
    expect(spans('load product')[0]!.status.code).toBe(SpanStatusCode.UNSET);
  });

  it('ends as an error at a timeout, whatever classify would call that', async () => {
    const { app, cache, spans } = await observed();
    const policy = { classify: () => 'client-error' as const };
    const read = cache.getOrLoad('product:1', () => new Promise(() => undefined), policy).catch((error) => error.code);
    await app.get(CacheGuardTester).advance('30s');
    expect(await read).toBe('TIMEOUT');
    expect(spans('load product')[0]!.status.code).toBe(SpanStatusCode.ERROR);
  });

  it('ends as an error when the load times out', async () => {
    const { app, cache, spans } = await observed();
    const read = cache.getOrLoad('product:1', () => new Promise(() => undefined)).catch((error) => error.code);
    await app.get(CacheGuardTester).advance('30s');
    expect(await read).toBe('TIMEOUT');
    expect(spans('load product')).toMatchObject([
      { status: { code: SpanStatusCode.ERROR }, attributes: { 'error.type': 'TIMEOUT' } },
    ]);
  });
});
