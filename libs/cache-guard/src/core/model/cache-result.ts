import type { Snapshot } from '../../values/snapshot.js';
import type { Entry } from './entry.js';

/** What one caller gets from a read. */
export interface CacheResult {
  readonly status: 'HIT' | 'STALE' | 'MISS';
  readonly ageMs: number;
  /** The same object for every answer from one entry; `undefined` for a value that is this caller's alone. */
  readonly snapshot: Snapshot | undefined;
  /** What the loader passed to `annotate`. */
  readonly notes: unknown;
  /** The value for this caller. Call it once. It throws if the answer is a cached 404. */
  take(): unknown;
}

/** An answer from an entry. */
export class EntryResult implements CacheResult {
  constructor(
    readonly status: CacheResult['status'],
    readonly ageMs: number,
    private readonly entry: Entry,
    private readonly frozen: boolean,
  ) {}

  get snapshot(): Snapshot | undefined {
    return this.entry.terms.thrown ? undefined : this.entry.snapshot;
  }

  get notes(): unknown {
    return this.entry.terms.notes;
  }

  take(): unknown {
    return this.entry.take(this.frozen);
  }
}

/** An answer that hands over the very value that the caller's own function returned. */
export class OwnResult implements CacheResult {
  readonly status = 'MISS';
  readonly ageMs = 0;

  constructor(
    private readonly value: unknown,
    readonly snapshot: Snapshot | undefined = undefined,
    readonly notes: unknown = undefined,
  ) {}

  take(): unknown {
    return this.value;
  }
}
