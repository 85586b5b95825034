export { CacheGuardOpenTelemetryModule, type CacheGuardOpenTelemetryOptions } from './opentelemetry.module.js';
