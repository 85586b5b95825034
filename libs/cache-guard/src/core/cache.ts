import type { Observable } from 'rxjs';
import type { BloomFilter, BloomFilterOptions } from '../bloom/bloom-filter.js';
import { BloomRegistry } from '../bloom/bloom-registry.js';
import { MemoryBloomStore, type BloomStore } from '../bloom/bloom-store.js';
import { AsyncContext } from '../inputs/async-context.js';
import { type Clock, toMs } from '../support/clock.js';
import type { Log } from '../support/log.js';
import { invalidOption, is, type Rules } from '../support/rules.js';
import { ValueCodec } from '../values/codec.js';
import { Inspector } from './inspection/inspector.js';
import { Filler } from './load/filler.js';
import { LoadRunner } from './load/load-runner.js';
import { LoadScope } from './load/load-scope.js';
import { OwnWrites } from './load/own-writes.js';
import { Puts } from './load/put.js';
import { Tracking } from './load/tracking.js';
import { checkedName, CacheKeys } from './model/cache-key.js';
import type { CacheResult } from './model/cache-result.js';
import { CLEAR, type Change } from './model/change.js';
import type { Entry } from './model/entry.js';
import { checkedPartition, partitionTag } from './model/partitions.js';
import { NO_ARGS, type CallOptions, type BatchLoader, type Loader } from './model/request.js';
import type { CacheOptions } from './policy/cache-options.js';
import { Policies } from './policy/policies.js';
import { NO_POLICY, POLICY_RULES, type AnyPolicy } from './policy/policy-options.js';
import type { Policy } from './policy/policy.js';
import { Explainer } from './read/explainer.js';
import { NestedReads } from './read/nested-reads.js';
import { OutageReloads } from './read/outage-reloads.js';
import { Peeker } from './read/peeker.js';
import { ReadThrough } from './read/read-through.js';
import { Reader } from './read/reader.js';
import { Refresher } from './read/refresher.js';
import { Reloader } from './read/reloader.js';
import { Requests } from './read/requests.js';
import { Singleflight } from './read/singleflight.js';
import { StaleFallback } from './read/stale-fallback.js';
import { Variants } from './read/variants.js';
import { Verifier } from './read/verifier.js';
import { Warming, type WarmCalls } from './read/warming.js';
import { namedChanges, ServiceCalls } from './service-calls.js';
import { type CacheGuardEvent, type LoadWrapper, EventStream } from './telemetry/events.js';
import type { Explain } from './telemetry/explanation.js';
import { sumFigures, type BypassReason, type HotKey, type Stats } from './telemetry/stats.js';
import { Uncacheable } from './telemetry/uncacheable.js';
import { InvalidationLog } from './tiers/invalidation-log.js';
import { LeaseNews } from './tiers/lease-news.js';
import { LocalTier } from './tiers/local-tier.js';
import { Lookups } from './tiers/lookups.js';
import { ReplicaLag } from './tiers/replica-lag.js';
import type { SharedTier } from './tiers/shared-tier.js';
import { Transactions } from './transactions/transactions.js';
import { CacheAside } from './write/cache-aside.js';
import { EntryFactory } from './write/entry-factory.js';
import { InputReport } from './write/input-report.js';
import { type Propagation, Invalidator } from './write/invalidator.js';
import { Store } from './write/store.js';
import { Writer } from './write/writer.js';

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

const FEWEST_REFRESHED_KEYS = 10_000;
const DEFAULT_MAX_VALUE_BYTES = 8 * 2 ** 20;

/** What a cache is given from outside. */
export interface Environment {
  readonly log: Log;
  readonly clock: Clock;
  /** A number from 0 up to 1, for jitter. */
  readonly random: () => number;
  /** Absent in memory-only mode. */
  readonly shared?: SharedTier | undefined;
}

/** The parts that `Cache` calls. No part is given this object. */
export interface Parts {
  readonly codec: ValueCodec;
  readonly context: AsyncContext;
  readonly events: EventStream;
  readonly keys: CacheKeys;
  readonly policies: Policies;
  readonly local: LocalTier;
  readonly shared: SharedTier | undefined;
  readonly transactions: Transactions;
  readonly tracking: Tracking;
  readonly ownWrites: OwnWrites;
  readonly filters: BloomRegistry;
  readonly store: Store;
  readonly invalidator: Invalidator;
  readonly writer: Writer;
  readonly aside: CacheAside;
  readonly puts: Puts;
  readonly filler: Filler;
  readonly refresher: Refresher;
  readonly verifier: Verifier;
  readonly fallback: StaleFallback;
  readonly requests: Requests;
  readonly reader: Reader;
  readonly inspector: Inspector;
  readonly calls: ServiceCalls;
  readonly uncacheable: Uncacheable;
}

/** Puts one cache together, from the tiers up to the reads. */
export function wire(options: CacheOptions, environment: Environment, isCaching: () => boolean): Parts {
  const { log, clock, random, shared } = environment;
  const codec = new ValueCodec(options.types ?? [], log);
  const events = new EventStream();
  const keys = new CacheKeys(options.partition, options.version);
  const policies = new Policies(options.defaults ?? NO_POLICY, log, events, clock);
  const scope = new LoadScope();

  const tracking = new Tracking(scope);
  const ownWrites = new OwnWrites(scope, tracking, clock);
  const context = new AsyncContext(options.ignore?.context, codec, () => scope.builder());
  const invalidations = new InvalidationLog();
  const news = new LeaseNews();
  const local = new LocalTier(options.memory ?? {}, invalidations, clock, shared?.trust);
  const lookups = new Lookups(shared, local, invalidations, codec, clock);
  const lag = new ReplicaLag(options.replicaLag === undefined ? undefined : toMs(options.replicaLag), shared, clock);

  const uncacheable = new Uncacheable(options.onUncacheable ?? 'log', log);
  const maxValueBytes = options.maxValueBytes ?? DEFAULT_MAX_VALUE_BYTES;
  const factory = new EntryFactory(codec, maxValueBytes, random, clock, log, uncacheable);
  const store = new Store(local, shared, clock);
  const invalidator = new Invalidator(local, shared, invalidations, news, scope, events, lag);
  const writer = new Writer(factory, store, invalidator, shared, invalidations, scope);
  const aside = new CacheAside(writer, shared, invalidations, clock);
  invalidator.onOriginal = (changes) => aside.invalidated(changes);
  const transactions = new Transactions(scope, invalidator, clock, lag);
  shared?.listen(invalidator);

  const bloomStore = (name: string): BloomStore => shared?.bloomStore(name) ?? new MemoryBloomStore(clock);
  const deferAddition = (add: () => Promise<unknown>): boolean => {
    const transaction = scope.transaction();
    transaction?.beforeEnd(add);
    return transaction?.isCertain ?? false;
  };
  const filters = new BloomRegistry(bloomStore, deferAddition, clock, log);
  const report = new InputReport(context.values, uncacheable, log);
  const runner = new LoadRunner(
    { clock, invalidations, local, scope, tracking, events, shared },
    factory,
    store,
    report,
    lag,
  );
  const filler = new Filler(local, lookups, filters, runner, invalidations, news, clock);

  const singleflight = new Singleflight(filler, lookups, clock);
  const refreshedKeys = Math.max(FEWEST_REFRESHED_KEYS, options.memory?.maxEntries ?? 0);
  const refresher = new Refresher(singleflight, local, clock, refreshedKeys);
  const verifier = new Verifier({
    singleflight,
    local,
    lookups,
    shared,
    invalidator,
    lag,
    context,
    codec,
    clock,
    random,
    log,
  });
  const reloads = new OutageReloads(shared, clock, refreshedKeys);
  const nested = new NestedReads(local, lookups, store);
  const explainer = new Explainer(local, shared !== undefined, clock);
  const variants = new Variants(keys, local, context, clock);
  const mayCache = (): boolean => isCaching() && transactions.areVisible;
  const requests = new Requests(keys, scope, invalidations, clock, mayCache, options.explain ? log : undefined);
  const peeker = new Peeker(
    local,
    lookups,
    variants,
    requests,
    singleflight,
    reloads,
    nested,
    invalidations,
    explainer,
    clock,
  );
  const fallback = new StaleFallback(local, variants, peeker, explainer, clock, refreshedKeys);
  const readThrough = new ReadThrough(
    local,
    lookups,
    variants,
    requests,
    singleflight,
    refresher,
    verifier,
    reloads,
    fallback,
    nested,
    explainer,
    clock,
  );
  const reader = new Reader(
    keys,
    local,
    variants,
    readThrough,
    peeker,
    refresher,
    verifier,
    nested,
    scope,
    requests,
    aside,
    ownWrites,
    clock,
  );
  const reloader = new Reloader(requests, reader, singleflight, nested, writer, invalidator, lag);
  const calls = new ServiceCalls(policies, requests, reader, reloader, aside);

  return {
    codec,
    context,
    events,
    keys,
    policies,
    local,
    shared,
    transactions,
    tracking,
    ownWrites,
    filters,
    store,
    invalidator,
    writer,
    aside,
    puts: new Puts(scope, writer, report),
    filler,
    refresher,
    verifier,
    fallback,
    requests,
    reader,
    inspector: new Inspector(keys, local, shared, clock),
    calls,
    uncacheable,
  };
}
