import type { Snapshot } from '../../values/snapshot.js';
import type { Dependencies } from './dependencies.js';

/** Everything about an entry but its value and its age. */
export interface EntryMetadata extends Dependencies {
  /** The value is a 404 to throw. */
  readonly thrown: boolean;
  readonly notes: unknown;
  readonly freshMs: number;
  readonly lifeMs: number;
  /** How long its load took, which tells `refresh-ahead` how early to start. */
  readonly loadMs: number;
  /** Whether L1 may hold it. */
  readonly memory: boolean;
  /** When L1 must drop it, on the cache's clock, even as a stale value. */
  readonly dropAt?: number;
}

/** A result that is ready to be shared and stored. */
export interface Draft extends EntryMetadata {
  readonly snapshot: Snapshot;
  /** Its life, plus the time that it may be served on errors afterwards; 0 if it must not be stored. */
  readonly keepMs: number;
  /** When its lifetimes began, on the cache's clock and in real time. It may be stored a while later. */
  readonly bornAt: number;
  readonly madeAt: number;
  /** It has no text, so Redis cannot keep it. */
  readonly localOnly: boolean;
}

/** Whether a result says that there is no such thing. */
export function isMissing(value: unknown, thrown: boolean): boolean {
  return thrown || value === null || value === undefined;
}

/** A value with its lifetimes on this instance's clock. */
export class Entry {
  readonly freshUntil: number;
  readonly expiresAt: number;

  /** `expiredAt` is when `expire` ended its freshness. An entry that had a time as a stale value keeps it. */
  constructor(
    /** Tells this fill from others of the same key; `''` if Redis never had it. */
    readonly fillId: string,
    readonly snapshot: Snapshot,
    readonly metadata: EntryMetadata,
    readonly bornAt: number,
    expiredAt = Infinity,
  ) {
    const { freshMs, lifeMs } = metadata;
    this.freshUntil = Math.min(bornAt + freshMs, expiredAt);
    this.expiresAt = freshMs >= lifeMs ? this.freshUntil : bornAt + lifeMs;
  }

  /** The same entry, fresh no later than `at`. */
  expired(at: number): Entry {
    return new Entry(this.fillId, this.snapshot, this.metadata, this.bornAt, Math.min(at, this.freshUntil));
  }

  /** The value for one caller. */
  take(frozen: boolean): unknown {
    if (this.metadata.thrown) throw this.snapshot.copy();
    return frozen ? this.snapshot.frozen() : this.snapshot.copy();
  }
}
