import type { Observable } from 'rxjs';
import type { BloomFilter, BloomFilterOptions } from '../bloom/bloom-filter.js';
import type { Clock } from '../support/clock.js';
import { CacheGuardError } from '../support/errors.js';
import type { Log } from '../support/log.js';
import { invalidOption, is, type Rules } from '../support/rules.js';
import type { ValueCodec } from '../values/codec.js';
import { CacheKeys, checkedName } from './model/cache-key.js';
import type { CacheResult } from './model/cache-result.js';
import { CLEAR, type Change } from './model/change.js';
import type { CacheGuardEvent, LoadWrapper } from './telemetry/events.js';
import { BloomRegistry } from '../bloom/bloom-registry.js';
import { Singleflight } from './read/singleflight.js';
import { Invalidator, type Propagation } from './write/invalidator.js';
import type { CacheOptions } from './policy/cache-options.js';
import { Policies } from './policy/policies.js';
import { POLICY_RULES, type AnyPolicy } from './policy/policy-options.js';
import type { Policy } from './policy/policy.js';
import type { BatchLoader, LoadContext, Loader } from './model/read-request.js';
import { Reader } from './read/reader.js';
import { NO_ARGS, NO_POLICY, ReadThrough } from './read/read-through.js';
import { Refresher } from './read/refresher.js';
import { Runtime, type Environment } from './runtime.js';
import type { HotKey, Stats } from './telemetry/stats.js';
import { sumFigures } from './telemetry/counters.js';
import { Warming, type WarmCalls } from './read/warming.js';
import { Writer, type Target } from './write/writer.js';

const FEWEST_REFRESHED_KEYS = 10_000;

/** One app's cache: its parts put together, behind the methods that the service and the decorators call. */
export class Cache {
  readonly codec: ValueCodec;
  readonly log: Log;
  readonly clock: Clock;
  readonly enabled: boolean;
  readonly events: Observable<CacheGuardEvent>;
  private readonly runtime: Runtime;
  private readonly addressing: CacheKeys;
  private readonly policies: Policies;
  private readonly flights: Singleflight;
  private readonly refresher: Refresher;
  private readonly filters: BloomRegistry;
  private readonly reads: ReadThrough;
  private readonly invalidator: Invalidator;
  private readonly writer: Writer;
  private readonly warmings: Warming[] = [];

  constructor(options: CacheOptions, environment: Environment) {
    const runtime = (this.runtime = new Runtime(options, environment));
    ({ codec: this.codec, log: this.log, clock: this.clock, caching: this.enabled } = runtime);
    this.events = runtime.reporter.events;
    this.addressing = new CacheKeys(options.partition, options.version);
    this.policies = new Policies(options.defaults ?? NO_POLICY, runtime.log, runtime.reporter);
    this.flights = new Singleflight(runtime);
    const refreshedKeys = Math.max(FEWEST_REFRESHED_KEYS, options.memory?.maxEntries ?? 0);
    this.refresher = new Refresher(runtime, this.flights, refreshedKeys);
    this.filters = new BloomRegistry(runtime);
    const reader = new Reader(runtime, this.flights, this.refresher, this.filters);
    this.reads = new ReadThrough(runtime, this.addressing, this.policies, reader);
    this.invalidator = new Invalidator(runtime);
    this.writer = new Writer(runtime, this.invalidator);
    runtime.shared?.listen(this.invalidator);
  }

  /** Connects, but does not wait long for a Redis that is away. */
  async start(): Promise<void> {
    if (this.runtime.shared) return this.runtime.shared.start();
    this.log.infoOnce(
      'memory only',
      'No Redis is configured: the cache is memory only, and each instance has its own.',
    );
  }

  /** Stops every timer, load and connection. Later reads go straight to their loaders. */
  async close(): Promise<void> {
    this.runtime.caching = false;
    this.filters.close();
    this.stopWork();
    for (const group of this.policies.groups.values()) group.closeBreaker();
    await this.runtime.shared?.close();
    this.runtime.local.clear();
    this.runtime.reporter.close();
  }

  /** Forgets this instance's entries, loads, statistics and breakers. */
  reset(): void {
    this.stopWork();
    this.invalidator.count = 0;
    for (const group of this.policies.groups.values()) group.reset();
  }

  /** Checks a decorator's options and merges them with the defaults. */
  policy(options: AnyPolicy | undefined, where: string, name = 'default', known: Rules = POLICY_RULES): Policy {
    return this.policies.declared(options ?? NO_POLICY, where, name, known);
  }

  value(key: string, scope: string, policy: Policy, loader: Loader, args: readonly unknown[]): Promise<unknown> {
    return this.reads.value(key, scope, policy, loader, args);
  }

  /** For routes: synchronous on an L1 hit, and it may throw. */
  answer(
    key: string,
    scope: string,
    policy: Policy,
    loader: Loader,
    args: readonly unknown[],
  ): CacheResult | Promise<CacheResult> {
    return this.reads.answer(key, scope, policy, loader, args);
  }

  /** One slot for each id. `tags`, `fallback` and `bloom` are given the id and then `rest`. */
  values(
    ids: readonly unknown[],
    keyOf: (id: never) => string,
    scope: string,
    policy: Policy,
    loader: BatchLoader,
    rest: readonly unknown[] = NO_ARGS,
  ): Promise<unknown[]> {
    return this.reads.values(ids, keyOf, scope, policy, loader, rest);
  }

  getOrLoad<T>(key: string, loader: (context: LoadContext) => T | Promise<T>, policy?: AnyPolicy): Promise<T> {
    return this.reads.value(key, '', policy ?? NO_POLICY, loader, NO_ARGS) as Promise<T>;
  }

  async getOrLoadMany<I, T>(
    ids: readonly I[],
    loader: (ids: I[], context: LoadContext) => ReadonlyMap<I, T> | Promise<ReadonlyMap<I, T>>,
    policy: AnyPolicy & { key: (id: I) => string },
  ): Promise<(T | undefined)[]> {
    if (!Array.isArray(ids) || typeof loader !== 'function') {
      throw new CacheGuardError('INVALID_USAGE', 'getOrLoadMany takes an array of ids and a loader function.');
    }
    const key = (policy as typeof policy | undefined)?.key;
    if (typeof key !== 'function') throw invalidOption('getOrLoadMany', 'key', key, 'it must be a function of one id');
    return this.reads.values(ids, key, '', policy, loader as BatchLoader, NO_ARGS) as Promise<(T | undefined)[]>;
  }

  get<T>(key: string): Promise<T | undefined> {
    return this.reads.get(key) as Promise<T | undefined>;
  }

  async set(key: string, value: unknown, options?: AnyPolicy): Promise<Propagation> {
    checkedName(key, 'set');
    return this.writer.set(this.target(key, this.policies.forCall(options ?? NO_POLICY, 'set', key), NO_ARGS), value);
  }

  /** Runs `work` and stores its result, or deletes the key if the work threw or another write overlapped it. */
  async put<T>(key: string, policy: Policy, args: readonly unknown[], work: () => T | Promise<T>): Promise<T> {
    return this.writer.put(this.target(key, policy, args), work);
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

  clear(): Promise<Propagation> {
    return this.invalidator.invalidate([CLEAR]);
  }

  transaction<T>(work: () => T | Promise<T>): Promise<T> {
    return this.runtime.ambient.transact(work);
  }

  createBloomFilter(name: string, options: BloomFilterOptions): Promise<BloomFilter> {
    return this.filters.create(name, options);
  }

  bloomFilter(name: string): BloomFilter {
    return this.filters.get(name);
  }

  /** Makes the calls in the background, a few at a time. `stats().warming` is true meanwhile. */
  warm(policy: Policy, where: string, calls: WarmCalls): void {
    if (!this.runtime.caching) return;
    const warming = new Warming(policy, where, this.clock, this.log);
    this.warmings.push(warming);
    void warming.run(async () => {
      if (this.addressing.audience('', policy.partition) !== undefined) return calls();
      throw new Error('there is no partition at start-up. If it is the same for every tenant, set "partition: false".');
    });
  }

  /** Adds a wrapper around every loader, and returns the function that removes it. */
  wrapLoads(wrapper: LoadWrapper): () => void {
    return this.runtime.reporter.wrapLoads(wrapper);
  }

  stats(): Stats {
    const { shared, local } = this.runtime;
    const { groups } = this.policies;
    const connection = shared ? (shared.state === 'up' ? 'up' : 'away') : 'none';
    return {
      ...sumFigures(groups.values()),
      names: Object.fromEntries(Array.from(groups, ([name, group]) => [name, group.stats()])),
      invalidations: this.invalidator.count,
      memory: local.size,
      redis: connection,
      bus: connection,
      outbox: shared?.outboxSize ?? 0,
      warming: this.warmings.some((warming) => !warming.ended),
    };
  }

  hotKeys(count = 10): HotKey[] {
    const wanted = is.integerFrom(0);
    if (!wanted.accepts(count)) throw invalidOption('hotKeys', 'count', count, `it must be ${wanted.expected}`);
    return this.runtime.local.hotKeys(count);
  }

  private async invalidate(kind: Change['kind'], names: string | readonly string[]): Promise<Propagation> {
    const where = kind === 'tag' ? 'invalidateTags' : kind;
    const list: readonly unknown[] = Array.isArray(names) ? names : [names];
    if (list.length === 0) return { propagated: true };
    return this.invalidator.invalidate(Array.from(list, (name) => ({ kind, name: checkedName(name, where) })));
  }

  private target(name: string, policy: Policy, args: readonly unknown[]): Target {
    const key = checkedName(name, policy.name);
    const audience = this.addressing.audience('', policy.partition);
    return { key, address: audience === undefined ? undefined : this.addressing.address(key, audience), policy, args };
  }

  private stopWork(): void {
    for (const warming of this.warmings.splice(0)) warming.stop();
    this.refresher.clear();
    this.flights.abandonAll();
    this.invalidator.apply([CLEAR]);
  }
}
