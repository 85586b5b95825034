export { CacheGuardPrometheusModule, type CacheGuardPrometheusOptions } from './prometheus.module.js';
