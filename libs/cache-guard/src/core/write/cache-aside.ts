import type { Clock } from '../../support/clock.js';
import { WorkCounter } from '../../support/concurrency.js';
import { isOfKey, type Change } from '../model/change.js';
import type { Draft } from '../model/entry.js';
import type { Fence, InvalidationLog } from '../tiers/invalidation-log.js';
import { isReachable, type SharedTier } from '../tiers/shared-tier.js';
import type { Propagation } from './invalidator.js';
import type { Subject } from '../model/tags.js';
import type { Writer } from './writer.js';

/** How long a miss waits for its `set`. */
const WINDOW_MS = 60_000;
const KEYS_PER_GENERATION = 50_000;
/** A slow caller may come after a quicker one who missed later, so a count of the late ones is not enough. */
const STRAGGLER_MS = 1000;
/** How many writes of a `setMany` begin at once. One under way takes far more memory than most values. */
const MOST_WRITES = 5000;

/** The callers who have missed one key with `get`, and may be about to `set` it. */
interface Misses {
  count: number;
  /** How many have missed in this generation, whether or not they have called `set`. */
  lately: number;
  lastAt: number;
  /** The invalidation log's position at the first of them. */
  since: number;
  /** How many had missed before the last invalidation, and when that was. */
  late: number;
  outdatedAt: number;
  /** The calls of `set` that are waiting to be judged. */
  judging: number;
}

/**
 * Keeps an invalidated value out of the cache when the app does the loading itself:
 *
 * 1. `get` misses, and the app reads the row.
 * 2. Another request changes the row, and invalidates the key.
 * 3. The app calls `set` with the old row. It must not be stored.
 *
 * Nothing links a `set` to its `get` but the key, so any `set` that could be the late one is taken for it.
 */
export class CacheAside {
  private recent = new Map<string, Misses>();
  private older = new Map<string, Misses>();
  private rotatesAt = -Infinity;
  private readonly underWay = new WorkCounter();

  constructor(
    private readonly writer: Writer,
    private readonly shared: SharedTier | undefined,
    private readonly invalidations: InvalidationLog,
    private readonly clock: Clock,
  ) {}

  /** Notes that `get` has found nothing. */
  missed(key: string): void {
    const now = this.clock.now();
    if (now >= this.rotatesAt || this.recent.size >= KEYS_PER_GENERATION) {
      [this.older, this.recent, this.rotatesAt] = [this.recent, new Map(), now + WINDOW_MS];
    }
    const since = this.invalidations.position;
    const misses = this.missesOf(key) ?? {
      count: 0,
      lately: 0,
      lastAt: now,
      since,
      late: 0,
      outdatedAt: -Infinity,
      judging: 0,
    };
    // Many a miss is never followed by a `set`, as that of a row which does not exist.
    if (!this.recent.has(key)) [misses.count, misses.lately] = [Math.min(misses.count, misses.lately), 0];
    misses.count++;
    misses.lately++;
    misses.lastAt = now;
    this.recent.set(key, misses);
  }

  /**
   * Takes in invalidations, this instance's and others'. The `set` of one who missed makes no other one late, or two
   * instances would refuse each other's values of a hot key for ever.
   */
  invalidated(changes: readonly Change[]): void {
    if (this.recent.size + this.older.size === 0) return;
    for (const change of changes) {
      if (change.kind === 'clear')
        for (const misses of [...this.older.values(), ...this.recent.values()]) this.outdate(misses);
      else if (isOfKey(change) && !change.isFill) this.outdate(this.missesOf(change.name));
    }
  }

  /** Stores the value, unless it may have been read before an invalidation. */
  async set(target: Subject, value: unknown, began?: Fence): Promise<Propagation> {
    const misses = this.missesOf(target.cacheKey.key);
    if (!misses) return this.writer.set(target, value, began);
    this.underWay.begin();
    misses.judging++;
    try {
      return await this.writer.withDraft(target, value, (draft) => this.fill(target, draft, misses), began);
    } finally {
      misses.judging--;
      this.underWay.end();
    }
  }

  /** Does `set` for each value, in rounds. One that is invalidated before its round is only deleted. */
  async setMany(writes: readonly { target: Subject; value: unknown }[]): Promise<Propagation> {
    const began = this.writer.fence();
    let propagated = true;
    let failure: PromiseRejectedResult | undefined;
    this.underWay.begin();
    for (let from = 0; from < writes.length; from += MOST_WRITES) {
      const round = writes.slice(from, from + MOST_WRITES);
      // An error must not leave the old values of the later rounds in place.
      for (const result of await Promise.allSettled(round.map(({ target, value }) => this.set(target, value, began)))) {
        if (result.status === 'rejected') failure ??= result;
        else propagated &&= result.value.propagated;
      }
    }
    began.end();
    this.underWay.end();
    if (failure) throw failure.reason;
    return { propagated };
  }

  /** Resolves when no `set` is waiting to be judged, or for its round. */
  drain(): Promise<void> {
    return this.underWay.drain();
  }

  private async fill(target: Subject, draft: Draft | undefined, misses: Misses): Promise<Propagation> {
    // Another instance's invalidation may be on its way here.
    if (isReachable(this.shared)) await this.shared.sync();
    if (draft && this.invalidations.touchesTags(draft.tags, misses.since)) {
      this.outdate(misses);
      misses.since = this.invalidations.position;
    }
    const lateForMs = misses.late > 0 ? WINDOW_MS : STRAGGLER_MS;
    const isLate = draft !== undefined && this.clock.now() < misses.outdatedAt + lateForMs;
    misses.late = Math.max(0, misses.late - 1);
    misses.count = Math.max(0, misses.count - 1);
    if (misses.count === 0 && misses.judging === 1) this.forget(target.cacheKey.key, misses);
    if (isLate) target.policy.group.uncached.unstorable.invalidated++;
    return this.writer.store({ ...target, isFill: true }, isLate ? undefined : draft);
  }

  private outdate(misses: Misses | undefined): void {
    if (!misses) return;
    misses.late = misses.count;
    misses.outdatedAt = this.clock.now();
  }

  private missesOf(key: string): Misses | undefined {
    const misses = this.recent.get(key) ?? this.older.get(key);
    return misses && this.clock.now() < misses.lastAt + WINDOW_MS ? misses : undefined;
  }

  private forget(key: string, misses: Misses): void {
    for (const generation of [this.recent, this.older]) if (generation.get(key) === misses) generation.delete(key);
  }
}
