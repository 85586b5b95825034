import { MemoryCache } from '../../memory/memory-cache.js';
import type { Clock } from '../../support/clock.js';
import { toMs } from '../../support/duration.js';
import type { Entry } from '../model/entry.js';
import type { InvalidationLog } from './invalidation-log.js';
import type { MemoryOptions } from '../policy/cache-options.js';
import type { HotKey } from '../telemetry/stats.js';

/** About what an entry's own objects take, besides its value, id and tags. */
const ENTRY_BYTES = 400;

/** L1: entries by id. A key's entries are dropped when it is invalidated, a tag's when they are next read. */
export class LocalTier {
  private readonly entries: MemoryCache<Entry>;
  /** The ids of each key's variants. */
  private readonly variants = new Map<string, Set<string>>();
  private readonly ttlMs: number;

  constructor(
    { maxEntries = 10_000, maxBytes = 128 * 2 ** 20, ttl }: MemoryOptions,
    private readonly journal: InvalidationLog,
    private readonly clock: Clock,
  ) {
    this.entries = new MemoryCache({ maxEntries, maxBytes }, (id, entry) => this.unlist(id, entry.key));
    this.ttlMs = ttl === undefined ? Infinity : toMs(ttl);
  }

  get size(): { entries: number; bytes: number } {
    return { entries: this.entries.size, bytes: this.entries.bytes };
  }

  /** The entry, if it is fresh. Counts as an access either way. */
  fresh(id: string): Entry | undefined {
    const entry = this.entries.get(id);
    if (entry === undefined || this.clock.now() >= entry.hitUntil) return undefined;
    return entry.checkedAt >= this.journal.lastTagAt || this.recheckTags(id, entry) ? entry : undefined;
  }

  /** The entry, fresh or old, unless it was invalidated. */
  peek(id: string): Entry | undefined {
    const entry = this.entries.peek(id);
    if (entry === undefined || this.clock.now() >= entry.leavesMemoryAt) return undefined;
    return entry.checkedAt >= this.journal.lastTagAt || this.recheckTags(id, entry) ? entry : undefined;
  }

  /** Keeps an entry that the caller has just found to be current. */
  put(id: string, entry: Entry): void {
    const { tags } = entry.terms;
    let bytes = ENTRY_BYTES + entry.snapshot.bytes + id.length;
    for (const tag of tags) bytes += 32 + tag.length;
    entry.checkedAt = this.journal.position;
    if (this.ttlMs < Infinity) entry.leavesMemoryAt = this.clock.now() + this.ttlMs;
    entry.hitUntil = Math.min(entry.freshUntil, entry.leavesMemoryAt);
    entry.hits = this.entries.peek(id)?.hits ?? 0;
    if (!this.entries.set(id, entry, bytes) || id === entry.key) return;
    const ids = this.variants.get(entry.key);
    if (ids) ids.add(id);
    else this.variants.set(entry.key, new Set([id]));
  }

  remove(id: string): void {
    this.entries.delete(id);
  }

  /** Drops every variant of the key. */
  delete(key: string): void {
    for (const id of this.idsOf(key)) this.entries.delete(id);
  }

  /** Ends the freshness of every variant of the key. */
  expire(key: string): void {
    for (const id of this.idsOf(key)) this.entries.peek(id)?.expire(this.clock.now());
  }

  clear(): void {
    this.entries.clear();
    this.variants.clear();
  }

  hotKeys(count: number): HotKey[] {
    const totals = new Map<string, number>();
    for (const { key, hits } of this.entries.values()) if (hits > 0) totals.set(key, hits + (totals.get(key) ?? 0));
    return Array.from(totals, ([key, hits]) => ({ key, hits }))
      .sort((a, b) => b.hits - a.hits)
      .slice(0, count);
  }

  private idsOf(key: string): string[] {
    return [key, ...(this.variants.get(key) ?? [])];
  }

  private recheckTags(id: string, entry: Entry): boolean {
    if (this.journal.voids(entry.terms.tags, entry.checkedAt)) {
      this.entries.delete(id);
      return false;
    }
    entry.checkedAt = this.journal.position;
    return true;
  }

  private unlist(id: string, key: string): void {
    const ids = id === key ? undefined : this.variants.get(key);
    if (ids?.delete(id) && ids.size === 0) this.variants.delete(key);
  }
}
