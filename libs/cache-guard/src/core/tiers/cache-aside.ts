import type { Clock } from '../../support/clock.js';
import { isOfKey, type Change } from '../model/change.js';
import type { InvalidationLog } from './invalidation-log.js';

/** How long a miss waits for its `set`. */
const WINDOW_MS = 60_000;
const KEYS_PER_GENERATION = 50_000;
/** A slow caller may come after a quicker one who missed later, so a count of the late ones is not enough. */
const STRAGGLER_MS = 1000;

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

  constructor(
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

  /** For a `set` that follows a miss: a function to call once, which says whether a value with these tags is late. */
  beginSet(key: string): ((tags: readonly string[]) => boolean) | undefined {
    const misses = this.missesOf(key);
    if (!misses) return undefined;
    misses.judging++;
    return (tags) => {
      if (this.invalidations.touchesTags(tags, misses.since)) {
        this.outdate(misses);
        misses.since = this.invalidations.position;
      }
      const isLate = this.clock.now() < misses.outdatedAt + (misses.late > 0 ? WINDOW_MS : STRAGGLER_MS);
      misses.late = Math.max(0, misses.late - 1);
      misses.count = Math.max(0, misses.count - 1);
      if (--misses.judging === 0 && misses.count === 0) this.forget(key, misses);
      return isLate;
    };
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
