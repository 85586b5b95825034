import type { Clock } from '../../support/clock.js';
import type { Snapshot } from '../../values/snapshot.js';
import type { Entry } from './entry.js';

/** What one caller gets from a read. */
export interface CacheResult {
  readonly status: 'HIT' | 'STALE' | 'MISS';
  readonly ageMs: number;
  /** The same object for every result from one entry; `undefined` for a value that is this caller's alone. */
  readonly snapshot: Snapshot | undefined;
  /** What the loader passed to `annotate`, and its inputs. */
  readonly notes: unknown;
  /** The id in L1 of the entry behind `snapshot`. */
  readonly id: string | undefined;
  /** Set if it is a fallback, or was built from what stood in for a failed load. */
  readonly isStandIn?: true;
  /** The value for this caller. Call it once. It throws if the result is a cached 404. */
  take(): unknown;
}

/** A result from an entry. */
export class EntryResult implements CacheResult {
  constructor(
    readonly status: CacheResult['status'],
    readonly id: string,
    private readonly entry: Entry,
    private readonly frozen: boolean,
    private readonly clock: Clock,
  ) {}

  get ageMs(): number {
    return this.clock.now() - this.entry.bornAt;
  }

  /** Whether `take` throws the entry's not-found error. */
  get isNotFound(): boolean {
    return this.entry.thrown;
  }

  get snapshot(): Snapshot | undefined {
    return this.isNotFound ? undefined : this.entry.snapshot;
  }

  get notes(): unknown {
    return this.entry.notes;
  }

  take(): unknown {
    return this.entry.take(this.frozen);
  }
}

/** A result that hands over the very value that the caller's own function returned. */
export class OwnResult implements CacheResult {
  readonly status = 'MISS';
  readonly ageMs = 0;

  constructor(
    private readonly value: unknown,
    readonly snapshot: Snapshot | undefined = undefined,
    readonly notes: unknown = undefined,
    readonly id: string | undefined = undefined,
  ) {}

  take(): unknown {
    return this.value;
  }
}

/** A result that is only the best to be had while the source is in trouble. */
export class StandInResult extends OwnResult {
  readonly isStandIn = true;
}
