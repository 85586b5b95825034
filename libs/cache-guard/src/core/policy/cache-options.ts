import type { IgnoredContext } from '../../inputs/neutral.js';
import { MAX_SLOTS } from '../../memory/memory-cache.js';
import type { Duration } from '../../support/clock.js';
import type { OwnerId } from '../../support/owner.js';
import { is, isRecord, numeric, rule, rules, type Rules } from '../../support/rules.js';
import { TYPES_RULE, type KnownType } from '../../values/classes/adapters.js';
import type { AnyPolicy } from './policy-options.js';

/** The bounds of L1. */
export interface MemoryOptions {
  /** By default 10,000. */
  maxEntries?: number;
  /** By default 128 MiB. */
  maxBytes?: number;
  /** Caps an entry's time in L1. */
  ttl?: Duration;
  /** While Redis is away, an older entry is loaded again if its source has room to spare. By default `'5s'`. */
  ttlWithoutRedis?: Duration | 'never';
}

/** The options of a cache that do not concern Redis. */
export interface CacheOptions {
  memory?: MemoryOptions;
  /** A larger value is returned but not stored. By default 8 MiB. */
  maxValueBytes?: number;
  /** A policy that every other policy extends. */
  defaults?: AnyPolicy;
  /** The tenant or locale from ambient context, kept apart in every entry. `undefined` means do not cache. */
  partition?: () => OwnerId | undefined;
  /** What else in the async context splits nothing. The module checks it, with its other lists. */
  ignore?: { context?: IgnoredContext };
  /** Entries written under another version are misses; invalidations still reach both. */
  version?: string | number;
  /** Classes to know from the start, and codecs for those that cannot be rebuilt from their fields. */
  types?: readonly KnownType[];
  /**
   * How far a database replica may be behind. What is loaded within it of an invalidation is dropped when it has passed.
   * The default is 2 s if an ORM is set up with read replicas, and else 0.
   */
  replicaLag?: Duration;
  /** Says why each call was a hit or a miss: routes in a `Cache-Status` header, others in the debug log. */
  explain?: boolean;
  /** `'throw'` makes a value or argument that cannot be cached an error, for tests. By default `'log'`. */
  onUncacheable?: 'log' | 'throw';
  /** `false`: every call goes to its loader. */
  enabled?: boolean;
}

const ENTRY_COUNT = numeric(
  `a whole number from 1 to ${MAX_SLOTS.toLocaleString('en-US')}`,
  (value) => Number.isInteger(value) && value >= 1 && value <= MAX_SLOTS,
);

/** What each of these options may hold. */
export const CACHE_RULES: Rules = rules({
  memory: is.object({
    maxEntries: ENTRY_COUNT,
    maxBytes: is.integerFrom(1),
    ttl: is.positiveDuration,
    ttlWithoutRedis: is.either(is.duration, is.oneOf('never')),
  }),
  maxValueBytes: is.integerFrom(1),
  defaults: rule('a policy', isRecord),
  partition: is.function,
  version: is.either(is.text, rule('a number', Number.isFinite)),
  types: TYPES_RULE,
  replicaLag: is.duration,
  explain: is.boolean,
  onUncacheable: is.oneOf('log', 'throw'),
  enabled: is.boolean,
});
