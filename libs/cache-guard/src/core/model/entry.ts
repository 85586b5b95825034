import type { Snapshot } from '../../values/snapshot.js';
import type { Counters } from '../telemetry/stats.js';

/** Everything about an entry but its value and its age. */
export interface EntryMetadata {
  /** The value is a 404 to throw. */
  readonly thrown: boolean;
  readonly notes: unknown;
  readonly tags: readonly string[];
  readonly freshMs: number;
  readonly lifeMs: number;
  /** How long its load took, which tells `refresh-ahead` how early to start. */
  readonly loadMs: number;
  /** Whether L1 may hold it. */
  readonly memory: boolean;
}

/** A result that is ready to be shared and stored. */
export interface Content extends EntryMetadata {
  readonly snapshot: Snapshot;
  /** Its life and the time that it may stand in afterwards; 0 if it must not be stored. */
  readonly keepMs: number;
}

/** Whether a result says that there is no such thing. */
export function isMissing(value: unknown, thrown: boolean): boolean {
  return thrown || value === null || value === undefined;
}

/** A value with its lifetimes on this instance's clock. */
export class Entry<T extends EntryMetadata = EntryMetadata> {
  /** Until when it is both fresh and allowed in L1. */
  hitUntil = 0;
  /** The journal's position when its tags were last found untouched. */
  checkedAt = 0;
  hits = 0;
  /** Where its hits are counted. Set by the first L1 hit, which has a full policy and may plan a refresh. */
  counters: Counters | undefined;
  freshUntil: number;
  expiresAt: number;
  leavesMemoryAt = Infinity;
  private frozenPromise: Promise<unknown> | undefined;

  constructor(
    readonly key: string,
    /** Tells this fill from others of the same address; `''` if Redis never had it. */
    readonly fillId: string,
    readonly snapshot: Snapshot,
    readonly terms: T,
    readonly bornAt: number,
  ) {
    this.freshUntil = bornAt + terms.freshMs;
    this.expiresAt = bornAt + terms.lifeMs;
  }

  /** Ends its freshness. An entry that had a time as an old value keeps it. */
  expire(at: number): void {
    if (this.freshUntil >= this.expiresAt) this.expiresAt = Math.min(this.expiresAt, at);
    this.freshUntil = Math.min(this.freshUntil, at);
    this.hitUntil = 0;
  }

  /** The value for one caller. */
  take(frozen: boolean): unknown {
    if (this.terms.thrown) throw this.snapshot.copy();
    return frozen ? this.snapshot.frozen() : this.snapshot.copy();
  }

  /** {@link take} as a promise. Callers who share the value share the promise too. */
  deliver(frozen: boolean): Promise<unknown> {
    if (!frozen) return Promise.resolve(this.take(false));
    if (this.frozenPromise) return this.frozenPromise;
    const promise = Promise.resolve(this.take(true));
    if (this.snapshot.isShared) this.frozenPromise = promise;
    return promise;
  }
}
