import { types } from 'node:util';
import { Inject, Injectable } from '@nestjs/common';
import type { Observable } from 'rxjs';
import type { BloomFilter, BloomFilterOptions } from '../bloom/bloom-filter.js';
import { Cache } from '../core/cache.js';
import { checkedText } from '../core/model/cache-key.js';
import { checkedPartition } from '../core/model/partitions.js';
import { NO_ARGS, type BatchLoader } from '../core/model/request.js';
import type { Subject } from '../core/model/tags.js';
import type { VariantInfo } from '../core/model/variant-info.js';
import {
  NO_POLICY,
  POLICY_RULES,
  type AnyPolicy,
  type CachePolicy,
  type PerIdPolicy,
} from '../core/policy/policy-options.js';
import type { Policy } from '../core/policy/policy.js';
import { inspectKey, liveKeys } from '../core/read/inspector.js';
import type { CacheGuardEvent } from '../core/telemetry/events.js';
import type { HotKey, Stats } from '../core/telemetry/stats.js';
import type { Propagation } from '../core/write/invalidator.js';
import { CacheGuardError } from '../support/errors.js';
import type { OwnerId } from '../support/owner.js';
import { checkListSize, invalidOption, is, rules } from '../support/rules.js';
import { boundKey } from '../values/keys.js';
import { CacheGuardApp } from './app.js';

/** What a loader is given. */
export interface LoaderContext {
  /** Aborts when the load has run past its `timeout`. */
  readonly signal: AbortSignal;
}

/** The policy of a batch: `key` names the entry of one id. */
export interface BatchPolicy<Id, Value> extends PerIdPolicy<Value, [id: Id]> {
  key: (id: Id) => string;
}

const BATCH_RULES = rules({ key: is.function }, POLICY_RULES);

/** Reads, writes and invalidates the app's cache. */
@Injectable()
export class CacheGuardService {
  /** Loads, failures, refusals, invalidations, and changes of a breaker or of the connection. */
  readonly events: Observable<CacheGuardEvent>;

  constructor(
    @Inject(Cache) private readonly cache: Cache,
    @Inject(CacheGuardApp) private readonly app: CacheGuardApp,
  ) {
    this.events = cache.events.observable;
  }

  /** The cached value, or else the loader's. However many callers miss the key, one loader runs. */
  getOrLoad<T>(
    key: string,
    loader: (context: LoaderContext) => T | Promise<T>,
    policy?: CachePolicy<NoInfer<T>>,
  ): Promise<T> {
    // Not async, which would double the cost of a hit.
    try {
      checkLoader(loader, 'getOrLoad');
      return this.cache.reader.value(key, '', this.policyOf(key, policy, 'getOrLoad'), loader, NO_ARGS) as Promise<T>;
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /**
   * Returns one value per id, in order, with `undefined` where the loader gave none.
   * The loader gets only the ids that are neither cached nor being loaded.
   */
  async getOrLoadMany<Id, T>(
    ids: readonly Id[],
    loader: (ids: Id[], context: LoaderContext) => Map<Id, T> | Promise<Map<Id, T>>,
    policy: BatchPolicy<NoInfer<Id>, NoInfer<T>>,
  ): Promise<(T | undefined)[]> {
    if (!Array.isArray(ids) || typeof loader !== 'function') {
      throw new CacheGuardError('INVALID_USAGE', 'getOrLoadMany takes an array of ids and a loader function.');
    }
    const key = (policy as typeof policy | undefined)?.key;
    if (typeof key !== 'function') throw invalidOption('getOrLoadMany', 'key', key, 'it must be a function of one id');
    const checked = this.policyOf(ids.length > 0 ? key(ids[0]) : '', policy, 'getOrLoadMany', BATCH_RULES);
    return (await this.cache.reader.values(ids, key, '', checked, loader as BatchLoader)) as (T | undefined)[];
  }

  /** The cached value, if there is one. It never loads. */
  get<T>(key: string): Promise<T | undefined> {
    try {
      const policy = this.policyOf(key, undefined, 'get');
      return this.cache.reader.get(boundKey(key), policy, this.cache.keys.partitionOf(policy.partition)) as Promise<T>;
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /** The cached value of each key, in order, with `undefined` where there is none. It never loads. */
  async getMany<T>(keys: readonly string[]): Promise<(T | undefined)[]> {
    if (!Array.isArray(keys)) throw new CacheGuardError('INVALID_USAGE', 'getMany takes an array of keys.');
    checkListSize(keys.length, 'getMany');
    const wanted = Array.from(keys, (key) => ({
      policy: this.policyOf(key, undefined, 'getMany'),
      key: boundKey(key),
    }));
    return (await this.cache.reader.getMany(wanted)) as (T | undefined)[];
  }

  /** Invalidates every variant of the key, and stores the value in the caller's partition. */
  async set<T>(key: string, value: T, policy?: CachePolicy<NoInfer<T>>): Promise<Propagation> {
    return this.cache.writer.set(this.targetOf(key, policy, 'set'), value);
  }

  /** Does what `set` does for each entry, and sends them to Redis together. */
  async setMany<T>(entries: ReadonlyMap<string, T>, policy?: CachePolicy<NoInfer<T>>): Promise<Propagation> {
    if (!types.isMap(entries)) throw new CacheGuardError('INVALID_USAGE', 'setMany takes a Map from key to value.');
    checkListSize(entries.size, 'setMany');
    // Nothing is written unless every key, and the policy, is good.
    const writes = Array.from(entries, ([key, value]) => ({ target: this.targetOf(key, policy, 'setMany'), value }));
    return this.cache.writer.setMany(writes);
  }

  /** Loads now, and stores the result as `set` does. Until then, and if the load fails, others get the present value. */
  async refresh<T>(
    key: string,
    loader: (context: LoaderContext) => T | Promise<T>,
    policy?: CachePolicy<NoInfer<T>>,
  ): Promise<T> {
    checkLoader(loader, 'refresh');
    return (await this.cache.refresh(key, this.policyOf(key, policy, 'refresh'), loader)) as T;
  }

  /** Removes every variant of the keys, on every instance. */
  delete(keys: string | readonly string[]): Promise<Propagation> {
    return this.cache.invalidate('delete', keys);
  }

  /** Marks the keys as expired; they may still be served as stale values. */
  expire(keys: string | readonly string[]): Promise<Propagation> {
    return this.cache.invalidate('expire', keys);
  }

  /** Removes every entry that has one of the tags. */
  invalidateTags(tags: string | readonly string[]): Promise<Propagation> {
    return this.cache.invalidate('tag', tags);
  }

  /** Inside a loader or a cached method, adds tags to its entry. Elsewhere it does nothing. */
  addTags(tags: string | readonly string[]): void {
    this.cache.addTags(tags);
  }

  /** Removes every entry of this namespace, or only those of one partition. */
  clear(options?: { partition: OwnerId }): Promise<Propagation> {
    return this.cache.clear(options);
  }

  /** Runs `work` in this partition, whatever the `partition` option returns. It is for jobs, which have no request. */
  async withPartition<T>(partition: OwnerId, work: () => T | Promise<T>): Promise<T> {
    const chosen = checkedPartition(partition, 'The partition of withPartition must be');
    // Awaited inside, since a query builder runs only then.
    return this.cache.keys.partitions.run(chosen, async () => await work());
  }

  /**
   * Wraps a transaction of a database client that the cache does not watch. Inside, reads go to their loaders and store nothing; invalidations, writes and
   * Bloom additions take effect when the outermost `work` ends. If it fails, writes become deletes.
   */
  transaction<T>(work: () => Promise<T>): Promise<T> {
    return this.cache.transactions.run(async () => work());
  }

  /** Notices the transactions of a database client that is not a provider, as it does those of one that is. */
  watchTransactions(client: object): void {
    this.app.databases.watch(client);
  }

  /** Resolves when the filter is usable. One instance builds it; the others use that one. */
  createBloomFilter(name: string, options: BloomFilterOptions): Promise<BloomFilter> {
    return this.cache.filters.create(name, options);
  }

  /** A filter made by `createBloomFilter` or `@BloomSource`. */
  bloomFilter(name: string): BloomFilter {
    return this.cache.filters.get(name);
  }

  /** This instance's statistics: totals, and the same for each name. */
  stats(): Stats {
    return this.cache.stats();
  }

  /** Each key that has a live entry here or in Redis, in any partition. It scans Redis, so it is not for a request's path. */
  keys(options?: { prefix?: string }): AsyncIterable<string> {
    return liveKeys(this.cache, options);
  }

  /** The key's live variants, up to 100, without their values. It does not count as a read. */
  inspect(key: string): Promise<VariantInfo[]> {
    return inspectKey(this.cache, key);
  }

  /** The keys most often served from this instance's memory. */
  hotKeys(count = 10): HotKey[] {
    const wanted = is.integerFrom(0);
    if (!wanted.accepts(count)) throw invalidOption('hotKeys', 'count', count, `it must be ${wanted.expected}`);
    return this.cache.local.hotKeys(count);
  }

  /** Unlike a decorator's, a call's key and options are checked each time. */
  private policyOf(key: string, options: AnyPolicy | undefined, where: string, known = POLICY_RULES): Policy {
    return this.cache.policies.forCall(options ?? NO_POLICY, where, checkedText(key, where), known);
  }

  private targetOf(key: string, options: AnyPolicy | undefined, where: string): Subject {
    const policy = this.policyOf(key, options, where);
    return this.cache.writer.targetOf(boundKey(key), policy, NO_ARGS);
  }
}

function checkLoader(loader: unknown, where: string): void {
  if (typeof loader === 'function') return;
  throw new CacheGuardError('INVALID_USAGE', `The loader of ${where} must be a function, not ${typeof loader}.`);
}
