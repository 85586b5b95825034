import { checkListSize } from '../support/rules.js';
import { boundKey } from '../values/keys.js';
import { Singleflight } from './load/singleflight.js';
import { Store } from './load/store.js';
import { checkedText } from './model/cache-key.js';
import { CLEAR, type Change } from './model/change.js';
import { checkedPartition, partitionTag } from './model/partitions.js';
import type { Loader } from './model/request.js';
import { storedTags } from './model/tags.js';
import type { CacheOptions } from './policy/cache-options.js';
import { NO_POLICY, POLICY_RULES, type AnyPolicy } from './policy/policy-options.js';
import type { Policy } from './policy/policy.js';
import { ReadThrough } from './read/read-through.js';
import { Reader } from './read/reader.js';
import { reload } from './read/reload.js';
import { Warming, type WarmCalls } from './read/warming.js';
import { CacheState, type Environment } from './state.js';
import { sumFigures, type Stats } from './telemetry/stats.js';
import { Transactions } from './transactions/transactions.js';
import { Invalidator, type Propagation } from './write/invalidator.js';
import { Writer } from './write/writer.js';

/** One app's cache. Reads go through its `reader`, writes through its `writer`, and invalidations begin here. */
export class Cache extends CacheState {
  readonly invalidator = new Invalidator(this);
  readonly writer = new Writer(this, this.invalidator);
  readonly transactions = new Transactions(this, this.invalidator);
  private readonly store = new Store(this);
  private readonly singleflight = new Singleflight(this, this.store);
  private readonly readThrough = new ReadThrough(this, this.singleflight, this.invalidator);
  readonly reader = new Reader(this, this.readThrough, this.singleflight);
  private readonly warmings: Warming[] = [];

  constructor(options: CacheOptions, environment: Environment) {
    super(options, environment);
    this.shared?.listen(this.invalidator);
    // Not in `start`, since another module's factory may load before that.
    if (this.enabled) this.context.start();
  }

  /** Connects, but does not wait long for a Redis that is away. */
  async start(): Promise<void> {
    if (this.shared) return this.shared.start();
    const message = 'No Redis is configured: the cache is memory only, and each instance has its own.';
    this.log.infoOnce('memory only', message);
  }

  /** Stops every timer, load and connection, once the stores under way have ended. Later reads go to their loaders. */
  async close(): Promise<void> {
    this.isCaching = false;
    this.isClosed = true;
    this.filters.close();
    this.readThrough.verifier.close();
    this.stopWork();
    for (const group of this.policies.groups.values()) group.bulkheads.dropBreakers();
    await Promise.all([this.store.drain(), this.transactions.close()]);
    await this.writer.drain();
    await this.shared?.close();
    this.local.clear();
    this.events.close();
    this.keys.partitions.close();
    this.context.close();
  }

  /** Forgets this instance's entries, loads, statistics and breakers. */
  reset(): void {
    this.stopWork();
    this.invalidator.count = 0;
    for (const group of this.policies.groups.values()) group.reset();
  }

  /** Checks a decorator's options and merges them with the defaults. `digest` stands for its method's code. */
  policy(
    options: AnyPolicy | undefined,
    where: string,
    name = 'default',
    known = POLICY_RULES,
    digest?: string,
  ): Policy {
    const code = digest === undefined ? undefined : this.shared?.code.add(digest);
    return this.policies.declared(options ?? NO_POLICY, where, name, known, code);
  }

  /** Deletes or expires keys, or invalidates tags, as the user named them. */
  invalidate(kind: 'delete' | 'expire' | 'tag', names: string | readonly string[]): Promise<Propagation> {
    try {
      const changes = storedNamesOf(kind, names).map((name) => ({ kind, name }));
      return changes.length === 0 ? Promise.resolve({ propagated: true }) : this.invalidator.invalidate(changes);
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /** Options with no partition in them are refused, or one tenant's missing id would clear every tenant. */
  async clear(options?: { partition: unknown }): Promise<Propagation> {
    if (options === undefined) return this.invalidator.invalidate([CLEAR]);
    const partition = checkedPartition(options?.partition, 'The "partition" of clear must be');
    return this.invalidate('tag', partitionTag(partition));
  }

  /** Inside a loader, adds tags to its entry. */
  addTags(tags: string | readonly string[]): void {
    const stored = storedNamesOf('tag', tags, 'addTags');
    this.scope.builder()?.addTags(stored);
  }

  /** Loads now, within the usual limits, and writes the result as `set` would. */
  refresh(key: string, policy: Policy, loader: Loader): Promise<unknown> {
    return reload(this, this.singleflight, key, policy, loader);
  }

  /** Whether Redis is up and has all of this instance's changes. */
  get isInStep(): boolean {
    return this.shared?.state === 'up' && this.shared.outboxSize === 0;
  }

  /** Resolves to `true` when this instance has heard every change that Redis had before the call. */
  async hearAll(): Promise<boolean> {
    await this.shared?.sync();
    return this.isInStep;
  }

  /** Makes the calls in the background, a few at a time. `stats().warming` is true meanwhile. */
  warm(policy: Policy, where: string, calls: WarmCalls): void {
    if (!this.isCaching) return;
    const warming = new Warming(policy, where, this.clock, this.log);
    this.warmings.push(warming);
    void warming.run(async () => {
      if (this.keys.variantOf('', policy.partition) !== undefined) return calls();
      throw new Error('there is no partition at start-up. If it is the same for every tenant, set "partition: false".');
    });
  }

  stats(): Stats {
    const { shared } = this;
    const { groups } = this.policies;
    const connection = shared ? (shared.state === 'up' ? 'up' : 'away') : 'none';
    return {
      ...sumFigures(groups.values()),
      names: Object.fromEntries(Array.from(groups, ([name, group]) => [name, group.stats()])),
      invalidations: this.invalidator.count,
      tagOverflows: shared?.tagOverflows ?? 0,
      memory: this.local.size,
      redis: connection,
      shardsAway: shared?.shardsAway ?? 0,
      bus: connection,
      outbox: shared?.outboxSize ?? 0,
      warming: this.warmings.some((warming) => !warming.ended),
    };
  }

  private stopWork(): void {
    for (const warming of this.warmings.splice(0)) warming.stop();
    this.readThrough.refresher.clear();
    this.readThrough.fallback.clear();
    this.singleflight.abandonAll();
    this.invalidator.dropAll();
  }
}

function storedNamesOf(
  kind: Change['kind'],
  given: string | readonly string[],
  where: string = kind === 'tag' ? 'invalidateTags' : kind,
): readonly string[] {
  const list: readonly unknown[] = Array.isArray(given) ? given : [given];
  checkListSize(list.length, where);
  const names = Array.from(list, (name) => checkedText(name, where));
  return kind === 'tag' ? storedTags(names) : names.map(boundKey);
}
