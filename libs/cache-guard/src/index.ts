export { CacheGuardModule } from './nest/cache-guard.module.js';
export { CacheGuardService } from './nest/cache-guard.service.js';
export { CacheGuardError } from './support/errors.js';

export type { CacheGuardEvent } from './core/events.js';
export type { Propagation } from './core/invalidator.js';
export type { BloomOptions, CachePolicy, Strategy } from './core/policy-options.js';
export type { HotKey, NameStats, Stats } from './core/stats.js';
export type { BatchPolicy, LoaderContext } from './nest/cache-guard.service.js';
export type { CacheGuardOptions } from './nest/module-options.js';
export type { CacheScope } from './nest/scope/scope.js';
export type { BloomFilter, BloomFilterOptions, BloomId } from './protection/bloom-filter.js';
export type { BreakerOptions, BreakerState } from './protection/breaker.js';
export type { RateLimit } from './protection/token-bucket.js';
export type { Duration } from './support/duration.js';
export type { CacheGuardErrorCode } from './support/errors.js';
export type { KnownType } from './values/types.js';
