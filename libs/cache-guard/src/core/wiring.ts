import { BloomRegistry } from '../bloom/bloom-registry.js';
import { MemoryBloomStore, type BloomStore } from '../bloom/bloom-store.js';
import { AsyncContext } from '../inputs/async-context.js';
import type { Clock } from '../support/clock.js';
import { toMs } from '../support/duration.js';
import type { Log } from '../support/log.js';
import { ValueCodec } from '../values/codec.js';
import { Inspector } from './inspection/inspector.js';
import { Filler } from './load/filler.js';
import { LoadRunner } from './load/load-runner.js';
import { LoadScope } from './load/load-scope.js';
import { Puts } from './load/put.js';
import { Tracking } from './load/tracking.js';
import { CacheKeys } from './model/cache-key.js';
import type { CacheOptions } from './policy/cache-options.js';
import { Policies } from './policy/policies.js';
import { NO_POLICY } from './policy/policy-options.js';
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
import { ServiceCalls } from './service-calls.js';
import { EventStream } from './telemetry/event-stream.js';
import { Uncacheable } from './telemetry/uncacheable.js';
import { InvalidationLog } from './tiers/invalidation-log.js';
import { LeaseNews } from './tiers/lease-news.js';
import { LocalTier } from './tiers/local-tier.js';
import { Lookups } from './tiers/lookups.js';
import { ReplicaLag } from './tiers/replica-lag.js';
import type { SharedTier } from './tiers/shared-tier.js';
import { OwnWrites } from './load/own-writes.js';
import { Transactions } from './transactions/transactions.js';
import { CacheAside } from './write/cache-aside.js';
import { EntryFactory } from './write/entry-factory.js';
import { InputReport } from './write/input-report.js';
import { Invalidator } from './write/invalidator.js';
import { Store } from './write/store.js';
import { Writer } from './write/writer.js';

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
