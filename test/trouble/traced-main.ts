// An app with OpenTelemetry's ioredis instrumentation on its defaults. That patches ioredis for the whole process.
import { createRequire } from 'node:module';
import { context, trace } from '@opentelemetry/api';
import { AsyncLocalStorageContextManager } from '@opentelemetry/context-async-hooks';
import { IORedisInstrumentation } from '@opentelemetry/instrumentation-ioredis';
import { BasicTracerProvider, InMemorySpanExporter, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-base';
import { serveParent } from '../../tools/child.js';
import type { RedisAddress } from '../support/redis-address.js';

const exporter = new InMemorySpanExporter();
const provider = new BasicTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] });
trace.setGlobalTracerProvider(provider);
context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable());
new IORedisInstrumentation().setTracerProvider(provider);
// The instrumentation hooks `require`, and `import` then finds the patched module.
createRequire(import.meta.url)('ioredis');
const { bootCache } = await import('../support/program.js');
const { command } = await import('../support/redis-address.js');

const api = {
  /** Caches `secret` in every way inside one trace, and sends a script of its own to `port`. Gives the spans as text. */
  run: (address: RedisAddress, namespace: string, secret: string, port: number) =>
    trace.getTracer('app').startActiveSpan('request', async () => {
      const { app, cache } = await bootCache(address, {
        namespace,
        redisTimeout: '5s',
        partition: () => 'tenant',
        defaults: { partition: false },
      });
      await cache.getOrLoad('loaded', () => secret);
      await cache.getOrLoad('tagged', () => ({ secret }), { tags: ['tag'], partition: true });
      await cache.getOrLoad('large', () => secret.repeat(10_000));
      await cache.getOrLoad('page', () => cache.getOrLoad('part', () => secret));
      await cache.getOrLoadMany([1, 2], (ids) => new Map(ids.map((id) => [id, secret])), {
        key: (id) => `batch:${id}`,
      });
      await cache.set('set', secret);
      await cache.transaction(async () => void (await cache.set('committed', secret)));
      await cache.getOrLoad('loaded', () => secret, { memory: false });
      await app.close();
      await command({ port }, 'EVAL', 'return 1', 0, "the app's own argument");
      await provider.forceFlush();
      const spans = exporter.getFinishedSpans();
      return spans.map(({ name, attributes, events, status }) => JSON.stringify([name, attributes, events, status]));
    }),
};

/** What a test may ask of the app. */
export type TracedApi = typeof api;

serveParent(api);
