import type { Snapshot } from '../../values/snapshot.js';
import type { Policy } from '../policy/policy.js';
import type { Entry } from './entry.js';

/** What one caller gets from a read. */
export class CacheResult {
  /** It is a fallback, or was built from what stood in for a failed load. */
  isStandIn = false;

  private constructor(
    readonly status: 'HIT' | 'STALE' | 'MISS',
    readonly ageMs: number,
    /** The id in L1 of the entry behind `snapshot`. */
    readonly id: string | undefined,
    /** The same object for every result from one entry; `undefined` for a value that is this caller's alone. */
    readonly snapshot: Snapshot | undefined,
    /** What the loader passed to `annotate`, and its inputs. */
    readonly notes: unknown,
    /** The value for this caller. Call it once. It throws if the result is a cached 404. */
    readonly take: () => unknown,
    /** Whether `take` throws. */
    readonly isNotFound = false,
  ) {}

  /** A result that copies an entry's value. */
  static of(entry: Entry, status: CacheResult['status'], id: string, { frozen }: Policy, now: number): CacheResult {
    const { bornAt, snapshot, notes, thrown } = entry;
    const take = (): unknown => entry.take(frozen);
    return new CacheResult(status, now - bornAt, id, thrown ? undefined : snapshot, notes, take, thrown);
  }

  /** A result that hands over the very value that the caller's own function returned. */
  static own(value: unknown, notes?: unknown, snapshot?: Snapshot, id?: string): CacheResult {
    return new CacheResult('MISS', 0, id, snapshot, notes, () => value);
  }

  /** A result that is only the best to be had while the source is in trouble. */
  static standIn(value: unknown, notes?: unknown): CacheResult {
    return Object.assign(CacheResult.own(value, notes), { isStandIn: true });
  }
}

/** Turns a result into what one kind of caller wants, such as the bare value. */
export type Deliver<T> = (result: CacheResult) => T;
