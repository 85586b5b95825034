import type { Policy } from '../policy/policy.js';
import type { CacheKey } from './cache-key.js';
import type { CacheCall } from './cache-call.js';
import type { Entry } from './entry.js';
import type { ParentLoad } from './parent-load.js';

/** A request for one entry. A batch makes one for each id. */
export class ReadRequest {
  readonly policy: Policy;

  constructor(
    readonly cacheKey: CacheKey,
    /** What its variant is made from, besides the partition. */
    readonly scope: string,
    readonly call: CacheCall,
    /** Its id, in a batch. */
    readonly id: unknown,
    /** The load whose loader made it. */
    readonly parent: ParentLoad | undefined,
    /** The invalidation log's position when it began. It must not get a value that was invalidated before. */
    readonly askedAt: number,
    /** The clock's time when it began. */
    readonly startedAt: number,
    /** How many loads that it joined have failed for another caller's sake. */
    readonly retries = 0,
  ) {
    this.policy = call.policy;
  }

  /** What `tags`, `fallback` and `bloom` are given. */
  get args(): readonly unknown[] {
    return this.call.batchLoader ? [this.id, ...this.call.args] : this.call.args;
  }

  /** Whether it must see even an invalidation whose message has not reached this instance. */
  get isStrict(): boolean {
    return isStrict(this.policy, this.parent);
  }

  /** Whether its entry probably has tags. */
  get isTagged(): boolean {
    return this.policy.tags !== undefined || this.cacheKey.partition !== undefined;
  }

  /** Whether it takes a stale value while that is refreshed. A loader does not: its result would count as fresh. */
  get takesStale(): boolean {
    return this.policy.strategy === 'logical' && !this.parent;
  }

  /** Whether the entry holds entities that its caller could save, with columns that have changed since. */
  mustLoad({ snapshot }: Entry): boolean {
    return this.call.mayWrite && snapshot.holdsEntities;
  }

  /** The same request, to be made again. */
  retried(): ReadRequest {
    const { cacheKey, scope, call, id, parent, askedAt, startedAt, retries } = this;
    return new ReadRequest(cacheKey, scope, call, id, parent, askedAt, startedAt, retries + 1);
  }

  /** The same request, for another variant of its key. */
  moved(cacheKey: CacheKey, scope: string): ReadRequest {
    const { call, id, parent, askedAt, startedAt, retries } = this;
    return new ReadRequest(cacheKey, scope, call, id, parent, askedAt, startedAt, retries);
  }

  /** The same request for a refresh that starts at `now`, which no load waits for. */
  forRefresh(now: number): ReadRequest {
    return new ReadRequest(this.cacheKey, this.scope, this.call, this.id, undefined, this.askedAt, now);
  }
}

/** `memory: false` makes a read strict, and with it the reads that its loader makes. */
export function isStrict(policy: Policy, parent: ParentLoad | undefined): boolean {
  return !policy.memory || parent?.isStrict === true;
}
