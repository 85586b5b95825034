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
    /** Without an entry to copy, `value` is handed over. */
    private readonly entry: Entry | undefined,
    private readonly frozen: boolean,
    private readonly value?: unknown,
  ) {}

  /** A result that copies an entry's value. */
  static of(entry: Entry, status: CacheResult['status'], id: string, { frozen }: Policy, now: number): CacheResult {
    const snapshot = entry.thrown ? undefined : entry.snapshot;
    return new CacheResult(status, now - entry.bornAt, id, snapshot, entry.notes, entry, frozen);
  }

  /** A result that hands over the very value that the caller's own function returned. */
  static own(value: unknown, notes?: unknown, snapshot?: Snapshot, id?: string): CacheResult {
    return new CacheResult('MISS', 0, id, snapshot, notes, undefined, false, value);
  }

  /** A result that is only the best to be had while the source is in trouble. */
  static standIn(value: unknown, notes?: unknown): CacheResult {
    return Object.assign(CacheResult.own(value, notes), { isStandIn: true });
  }

  /** Whether it is a cached 404, which `take` throws. */
  get isNotFound(): boolean {
    return this.entry?.thrown ?? false;
  }

  /** The value for this caller. Call it once. */
  take(): unknown {
    return this.entry ? this.entry.take(this.frozen) : this.value;
  }
}

/** Turns a result into what one kind of caller wants, such as the bare value. */
export type Deliver<T> = (result: CacheResult) => T;
