// The shop under a real tracer, which exports to nothing. A tracer must start before the packages that it patches load.
import { createRequire } from 'node:module';
import { serveParent } from '../../tools/child.js';
import type { Settings, shop as Shop } from './shop.js';

const spans: string[] = [];

async function startSentry() {
  const Sentry = await import('@sentry/nestjs');
  const transport = () => ({ send: async () => ({}), flush: async () => true });
  const client = Sentry.init({ dsn: 'http://key@127.0.0.1/1', tracesSampleRate: 1, transport })!;
  client.on('spanEnd', (span) => span.spanContext().traceFlags && spans.push(JSON.stringify(Sentry.spanToJSON(span))));
  const { SentryModule } = await import('@sentry/nestjs/setup');
  return [SentryModule.forRoot()];
}

async function startOpenTelemetry() {
  const { context, trace } = await import('@opentelemetry/api');
  const { AsyncLocalStorageContextManager } = await import('@opentelemetry/context-async-hooks');
  const { BasicTracerProvider } = await import('@opentelemetry/sdk-trace-base');
  const { IORedisInstrumentation } = await import('@opentelemetry/instrumentation-ioredis');
  const { NestInstrumentation } = await import('@opentelemetry/instrumentation-nestjs-core');
  const { PgInstrumentation } = await import('@opentelemetry/instrumentation-pg');
  const onEnd = ({ name, attributes }: any) => void spans.push(JSON.stringify({ name, attributes }));
  const spanProcessors = [{ onStart() {}, onEnd, async forceFlush() {}, async shutdown() {} }];
  trace.setGlobalTracerProvider(new BasicTracerProvider({ spanProcessors }));
  context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable());

  new IORedisInstrumentation({ requireParentSpan: false });
  new PgInstrumentation();
  // They hook `require`, and `import` then finds the patched modules.
  ['ioredis', 'pg'].forEach((name) => createRequire(import.meta.url)(name));
  // This one patches only Nest 11 and older by itself.
  for (const { name, patch } of new NestInstrumentation().getModuleDefinitions()[0]!.files) patch(await import(name));
  const { CacheGuardOpenTelemetryModule } = await import('nestjs-cache-guard/opentelemetry');
  return [CacheGuardOpenTelemetryModule.register()];
}

const api = {
  async trace(tracer: 'Sentry' | 'OpenTelemetry') {
    const imports = await (tracer === 'Sentry' ? startSentry() : startOpenTelemetry());
    const { shop } = await import('./shop.js');
    Object.assign(api, shop, { start: (settings: Settings) => shop.start(settings, imports) });
  },
  /** The spans that have ended since the last call, as text. */
  takeSpans: () => spans.splice(0),
};

/** What a test may ask of the app. */
export type TracedShop = typeof api & typeof Shop;

serveParent(api);
