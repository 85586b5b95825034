// Both tracers keep their state in a global, so that all copies of their packages share it. An import would not do:
// they are optional, and a bundler stops at a package that is not installed.

/** OpenTelemetry's context manager. */
interface ContextManager {
  active(): { setValue(key: symbol, value: unknown): unknown };
  with<T>(context: unknown, work: () => T): T;
}

/** Sentry's async context strategy. */
interface SentryStrategy {
  withScope<T>(work: (scope: { setSDKProcessingMetadata(data: object): unknown }) => T): T;
}

const OPENTELEMETRY = Symbol.for('opentelemetry.js.api.1');
const SUPPRESSED = Symbol.for('OpenTelemetry SDK Context Key SUPPRESS_TRACING');

const globals = globalThis as {
  [OPENTELEMETRY]?: { context?: ContextManager };
  /** By the SDK's version. */
  __SENTRY__?: Record<string, { acs?: SentryStrategy } | undefined>;
};

/** Runs a poll or a heartbeat so that OpenTelemetry and Sentry make no spans of it, nor of what it starts. */
export function untraced<T>(work: () => T): T {
  const manager = globals[OPENTELEMETRY]?.context;
  const hidden = manager ? (): T => manager.with(manager.active().setValue(SUPPRESSED, true), work) : work;
  const sentry = Object.values(globals.__SENTRY__ ?? {}).find((carrier) => carrier?.acs)?.acs;
  if (!sentry) return hidden();
  return sentry.withScope((scope) => {
    scope.setSDKProcessingMetadata({ __SENTRY_SUPPRESS_TRACING__: true });
    return hidden();
  });
}
