import type { BreakerOptions } from '../../protection/breaker.js';
import { classOf, diagnose, type Diagnosis, type ErrorClass } from '../../protection/client-errors.js';
import type { RateLimit } from '../../protection/token-bucket.js';
import { toMs } from '../../support/clock.js';
import { invalidOption } from '../../support/rules.js';
import type { Group } from './group.js';
import type { ParsedPolicy, Strategy } from './policy-options.js';

const DEFAULT_TTL_MS = 300_000;
const NOT_FOUND_TTL_MS = 60_000;
/** Bounds the memory of a queue whose source has not answered yet, so that nothing is known of its pace. */
const DEFAULT_QUEUE = 1_000_000;
const ERROR_CLASSES: unknown[] = ['not-found', 'client-error', 'failure'];
const NO_BREAKER_OPTIONS: BreakerOptions = {};

/** The most that is taken off a lifetime by default, as a share of it. */
const DEFAULT_JITTER = 0.1;

/** A `ttl` in milliseconds; `NaN` if it is not one. */
export function lifetimeMs(ttl: unknown): number {
  return ttl === 'never' ? Infinity : toMs(ttl);
}

function optionalMs(duration: unknown): number | undefined {
  return duration === undefined ? undefined : toMs(duration);
}

/** A checked policy with its defaults filled in, and its durations in milliseconds. */
export class Policy {
  /** Whose breaker, limits and statistics its loads use. */
  readonly name: string;
  readonly memory: boolean;
  readonly frozen: boolean;
  readonly compress: boolean;
  readonly partition: boolean;
  readonly transactional: boolean;
  readonly strategy: Strategy;
  readonly ttl: number | ((result: unknown) => unknown);
  readonly logicalTtlMs: number;
  readonly jitter: number | string;
  readonly notFoundTtlMs: number | undefined;
  readonly staleIfErrorMs: number;
  readonly softTimeoutMs: number | undefined;
  readonly tags: ParsedPolicy['tags'];
  readonly unless: ParsedPolicy['unless'];
  readonly maxWaitMs: number;
  readonly timeoutMs: number;
  readonly concurrency: number;
  readonly queue: number;
  readonly rateLimit: RateLimit | undefined;
  readonly breaker: BreakerOptions | undefined;
  readonly fallback: ParsedPolicy['fallback'];
  readonly bloom: ParsedPolicy['bloom'];
  readonly verify: number;
  readonly track: boolean;
  private readonly ownClassify: ParsedPolicy['classify'];

  /** Each option has been checked alone; this checks how they fit together. */
  constructor(
    own: ParsedPolicy,
    defaults: ParsedPolicy,
    readonly group: Group,
    where: string,
    /** The digest of its method's code, as the list that its entries share. */
    readonly code?: readonly string[],
  ) {
    // These three only make sense together, so they are inherited together or not at all.
    const { strategy, ttl, logicalTtl } = (own.strategy ?? own.ttl ?? own.logicalTtl) === undefined ? defaults : own;
    this.strategy = strategy ?? (logicalTtl === undefined ? 'mutex' : 'logical');
    this.logicalTtlMs = optionalMs(logicalTtl) ?? Infinity;
    if (ttl === undefined) this.ttl = logicalTtl === undefined ? DEFAULT_TTL_MS : this.logicalTtlMs * 10;
    else this.ttl = typeof ttl === 'function' ? ttl : lifetimeMs(ttl);
    if (this.strategy === 'logical' && logicalTtl === undefined) {
      throw invalidOption(where, 'logicalTtl', logicalTtl, "the 'logical' strategy needs one, below its ttl");
    }
    if (logicalTtl !== undefined && typeof this.ttl === 'number' && this.logicalTtlMs >= this.ttl) {
      throw invalidOption(where, 'logicalTtl', logicalTtl, `it must be below ttl, which is ${String(ttl)}`);
    }

    this.name = group.name;
    this.memory = own.memory ?? defaults.memory ?? true;
    this.frozen = own.frozen ?? defaults.frozen ?? false;
    this.compress = own.compress ?? defaults.compress ?? false;
    this.partition = own.partition ?? defaults.partition ?? true;
    this.transactional = own.transactional ?? defaults.transactional ?? true;
    this.jitter = own.jitter ?? defaults.jitter ?? DEFAULT_JITTER;
    this.notFoundTtlMs = optionalMs(own.notFoundTtl ?? defaults.notFoundTtl);
    this.staleIfErrorMs = toMs(own.staleIfError ?? defaults.staleIfError ?? 0);
    this.softTimeoutMs = optionalMs(own.softTimeout ?? defaults.softTimeout);
    const tags = own.tags ?? defaults.tags;
    // The caller may reuse its array while the load runs.
    this.tags = typeof tags === 'object' ? [...tags] : tags;
    this.unless = own.unless ?? defaults.unless;
    this.maxWaitMs = toMs(own.maxWait ?? defaults.maxWait ?? 10_000);
    this.timeoutMs = toMs(own.timeout ?? defaults.timeout ?? 30_000);
    this.concurrency = own.concurrency ?? defaults.concurrency ?? 64;
    this.queue = own.queue ?? defaults.queue ?? DEFAULT_QUEUE;
    this.rateLimit = own.rateLimit ?? defaults.rateLimit;
    const breaker = own.breaker ?? defaults.breaker ?? true;
    this.breaker = breaker === true ? NO_BREAKER_OPTIONS : breaker || undefined;
    this.fallback = own.fallback ?? defaults.fallback;
    this.bloom = own.bloom ?? defaults.bloom;
    this.verify = own.verify ?? defaults.verify ?? 0;
    this.track = own.track ?? defaults.track ?? true;
    this.ownClassify = own.classify ?? defaults.classify;
  }

  /** The class of a loader's error. */
  classify(error: unknown): ErrorClass {
    return classOf(this.diagnose(error));
  }

  /** What a loader's error means. A `classify` function that fails is logged, and leaves it to the built-in rules. */
  diagnose(error: unknown): Diagnosis {
    try {
      const given = this.ownClassify?.(error);
      if (ERROR_CLASSES.includes(given)) return given === 'failure' ? 'trouble' : given!;
      if (given !== undefined)
        throw new TypeError("it must return 'not-found', 'client-error', 'failure' or undefined");
    } catch (fault) {
      this.group.logFault('classify', fault);
    }
    return diagnose(error);
  }
}

/** The life of a result before jitter. It throws if a `ttl` function fails. */
export function baseLifeMs({ ttl, notFoundTtlMs }: Policy, value: unknown, missing: boolean): number {
  if (!missing) return ttlOf(ttl, value);
  if (notFoundTtlMs !== undefined) return notFoundTtlMs;
  try {
    return Math.min(NOT_FOUND_TTL_MS, ttlOf(ttl, value));
  } catch {
    // A function written for real results need not cope with their absence.
    return NOT_FOUND_TTL_MS;
  }
}

function ttlOf(ttl: Policy['ttl'], value: unknown): number {
  const given = typeof ttl === 'number' ? ttl : ttl(value);
  // A time left, such as a token's, may have run out.
  const ms = typeof given === 'number' ? Math.max(0, given) : lifetimeMs(given);
  if (Number.isNaN(ms)) throw new TypeError("it must return a duration or 'never'");
  return ms;
}

/** A lifetime with its jitter. `share` is a random number from 0 up to 1. */
export function jittered(ms: number, { jitter, ttl }: Policy, share: number, missing: boolean): number {
  if (ms === 0 || ms === Infinity) return ms;
  if (typeof jitter === 'number') return shortened(ms, share * jitter * ms);
  // A lifetime that was worked out from the result is a limit, even where the jitter says to add.
  if (typeof ttl === 'function') return shortened(ms, share * Math.min(toMs(jitter), ms * DEFAULT_JITTER));
  // A duration chosen to spread long lifetimes must not multiply the short one of a missing row.
  return Math.ceil(ms + share * (missing ? Math.min(toMs(jitter), ms) : toMs(jitter)));
}

function shortened(ms: number, byMs: number): number {
  return Math.max(1, Math.floor(ms - byMs));
}
