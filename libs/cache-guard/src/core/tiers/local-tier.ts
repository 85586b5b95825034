import { MemoryCache } from '../../memory/memory-cache.js';
import { toMs, type Clock } from '../../support/clock.js';
import { SetMap } from '../../support/collections.js';
import { keyOfId, type CacheKey } from '../model/cache-key.js';
import { EVERYTHING } from '../model/dependencies.js';
import type { Entry } from '../model/entry.js';
import type { MemoryOptions } from '../policy/cache-options.js';
import { lifetimeMs } from '../policy/policy.js';
import type { HotKey } from '../telemetry/stats.js';
import type { InvalidationLog } from './invalidation-log.js';
import { Trust } from './shared-tier.js';

/** About what an entry's own objects take, besides its value, id and dependencies. */
const ENTRY_BYTES = 380;
const TAG_BYTES = 32;
/** A key that an entry was built from also has a place in the index. */
const DEPENDENCY_BYTES = 100;
/** The `heldUntil` of an entry once one of its tags is known to be invalidated. */
const VOID = -Infinity;
/** A new entry with old parts is trusted for this share of `ttlWithoutRedis`, or each read would load it again. */
const LEAST_SHARE = 1 / 5;

/** Something made from an entry, which counts in `maxBytes` and leaves L1 with it. */
export interface Attachment {
  readonly bytes: number;
  /** Called when the entry is dropped or replaced. It must not use the cache. */
  release(): void;
}

/** L1: entries by id. A key's entries are dropped when it is invalidated, a tag's when they are next read. */
export class LocalTier {
  private readonly entries: MemoryCache<Entry>;
  /** The ids of each key's variants. */
  private readonly variants = new SetMap<string>();
  /** The ids of the entries that were built from each key. */
  private readonly dependents = new SetMap<string>();
  private readonly dependentsOfEverything = new Set<string>();
  private readonly attachments = new Map<string, Attachment[]>();
  private readonly maxBytes: number;
  private readonly ttlMs: number;
  private readonly ttlWithoutRedisMs: number;

  constructor(
    { maxEntries = 10_000, maxBytes = 128 * 2 ** 20, ttl, ttlWithoutRedis = '5s' }: MemoryOptions,
    private readonly invalidations: InvalidationLog,
    private readonly clock: Clock,
    private readonly trust = new Trust(),
  ) {
    this.entries = new MemoryCache({ maxEntries, maxBytes }, (id, entry) => this.unindex(id, entry));
    // Under many invalidations, an entry would otherwise be lost just for not having been read for some seconds.
    invalidations.onForgetting = (upTo) => {
      for (const [, entry] of this.entries.entries()) if (entry.checkedAt < upTo) this.isValid(entry, 0);
    };
    this.maxBytes = maxBytes;
    this.ttlMs = ttl === undefined ? Infinity : toMs(ttl);
    this.ttlWithoutRedisMs = lifetimeMs(ttlWithoutRedis);
  }

  get size(): { entries: number; bytes: number } {
    return { entries: this.entries.size, bytes: this.entries.bytes };
  }

  /** The entry, if it is fresh and can be trusted. Eviction counts it as a use either way. */
  fresh(id: string): Entry | undefined {
    const entry = this.entries.get(id);
    if (entry === undefined) return undefined;
    const now = this.clock.now();
    const isTrusted = now < entry.freshUntil && (this.trust.holds(now) || this.isTrustedAlone(entry, now));
    return isTrusted && this.isValid(entry, now) ? entry : undefined;
  }

  /** Whether Redis is away, and the entry so old that it should be loaded again. */
  isInDoubt(entry: Entry): boolean {
    return this.trust.isAway && !this.isTrustedAlone(entry, this.clock.now());
  }

  /** The entry, fresh or stale, unless it was invalidated. */
  peek(id: string): Entry | undefined {
    const entry = this.entries.peek(id);
    return entry && this.isValid(entry, this.clock.now()) ? entry : undefined;
  }

  /** The entry, even if it was invalidated by tag. It may tell where to look, but must not be served. */
  held(id: string): Entry | undefined {
    return this.entries.peek(id);
  }

  /** An entry that is still here, but has expired or was invalidated by tag. Redis probably holds the same one. */
  outdated(id: string): { fillId: string; why: 'expired' | 'invalidated' } | undefined {
    const entry = this.entries.peek(id);
    if (!entry) return undefined;
    const { fillId, freshUntil } = entry;
    if (entry.heldUntil === VOID) return { fillId, why: 'invalidated' };
    return this.clock.now() >= freshUntil ? { fillId, why: 'expired' } : undefined;
  }

  /** Keeps an entry whose fence has just held, until `dropAt` at the latest. */
  put({ id }: CacheKey, entry: Entry, dropAt?: number): void {
    const old = this.entries.peek(id);
    if (old) this.unindex(id, old);
    entry.heldUntil = this.ttlMs < Infinity ? Math.min(dropAt ?? Infinity, this.clock.now() + this.ttlMs) : dropAt;
    entry.checkedAt = this.invalidations.position;
    entry.hits = old?.hits ?? 0;
    if (this.entries.set(id, entry, bytesOf(id, entry))) this.index(id, entry);
  }

  /** Adds an attachment to an entry that is held, in place of `old`. False, and no change, if it could never fit. */
  attach(id: string, attachment: Attachment, old?: Attachment): boolean {
    const before = this.attachments.get(id) ?? [];
    const freed = old && before.includes(old) ? old.bytes : 0;
    const bytes = this.entries.weightOf(id) - freed + attachment.bytes;
    if (bytes > this.maxBytes) return false;
    this.attachments.set(id, [...before.filter((other) => other !== old), attachment]);
    return this.entries.set(id, this.entries.peek(id)!, bytes);
  }

  /** Drops one variant; with `fillId`, only if it is still that fill. */
  remove(id: string, fillId?: string): void {
    if (fillId === undefined || this.entries.peek(id)?.fillId === fillId) this.entries.delete(id);
  }

  /** Drops every variant of the key. */
  delete(key: string): void {
    for (const id of [key, ...this.variants.get(key)]) this.entries.delete(id);
  }

  /** Ends the freshness of every variant of the key. */
  expire(key: string): void {
    for (const id of [key, ...this.variants.get(key)]) {
      const entry = this.entries.peek(id);
      if (entry) this.entries.replace(id, entry.expired(this.clock.now()));
    }
  }

  /** Drops the entries that were built from the key; without one, only those that any invalidation reaches. */
  deleteDependents(key?: string): void {
    if (key !== undefined) for (const id of this.dependents.get(key)) this.entries.delete(id);
    for (const id of this.dependentsOfEverything) this.entries.delete(id);
  }

  clear(): void {
    this.entries.clear();
    this.variants.clear();
    this.dependents.clear();
    this.dependentsOfEverything.clear();
    for (const id of this.attachments.keys()) this.detach(id);
  }

  /** The keys that have an entry here, valid or not. */
  keys(): Set<string> {
    return new Set(Array.from(this.entries.entries(), ([id]) => keyOfId(id)));
  }

  /** The ids that the key's entries may have. */
  idsOf(key: string): string[] {
    return [key, ...this.variants.get(key)].filter((id) => keyOfId(id) === key);
  }

  hotKeys(count: number): HotKey[] {
    const totals = new Map<string, number>();
    for (const [id, { hits }] of this.entries.entries()) {
      const key = keyOfId(id);
      if (hits > 0) totals.set(key, hits + (totals.get(key) ?? 0));
    }
    return Array.from(totals, ([key, hits]) => ({ key, hits }))
      .sort((a, b) => b.hits - a.hits)
      .slice(0, count);
  }

  private isTrustedAlone({ asOf, bornAt }: Entry, now: number): boolean {
    const ttlMs = this.ttlWithoutRedisMs;
    const until = asOf + ttlMs > bornAt ? asOf + ttlMs : bornAt + ttlMs * LEAST_SHARE;
    return this.trust.isAway && now < until;
  }

  private isValid(entry: Entry, now: number): boolean {
    if (entry.checkedAt < this.invalidations.lastTagAt) {
      if (this.invalidations.touchesTags(entry.tags, entry.checkedAt)) entry.heldUntil = VOID;
      entry.checkedAt = this.invalidations.position;
    }
    return entry.heldUntil === undefined || now < entry.heldUntil;
  }

  private index(id: string, { builtFrom }: Entry): void {
    const key = keyOfId(id);
    if (id !== key) this.variants.add(key, id);
    if (builtFrom === EVERYTHING) this.dependentsOfEverything.add(id);
    else for (const source of builtFrom) this.dependents.add(source, id);
  }

  private unindex(id: string, { builtFrom }: Entry): void {
    const key = keyOfId(id);
    if (id !== key) this.variants.delete(key, id);
    if (builtFrom === EVERYTHING) this.dependentsOfEverything.delete(id);
    else for (const source of builtFrom) this.dependents.delete(source, id);
    this.detach(id);
  }

  private detach(id: string): void {
    this.attachments.get(id)?.forEach((attachment) => attachment.release());
    this.attachments.delete(id);
  }
}

function bytesOf(id: string, { snapshot, tags, builtFrom }: Entry): number {
  let bytes = ENTRY_BYTES + snapshot.bytes + id.length;
  for (const tag of tags) bytes += TAG_BYTES + tag.length;
  if (builtFrom !== EVERYTHING) for (const key of builtFrom) bytes += DEPENDENCY_BYTES + key.length;
  return bytes;
}
