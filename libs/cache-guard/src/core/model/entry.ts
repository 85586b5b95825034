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
  readonly dropAt?: number | undefined;
}

/** A result that is ready to be shared and stored. */
export interface Draft extends EntryMetadata {
  readonly snapshot: Snapshot;
  /** The snapshot's text, which that lets go of once it is being hit. */
  readonly text: string;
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

/** A value with its lifetimes on this instance's clock. It copies its metadata, whose source also holds the text. */
export class Entry implements EntryMetadata {
  readonly freshUntil: number;
  readonly expiresAt: number;
  readonly tags: Dependencies['tags'];
  readonly builtFrom: Dependencies['builtFrom'];
  readonly thrown: boolean;
  readonly notes: unknown;
  readonly freshMs: number;
  readonly lifeMs: number;
  readonly loadMs: number;
  readonly memory: boolean;
  readonly dropAt: number | undefined;

  /** `expiredAt` is when `expire` ended its freshness. An entry that had a time as a stale value keeps it. */
  constructor(
    /** Tells this fill from others of the same key; `''` if Redis never had it. */
    readonly fillId: string,
    readonly snapshot: Snapshot,
    metadata: EntryMetadata,
    readonly bornAt: number,
    expiredAt = Infinity,
  ) {
    const { freshMs, lifeMs } = metadata;
    this.freshUntil = Math.min(bornAt + freshMs, expiredAt);
    this.expiresAt = freshMs >= lifeMs ? this.freshUntil : bornAt + lifeMs;
    this.tags = metadata.tags;
    this.builtFrom = metadata.builtFrom;
    this.thrown = metadata.thrown;
    this.notes = metadata.notes;
    this.freshMs = freshMs;
    this.lifeMs = lifeMs;
    this.loadMs = Math.round(metadata.loadMs);
    this.memory = metadata.memory;
    this.dropAt = metadata.dropAt;
  }

  /** The same entry, fresh no later than `at`. */
  expired(at: number): Entry {
    return new Entry(this.fillId, this.snapshot, this, this.bornAt, Math.min(at, this.freshUntil));
  }

  /** The value for one caller. */
  take(frozen: boolean): unknown {
    if (this.thrown) throw this.snapshot.copy();
    return frozen ? this.snapshot.frozen() : this.snapshot.copy();
  }
}
