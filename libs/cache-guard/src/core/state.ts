import { BloomRegistry } from '../bloom/bloom-registry.js';
import { MemoryBloomStore, type BloomStore } from '../bloom/bloom-store.js';
import { AsyncContext } from '../inputs/async-context.js';
import { toMs, type Clock } from '../support/clock.js';
import { CacheGuardError } from '../support/errors.js';
import type { Log } from '../support/log.js';
import { ValueCodec } from '../values/codec.js';
import { CacheKeys } from './model/cache-key.js';
import type { CacheOptions } from './policy/cache-options.js';
import { Policies } from './policy/policies.js';
import { NO_POLICY } from './policy/policy-options.js';
import type { Policy } from './policy/policy.js';
import { LoadScope } from './scope/load-scope.js';
import { OwnWrites } from './scope/own-writes.js';
import { Tracking } from './scope/tracking.js';
import { EventStream } from './telemetry/events.js';
import { cacheStatusOf, type Explain } from './telemetry/explanation.js';
import type { BypassReason } from './telemetry/stats.js';
import { CacheAside } from './tiers/cache-aside.js';
import { InvalidationLog } from './tiers/invalidation-log.js';
import { LeaseWaiters } from './tiers/lease-wait.js';
import { LocalTier } from './tiers/local-tier.js';
import { Lookups } from './tiers/lookups.js';
import { ReplicaLag } from './tiers/replica-lag.js';
import type { SharedTier } from './tiers/shared-tier.js';

/** What a cache is given from outside. */
export interface Environment {
  readonly log: Log;
  readonly clock: Clock;
  /** A number from 0 up to 1, for jitter. */
  readonly random: () => number;
  /** Absent in memory-only mode. */
  readonly shared?: SharedTier | undefined;
}

/** What all parts of one cache share: its tiers, its settings, and what it knows of its callers. */
export class CacheState {
  readonly log: Log;
  readonly clock: Clock;
  readonly random: () => number;
  readonly events = new EventStream();
  readonly codec: ValueCodec;
  readonly keys: CacheKeys;
  readonly policies: Policies;

  readonly local: LocalTier;
  readonly shared: SharedTier | undefined;
  readonly lookups: Lookups;
  readonly filters: BloomRegistry;
  readonly invalidations = new InvalidationLog();
  readonly leaseWaiters = new LeaseWaiters();
  readonly lag: ReplicaLag;
  readonly cacheAside: CacheAside;

  /** Which load or transaction the caller is inside. It has nothing to do with the `scope` of an entry. */
  readonly scope = new LoadScope();
  readonly tracking = new Tracking(this.scope);
  readonly ownWrites: OwnWrites;
  readonly context: AsyncContext;

  readonly enabled: boolean;
  /** Whether the `explain` option is on. */
  readonly explains: boolean;
  readonly maxValueBytes: number;
  /** For how many keys a refresh or a backoff is remembered. */
  readonly mostKeys: number;
  /** `false` when disabled, closed or blind to transactions: reads go to their loaders and nothing is stored. */
  isCaching: boolean;
  isClosed = false;
  private readonly throwsIfUncacheable: boolean;

  constructor(options: CacheOptions, { log, clock, random, shared }: Environment) {
    const { scope, invalidations } = this;
    [this.log, this.clock, this.random, this.shared] = [log, clock, random, shared];
    this.isCaching = this.enabled = options.enabled ?? true;
    this.explains = options.explain ?? false;
    this.maxValueBytes = options.maxValueBytes ?? 8 * 2 ** 20;
    this.mostKeys = Math.max(10_000, options.memory?.maxEntries ?? 0);
    this.throwsIfUncacheable = options.onUncacheable === 'throw';

    this.codec = new ValueCodec(options.types ?? [], log);
    this.keys = new CacheKeys(options.partition, options.version);
    this.policies = new Policies(options.defaults ?? NO_POLICY, log, this.events, clock);
    this.local = new LocalTier(options.memory ?? {}, invalidations, clock, shared?.trust);
    this.lookups = new Lookups(shared, this.local, invalidations, this.codec, clock);
    this.lag = new ReplicaLag(options.replicaLag === undefined ? undefined : toMs(options.replicaLag), shared, clock);
    this.cacheAside = new CacheAside(invalidations, clock);
    this.ownWrites = new OwnWrites(scope, this.tracking, clock);
    this.context = new AsyncContext(options.ignore?.context, this.codec, () => scope.builder());

    const bloomStore = (name: string): BloomStore => shared?.bloomStore(name) ?? new MemoryBloomStore(clock);
    const deferAddition = (add: () => Promise<unknown>): boolean => {
      const transaction = scope.transaction();
      transaction?.beforeEnd(add);
      return transaction?.isCertain ?? false;
    };
    this.filters = new BloomRegistry(bloomStore, deferAddition, clock, log);
  }

  /** Counts and explains a call that goes to its loader without a look at the cache. */
  bypassed(policy: Policy, reason: BypassReason, explain = this.explainInLog(policy), key?: string): void {
    policy.group.bypassed(reason);
    explain?.({ fwd: 'bypass', detail: reason, key });
  }

  /** Where a call that is no route's is explained, under the `explain` option. */
  explainInLog({ name }: Policy): Explain | undefined {
    return this.explains ? (how) => this.log.debug(`${JSON.stringify(name)}: ${cacheStatusOf(how)}`) : undefined;
  }

  /** Reports what cannot be cached. It throws if `onUncacheable` says so and it `mayThrow`, or else warns once. */
  uncacheable(topic: string, message: string, mayThrow = true): void {
    if (this.throwsIfUncacheable && mayThrow) throw new CacheGuardError('UNCACHEABLE', message);
    this.log.warnOnce(topic, message);
  }
}
