import { Inject, Injectable } from '@nestjs/common';
import type { Observable } from 'rxjs';
import type { BloomFilter, BloomFilterOptions } from '../bloom/bloom-filter.js';
import { Cache } from '../core/cache.js';
import type { VariantInfo } from '../core/model/variant-info.js';
import type { CachePolicy } from '../core/policy/policy-options.js';
import type { CacheGuardEvent } from '../core/telemetry/events.js';
import type { HotKey, Stats } from '../core/telemetry/stats.js';
import type { Propagation } from '../core/write/invalidator.js';
import type { OwnerId } from '../support/owner.js';
import { CacheGuardApp } from './app.js';
import type { PerIdPolicy } from './per-id-policy.js';

/** What a loader is given. */
export interface LoaderContext {
  /** Aborts when the load has run past its `timeout`. */
  readonly signal: AbortSignal;
}

/** The policy of a batch: `key` names the entry of one id. */
export interface BatchPolicy<Id, Value> extends PerIdPolicy<Value, [id: Id]> {
  key: (id: Id) => string;
}

/** Reads, writes and invalidates the app's cache. */
@Injectable()
export class CacheGuardService {
  /** Loads, failures, refusals, invalidations, and changes of a breaker or of the connection. */
  readonly events: Observable<CacheGuardEvent>;

  constructor(
    @Inject(Cache) private readonly cache: Cache,
    @Inject(CacheGuardApp) private readonly app: CacheGuardApp,
  ) {
    this.events = cache.events;
  }

  /** The cached value, or else the loader's. However many callers miss the key, one loader runs. */
  getOrLoad<T>(
    key: string,
    loader: (context: LoaderContext) => T | Promise<T>,
    policy?: CachePolicy<NoInfer<T>>,
  ): Promise<T> {
    return this.cache.calls.getOrLoad(key, loader, policy) as Promise<T>;
  }

  /**
   * Returns one value per id, in order, with `undefined` where the loader gave none.
   * The loader gets only the ids that are neither cached nor being loaded.
   */
  getOrLoadMany<Id, T>(
    ids: readonly Id[],
    loader: (ids: Id[], context: LoaderContext) => Map<Id, T> | Promise<Map<Id, T>>,
    policy: BatchPolicy<NoInfer<Id>, NoInfer<T>>,
  ): Promise<(T | undefined)[]> {
    return this.cache.calls.getOrLoadMany(ids, loader, policy) as Promise<(T | undefined)[]>;
  }

  /** The cached value, if there is one. It never loads. */
  get<T>(key: string): Promise<T | undefined> {
    return this.cache.calls.get(key) as Promise<T | undefined>;
  }

  /** The cached value of each key, in order, with `undefined` where there is none. It never loads. */
  getMany<T>(keys: readonly string[]): Promise<(T | undefined)[]> {
    return this.cache.calls.getMany(keys);
  }

  /** Invalidates every variant of the key, and stores the value in the caller's partition. */
  set<T>(key: string, value: T, policy?: CachePolicy<NoInfer<T>>): Promise<Propagation> {
    return this.cache.calls.set(key, value, policy);
  }

  /** Does what `set` does for each entry, and sends them to Redis together. */
  setMany<T>(entries: ReadonlyMap<string, T>, policy?: CachePolicy<NoInfer<T>>): Promise<Propagation> {
    return this.cache.calls.setMany(entries, policy);
  }

  /** Loads now, and stores the result as `set` does. Until then, and if the load fails, others get the present value. */
  refresh<T>(
    key: string,
    loader: (context: LoaderContext) => T | Promise<T>,
    policy?: CachePolicy<NoInfer<T>>,
  ): Promise<T> {
    return this.cache.calls.refresh(key, loader, policy);
  }

  /** Removes every variant of the keys, on every instance. */
  delete(keys: string | readonly string[]): Promise<Propagation> {
    return this.cache.delete(keys);
  }

  /** Marks the keys as expired; they may still be served as stale values. */
  expire(keys: string | readonly string[]): Promise<Propagation> {
    return this.cache.expire(keys);
  }

  /** Removes every entry that has one of the tags. */
  invalidateTags(tags: string | readonly string[]): Promise<Propagation> {
    return this.cache.invalidateTags(tags);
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
  withPartition<T>(partition: OwnerId, work: () => T | Promise<T>): Promise<T> {
    return this.cache.withPartition(partition, work);
  }

  /**
   * Wraps a transaction of a database client that the cache does not watch. Inside, reads go to their loaders and store nothing; invalidations, writes and
   * Bloom additions take effect when the outermost `work` ends. If it fails, writes become deletes.
   */
  transaction<T>(work: () => Promise<T>): Promise<T> {
    return this.cache.transaction(work);
  }

  /** Notices the transactions of a database client that is not a provider, as it does those of one that is. */
  watchTransactions(client: object): void {
    this.app.databases.watch(client);
  }

  /** Resolves when the filter is usable. One instance builds it; the others use that one. */
  createBloomFilter(name: string, options: BloomFilterOptions): Promise<BloomFilter> {
    return this.cache.createBloomFilter(name, options);
  }

  /** A filter made by `createBloomFilter` or `@BloomSource`. */
  bloomFilter(name: string): BloomFilter {
    return this.cache.bloomFilter(name);
  }

  /** This instance's statistics: totals, and the same for each name. */
  stats(): Stats {
    return this.cache.stats();
  }

  /** Each key that has a live entry here or in Redis, in any partition. It scans Redis, so it is not for a request's path. */
  keys(options?: { prefix?: string }): AsyncIterable<string> {
    return this.cache.inspector.keys(options);
  }

  /** The key's live variants, up to 100, without their values. It does not count as a read. */
  inspect(key: string): Promise<VariantInfo[]> {
    return this.cache.inspector.inspect(key);
  }

  /** The keys most often served from this instance's memory. */
  hotKeys(count?: number): HotKey[] {
    return this.cache.hotKeys(count);
  }
}
