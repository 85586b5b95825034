import type { Clock } from '../../support/clock.js';
import type { Log } from '../../support/log.js';
import type { LoadScope } from '../load/load-scope.js';
import { CacheCall, type CallOptions, type BatchLoader, type Loader, isStrict, ReadRequest } from '../model/request.js';
import type { CacheKey, CacheKeys } from '../model/cache-key.js';
import type { Policy } from '../policy/policy.js';
import { cacheStatusOf, type Explain } from '../telemetry/explanation.js';
import type { BypassReason } from '../telemetry/stats.js';
import type { InvalidationLog } from '../tiers/invalidation-log.js';
import type { Subject } from '../model/tags.js';

/** Applies the caller's context to a read or a write: its partition, its transaction and the load around it. */
export class Requests {
  constructor(
    private readonly keys: CacheKeys,
    private readonly scope: LoadScope,
    private readonly invalidations: InvalidationLog,
    private readonly clock: Clock,
    /** `false` when the cache is disabled or closed. */
    private readonly isCaching: () => boolean,
    /** Set under the `explain` option. */
    private readonly debugLog: Log | undefined,
  ) {}

  /** Whether the `explain` option is on. */
  get explains(): boolean {
    return this.debugLog !== undefined;
  }

  call(
    policy: Policy,
    loader: Loader | undefined,
    batchLoader: BatchLoader | undefined,
    args: readonly unknown[],
    options?: CallOptions,
  ): CacheCall {
    const partition = this.keys.partitionOf(policy.partition);
    const explain = options?.explain ?? this.toLog(policy);
    const mayWrite = policy.transactional && !policy.frozen && !options?.isRead && this.scope.unit()?.mayWrite;
    return new CacheCall(
      policy,
      loader,
      batchLoader,
      args,
      partition,
      explain,
      options?.request,
      mayWrite,
      options?.isRead,
    );
  }

  /** The request for one of the call's entries. `id` is its id in a batch. */
  of(key: string, scope: string, call: CacheCall, id?: unknown): ReadRequest {
    const { policy } = call;
    const parent = this.scope.builder();
    // A read that must see even what has not been announced counts as later than every fill under way.
    const askedAt =
      isStrict(policy, parent) || policy.bloom ? this.invalidations.advance() : this.invalidations.position;
    return new ReadRequest(this.keyOf(key, scope, call), scope, call, id, parent, askedAt, this.clock.now());
  }

  /** The same request under another scope. */
  under(scope: string, request: ReadRequest): ReadRequest {
    return request.moved(this.keyOf(request.cacheKey.key, scope, request.call), scope);
  }

  /** Where a write goes. If the caller may not store an entry, the write is only a delete. */
  target(key: string, policy: Policy, args: readonly unknown[]): Subject {
    if (!this.isCaching()) return { cacheKey: this.keys.of(key, undefined), policy, args };
    const variant = this.keys.variantOf('', policy.partition);
    if (variant === undefined) this.bypassed(policy, 'partition', key);
    return { cacheKey: this.keys.of(key, variant, this.keys.partitionOf(policy.partition)), policy, args };
  }

  /** A transaction sees rows that nobody else may, and holds a connection, so its reads neither share nor queue. */
  bypassOf({ transactional }: Policy): 'disabled' | 'transaction' | undefined {
    if (!this.isCaching()) return 'disabled';
    return transactional && this.scope.transaction() !== undefined ? 'transaction' : undefined;
  }

  /** Counts and explains a call that bypasses the cache. */
  bypassed(policy: Policy, reason: BypassReason, key?: string, explain = this.toLog(policy)): void {
    policy.group.bypassed(reason);
    explain?.({ fwd: 'bypass', detail: reason, key });
  }

  /** Counts and explains a load for a caller that needs a partition and has none. */
  missedWithoutPartition({ policy, cacheKey, call }: ReadRequest): void {
    policy.group.counters.misses++;
    this.bypassed(policy, 'partition', cacheKey.key, call.explain);
  }

  private keyOf(key: string, scope: string, { partition, policy }: CacheCall): CacheKey {
    return this.keys.of(key, this.keys.variantIn(partition, scope, policy.partition), partition);
  }

  private toLog(policy: Policy): Explain | undefined {
    const log = this.debugLog;
    return log && ((explanation) => log.debug(`${JSON.stringify(policy.name)}: ${cacheStatusOf(explanation)}`));
  }
}
