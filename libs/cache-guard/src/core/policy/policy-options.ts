import { isBloomId, type BloomId } from '../../bloom/bloom-filter.js';
import type { BreakerOptions } from '../../protection/breaker.js';
import type { ErrorClass } from '../../protection/client-errors.js';
import type { RateLimit } from '../../protection/token-bucket.js';
import { toMs, type Duration } from '../../support/clock.js';
import { is, numberIn, rule, rules, type OrText, type Rules } from '../../support/rules.js';

/** When an entry counts as fresh, and who waits for its next load. */
export type Strategy = 'mutex' | 'logical' | 'refresh-ahead';

/** Which Bloom filter to ask before loading, and what to answer for an id that it does not know. */
export interface BloomOptions<Result, Args extends readonly unknown[]> {
  name: string;
  /** The id, or a function of the arguments; by default the first argument. */
  id?: BloomId | ((...args: Args) => BloomId);
  /** Returns or throws what the loader would for a missing id. Its outcome is never stored. */
  absent?: (...args: Args) => Result | Promise<Result>;
}

/** How one kind of value is cached and how its loads are limited. */
// eslint-disable-next-line @typescript-eslint/no-explicit-any -- a policy that names no result must fit every loader
export type CachePolicy<Result = any, Args extends readonly unknown[] = []> = OrText<ParsedPolicy<Result, Args>>;

/** A policy whose options have been checked, and are no longer text where a number or a flag is meant. */
// eslint-disable-next-line @typescript-eslint/no-explicit-any -- only `any` is both wider and narrower than every type
export interface ParsedPolicy<Result = any, Args extends readonly unknown[] = any[]> {
  /** `'logical'` if `logicalTtl` is set, else `'mutex'`. */
  strategy?: Strategy;
  /** The entry's whole life from the end of the load, or `'never'`. By default `'5m'`, or ten times `logicalTtl`. */
  ttl?: Duration | ((result: Result) => Duration);
  /** How long the entry is fresh. */
  logicalTtl?: Duration;
  /** Spreads the lifetimes: up to a fraction from 0 to 1 is taken off, or up to a duration string added. By default 0.1. */
  jitter?: number | string;
  /** The life of `null`, `undefined` and a thrown 404; 0 does not cache them. By default the lesser of `'1m'` and `ttl`. */
  notFoundTtl?: Duration;
  /** How long past expiry the stale value may answer for a failed or refused load. */
  staleIfError?: Duration;
  /** With such a stale value at hand, wait only this long; the load goes on behind. */
  softTimeout?: Duration;
  /** What `invalidateTags` finds the entry by. The result is `undefined` where the loader threw. */
  tags?: readonly string[] | ((result: Result | undefined, ...args: Args) => readonly string[]);
  /** Return such a result without storing it. */
  unless?: (result: Result) => boolean;
  /** `false` skips L1, so that every instance sees an invalidation at once. */
  memory?: boolean;
  /** `true`: callers share one deeply frozen value in place of a copy each. */
  frozen?: boolean;
  /** `true`: a value of 1 KiB or more is compressed in Redis. */
  compress?: boolean;
  /** `false`: the same for every tenant. */
  partition?: boolean;
  /** `false`: the value does not come from the database, so it is cached inside transactions too. */
  transactional?: boolean;
  /** Whose breaker, limits and statistics the load uses. */
  name?: string;
  /** After waiting this long for another instance's load, run one here. By default `'10s'`. */
  maxWait?: Duration;
  /** When callers get an error and the loader's signal aborts, waits included. By default `'30s'`. */
  timeout?: Duration;
  /** Loads running at once, per name and instance. By default 64. */
  concurrency?: number;
  /** Loads waiting, per name and instance; more are refused. By default as many as can end within `timeout`. */
  queue?: number;
  /** A token bucket on loads, over all instances. */
  rateLimit?: RateLimit;
  /** Says what a thrown error means; `undefined` leaves that to the built-in rules. */
  // eslint-disable-next-line @typescript-eslint/no-explicit-any -- so that the function may declare it an Error
  classify?: (error: any) => ErrorClass | undefined;
  /** The breaker's thresholds, or `false` for none. */
  breaker?: BreakerOptions | boolean;
  /** The answer when the load fails or is refused and no stale value may be served. It is never stored. */
  // eslint-disable-next-line @typescript-eslint/no-explicit-any -- so that the function may declare it an Error
  fallback?: (error: any, ...args: Args) => Result | Promise<Result>;
  /** Ask this filter before loading. */
  bloom?: BloomOptions<Result, Args>;
  /** This fraction of hits is loaded again in the background and compared, to find stale entries. By default 0. */
  verify?: number;
  /** `false`: where PostgreSQL is tracked, the entry still lives by its `ttl` and its own tags, whatever its rows do. */
  track?: boolean;
}

/** A policy for any result and arguments, as it was given. */
// eslint-disable-next-line @typescript-eslint/no-explicit-any -- only `any` is both wider and narrower than every type
export type AnyPolicy = CachePolicy<any, any[]>;

/** The policy of a call that gives none. */
export const NO_POLICY: AnyPolicy = {};

// Text such as '0.2' is the fraction that it spells, not a part of a millisecond.
const jitterDuration = rule(
  "a duration string such as '10s'",
  (value) =>
    typeof value === 'string' && (toMs(value) > 1 || (toMs(value) >= 0 && Number.isNaN(numberIn(value.trim())))),
);
const bloomId = rule('a string, a number or a bigint', isBloomId);

/** What each option of a policy may hold. */
export const POLICY_RULES: Rules = rules({
  strategy: is.oneOf('mutex', 'logical', 'refresh-ahead'),
  ttl: is.either(is.positiveDuration, is.oneOf('never'), is.function),
  logicalTtl: is.positiveDuration,
  jitter: is.either(is.numberBetween(0, 1), jitterDuration),
  notFoundTtl: is.duration,
  staleIfError: is.duration,
  softTimeout: is.duration,
  tags: is.either(is.texts, is.function),
  unless: is.function,
  memory: is.boolean,
  frozen: is.boolean,
  compress: is.boolean,
  partition: is.boolean,
  transactional: is.boolean,
  name: is.text,
  maxWait: is.duration,
  timeout: is.positiveDuration,
  concurrency: is.integerFrom(1),
  queue: is.integerFrom(0),
  rateLimit: is.object({ perSecond: is.positiveNumber, burst: is.integerFrom(1) }, ['perSecond']),
  breaker: is.either(
    is.boolean,
    is.object({
      errorThresholdPercentage: is.numberBetween(0, 100),
      volumeThreshold: is.integerFrom(0),
      resetTimeout: is.positiveDuration,
      rollingCountTimeout: is.positiveDuration,
      rollingCountBuckets: is.integerFrom(1),
    }),
  ),
  classify: is.function,
  fallback: is.function,
  bloom: is.object({ name: is.text, id: is.either(bloomId, is.function), absent: is.function }, ['name']),
  verify: is.numberBetween(0, 1),
  track: is.boolean,
});

type SeesMissingIds = 'unless' | 'fallback' | 'bloom';

/** The policy of each id in a batch. `unless`, `fallback` and `bloom` also handle the `undefined` of a missing id. */
export type PerIdPolicy<Value, Args extends readonly unknown[]> = Omit<CachePolicy<Value, Args>, SeesMissingIds> &
  Pick<CachePolicy<Value | undefined, Args>, SeesMissingIds>;
