import type { Observable } from 'rxjs';
import type { BloomFilter, BloomFilterOptions } from '../bloom/bloom-filter.js';
import type { AsyncContext } from '../inputs/async-context.js';
import type { Clock } from '../support/clock.js';
import type { Log } from '../support/log.js';
import { invalidOption, is, type Rules } from '../support/rules.js';
import type { ValueCodec } from '../values/codec.js';
import type { Inspector } from './inspection/inspector.js';
import type { Tracking } from './load/tracking.js';
import { checkedName } from './model/cache-key.js';
import type { CacheResult } from './model/cache-result.js';
import type { LoadScope } from './load/load-scope.js';
import { NO_ARGS, type CallOptions } from './model/cache-call.js';
import { CLEAR, type Change } from './model/change.js';
import type { Entry } from './model/entry.js';
import type { BatchLoader, Loader } from './model/loader.js';
import { checkedPartition, partitionTag } from './model/partitions.js';
import type { CacheOptions } from './policy/cache-options.js';
import { NO_POLICY, POLICY_RULES, type AnyPolicy } from './policy/policy-options.js';
import type { Policy } from './policy/policy.js';
import { Warming, type WarmCalls } from './read/warming.js';
import { namedChanges, type ServiceCalls } from './service-calls.js';
import { sumFigures } from './telemetry/counters.js';
import type { CacheGuardEvent, LoadWrapper } from './telemetry/events.js';
import type { Explain } from './telemetry/explanation.js';
import type { BypassReason } from './telemetry/reasons.js';
import type { HotKey, Stats } from './telemetry/stats.js';
import type { Uncacheable } from './telemetry/uncacheable.js';
import type { LocalTier } from './tiers/local-tier.js';
import type { OwnWrites } from './load/own-writes.js';
import type { Transactions } from './transactions/transactions.js';
import { wire, type Environment, type Parts } from './wiring.js';
import type { Propagation } from './write/invalidator.js';

/** One app's cache: the methods that the service and the decorators call. */
export class Cache {
  readonly codec: ValueCodec;
  readonly log: Log;
  readonly clock: Clock;
  readonly enabled: boolean;
  readonly events: Observable<CacheGuardEvent>;
  readonly transactions: Transactions;
  readonly tracking: Tracking;
  readonly ownWrites: OwnWrites;
  /** Knows the load, the transaction and the unit of work that a caller is inside. */
  readonly scope: LoadScope;
  /** Sees what loads read from their callers' async context. */
  readonly context: AsyncContext;
  readonly calls: ServiceCalls;
  readonly uncacheable: Uncacheable;
  /** Whether the `explain` option is on. */
  readonly explains: boolean;
  private readonly parts: Parts;
  private readonly warmings: Warming[] = [];
  /** `false` when disabled or closed: reads go to their loaders and nothing is stored. */
  private caching: boolean;

  constructor(options: CacheOptions, environment: Environment) {
    this.caching = this.enabled = options.enabled ?? true;
    this.parts = wire(options, environment, () => this.caching);
    ({ log: this.log, clock: this.clock } = environment);
    ({ codec: this.codec, transactions: this.transactions, calls: this.calls } = this.parts);
    ({ tracking: this.tracking, ownWrites: this.ownWrites } = this.parts);
    this.scope = this.transactions.scope;
    this.context = this.parts.context;
    // Not in `start`, since another module's factory may load before that.
    if (this.enabled) this.context.start();
    this.uncacheable = this.parts.uncacheable;
    this.explains = this.parts.requests.explains;
    this.events = this.parts.events.events;
  }

  /** Connects, but does not wait long for a Redis that is away. */
  async start(): Promise<void> {
    if (this.parts.shared) return this.parts.shared.start();
    this.log.infoOnce(
      'memory only',
      'No Redis is configured: the cache is memory only, and each instance has its own.',
    );
  }

  /** Stops every timer, load and connection, once the stores under way have ended. Later reads go to their loaders. */
  async close(): Promise<void> {
    const { filters, refresher, filler, policies, store, writer, shared, local, events } = this.parts;
    this.caching = false;
    filters.close();
    refresher.close();
    this.parts.verifier.close();
    filler.close();
    this.stopWork();
    for (const group of policies.groups.values()) group.bulkheads.dropBreakers();
    await Promise.all([store.drain(), this.parts.aside.drain(), this.transactions.close()]);
    await writer.drain();
    await shared?.close();
    local.clear();
    events.close();
    this.parts.keys.partitions.close();
    this.context.close();
  }

  /** Forgets this instance's entries, loads, statistics and breakers. */
  reset(): void {
    this.stopWork();
    this.parts.invalidator.count = 0;
    for (const group of this.parts.policies.groups.values()) group.reset();
  }

  /** Checks a decorator's options and merges them with the defaults. `digest` stands for its method's code. */
  policy(
    options: AnyPolicy | undefined,
    where: string,
    name = 'default',
    known: Rules = POLICY_RULES,
    digest?: string,
  ): Policy {
    const code = digest === undefined ? undefined : this.parts.shared?.code.add(digest);
    return this.parts.policies.declared(options ?? NO_POLICY, where, name, known, code);
  }

  value(
    key: string,
    scope: string,
    policy: Policy,
    loader: Loader,
    args: readonly unknown[],
    options?: CallOptions,
  ): Promise<unknown> {
    try {
      return this.parts.reader.value(checkedName(key, policy.name), scope, policy, loader, args, options);
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /** For routes: synchronous on an L1 hit, and it may throw. */
  result(
    key: string,
    scope: string,
    policy: Policy,
    loader: Loader,
    args: readonly unknown[],
    options: CallOptions,
  ): CacheResult | Promise<CacheResult> {
    return this.parts.reader.result(checkedName(key, policy.name), scope, policy, loader, args, options);
  }

  /** Counts and explains a call that a decorator does not bring to the cache. */
  bypassed(policy: Policy, reason: BypassReason, explain?: Explain): void {
    this.parts.requests.bypassed(policy, reason, undefined, explain);
  }

  /** The id in L1 that the key has in the caller's partition; `undefined` if it has no partition. */
  idOf(key: string, policy: Policy): string | undefined {
    const variant = this.parts.keys.variantOf('', policy.partition);
    return variant === undefined ? undefined : this.parts.keys.id(checkedName(key, policy.name), variant);
  }

  /** The entry with this id, if a read would be a plain L1 hit. It counts as one. */
  hit(id: string, policy: Policy): Entry | undefined {
    return this.parts.reader.hit(id, policy);
  }

  /** L1, for those who keep something beside an entry. */
  get memory(): Pick<LocalTier, 'peek' | 'attach'> {
    return this.parts.local;
  }

  /** One slot for each id. `tags`, `fallback` and `bloom` are given the id and then `rest`. */
  values(
    ids: readonly unknown[],
    keyOf: (id: never) => string,
    scope: string,
    policy: Policy,
    loader: BatchLoader,
    rest: readonly unknown[] = NO_ARGS,
    options?: CallOptions,
  ): Promise<unknown[]> {
    return this.parts.reader.values(ids, keyOf, scope, policy, loader, rest, options);
  }

  /** Runs `work` and stores its result, or deletes the key if the work threw or another write overlapped it. */
  async put<T>(key: string, policy: Policy, args: readonly unknown[], work: () => T | Promise<T>): Promise<T> {
    return this.parts.puts.run(this.parts.requests.target(checkedName(key, policy.name), policy, args), work);
  }

  delete(keys: string | readonly string[]): Promise<Propagation> {
    return this.invalidate('delete', keys);
  }

  expire(keys: string | readonly string[]): Promise<Propagation> {
    return this.invalidate('expire', keys);
  }

  invalidateTags(tags: string | readonly string[]): Promise<Propagation> {
    return this.invalidate('tag', tags);
  }

  /** Inside a loader, adds tags to its entry. */
  addTags(tags: string | readonly string[]): void {
    const stored = namedChanges('tag', tags, 'addTags').map(({ name }) => name);
    this.scope.builder()?.addTags(stored);
  }

  /** Options with no partition in them are refused, or one tenant's missing id would clear every tenant. */
  async clear(options?: { partition: unknown }): Promise<Propagation> {
    if (options === undefined) return this.parts.invalidator.invalidate([CLEAR]);
    const partition = checkedPartition(options?.partition, 'The "partition" of clear must be');
    return this.invalidate('tag', partitionTag(partition));
  }

  async withPartition<T>(partition: unknown, work: () => T | Promise<T>): Promise<T> {
    const chosen = checkedPartition(partition, 'The partition of withPartition must be');
    // Awaited inside, since a query builder runs only then.
    return this.parts.keys.partitions.run(chosen, async () => await work());
  }

  /** Applies changes to this instance alone, for those that Redis has already. */
  invalidateHere(changes: readonly Change[]): void {
    this.parts.invalidator.changed(changes);
  }

  /** Whether Redis is up and has all of this instance's changes. */
  get isInStep(): boolean {
    return this.parts.shared?.state === 'up' && this.parts.shared.outboxSize === 0;
  }

  /** Resolves to `true` when this instance has heard every change that Redis had before the call. */
  async hearAll(): Promise<boolean> {
    await this.parts.shared?.sync();
    return this.isInStep;
  }

  transaction<T>(work: () => T | Promise<T>): Promise<T> {
    return this.transactions.run(async () => work());
  }

  createBloomFilter(name: string, options: BloomFilterOptions): Promise<BloomFilter> {
    return this.parts.filters.create(name, options);
  }

  bloomFilter(name: string): BloomFilter {
    return this.parts.filters.get(name);
  }

  /** Says that the database adds every new row to the filter. It may be created later. */
  markBloomFilterFed(name: string): void {
    this.parts.filters.markFed(name);
  }

  /** For a filter that lacks ids which nobody can name. It is rebuilt within seconds. */
  async dropBloomFilter(name: string): Promise<Propagation> {
    return { propagated: await this.parts.filters.drop(name) };
  }

  /** Makes the calls in the background, a few at a time. `stats().warming` is true meanwhile. */
  warm(policy: Policy, where: string, calls: WarmCalls): void {
    if (!this.caching) return;
    const warming = new Warming(policy, where, this.clock, this.log);
    this.warmings.push(warming);
    void warming.run(async () => {
      if (this.parts.keys.variantOf('', policy.partition) !== undefined) return calls();
      throw new Error('there is no partition at start-up. If it is the same for every tenant, set "partition: false".');
    });
  }

  /** Adds a wrapper around every loader, and returns the function that removes it. */
  wrapLoads(wrapper: LoadWrapper): () => void {
    return this.parts.events.wrapLoads(wrapper);
  }

  stats(): Stats {
    const { shared, local } = this.parts;
    const { groups } = this.parts.policies;
    const connection = shared ? (shared.state === 'up' ? 'up' : 'away') : 'none';
    return {
      ...sumFigures(groups.values()),
      names: Object.fromEntries(Array.from(groups, ([name, group]) => [name, group.stats()])),
      invalidations: this.parts.invalidator.count,
      tagOverflows: shared?.tagOverflows ?? 0,
      memory: local.size,
      redis: connection,
      shardsAway: shared?.shardsAway ?? 0,
      bus: connection,
      outbox: shared?.outboxSize ?? 0,
      warming: this.warmings.some((warming) => !warming.ended),
    };
  }

  /** For `keys` and `inspect`. */
  get inspector(): Inspector {
    return this.parts.inspector;
  }

  hotKeys(count = 10): HotKey[] {
    const wanted = is.integerFrom(0);
    if (!wanted.accepts(count)) throw invalidOption('hotKeys', 'count', count, `it must be ${wanted.expected}`);
    return this.parts.local.hotKeys(count);
  }

  private async invalidate(kind: Change['kind'], names: string | readonly string[]): Promise<Propagation> {
    const changes = namedChanges(kind, names);
    return changes.length === 0 ? { propagated: true } : this.parts.invalidator.invalidate(changes);
  }

  private stopWork(): void {
    for (const warming of this.warmings.splice(0)) warming.stop();
    this.parts.refresher.clear();
    this.parts.fallback.clear();
    this.parts.filler.abandonAll();
    this.parts.invalidator.dropAll();
  }
}
