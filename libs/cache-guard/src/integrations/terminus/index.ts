export { CacheGuardHealthIndicator } from './cache-guard.health.js';
