import { inputsIn, sharedNotes, withInputs } from '../../inputs/inputs.js';
import type { Snapshot } from '../../values/snapshot.js';
import type { Group } from '../policy/group.js';
import type { UnstorableReason } from '../telemetry/stats.js';
import { INDEPENDENT, type Code, type Dependencies } from './dependencies.js';

/** Everything about an entry but its value and its age. */
export interface EntryMetadata extends Dependencies {
  /** The value is a 404 to throw. */
  readonly thrown: boolean;
  readonly notes: unknown;
  readonly freshMs: number;
  readonly lifeMs: number;
  /** How long its load took, which tells `refresh-ahead` how early to start. 0 if it was written, not loaded. */
  readonly loadMs: number;
  /** Whether L1 may hold it. */
  readonly memory: boolean;
}

/** A result that is ready to be shared and stored. */
export interface Draft extends EntryMetadata {
  readonly snapshot: Snapshot;
  /** The encoded value. The snapshot drops its own copy of this text after its first hits. */
  readonly text: string;
  /** Its life, plus the time that it may be served on errors afterwards; 0 if it must not be stored. */
  readonly keepMs: number;
  /** When its lifetimes began, on the cache's clock and in real time. It may be stored a while later. */
  readonly bornAt: number;
  readonly madeAt: number;
  /** It has no text, so Redis cannot keep it. */
  readonly localOnly: boolean;
  /** Redis is to keep its text compressed. */
  readonly compress: boolean;
  /** Why `keepMs` is 0. */
  readonly unstorable: UnstorableReason | undefined;
  /** When L1 must drop it, on the cache's clock, even as a stale value. */
  readonly dropAt?: number | undefined;
}

/** Whether a result says that there is no such thing. */
export function isMissing(value: unknown, thrown: boolean): boolean {
  return thrown || value === null || value === undefined;
}

/** The metadata that most entries have none of. */
type Traits = Pick<EntryMetadata, 'tags' | 'builtFrom' | 'code' | 'asOf' | 'thrown' | 'notes'>;

const NO_TRAITS: Traits = { ...INDEPENDENT, thrown: false, notes: undefined };
const traitsByCode = new WeakMap<Code, Traits>();

/** The entries of one method that have nothing but its code share their traits. */
function plainTraits(code: Code | undefined): Traits {
  if (code && !traitsByCode.has(code)) traitsByCode.set(code, { ...NO_TRAITS, code });
  return code ? traitsByCode.get(code)! : NO_TRAITS;
}

/** A value with its lifetimes on this instance's clock. L1 holds many, so it has few fields, and whole numbers in them. */
export class Entry implements Traits {
  readonly bornAt: number;
  readonly freshUntil: number;
  readonly expiresAt: number;
  readonly loadMs: number;
  /** How often it was served, for `hotKeys`. */
  hits = 0;
  /** L1's own: until when L1 may serve it, and the log's position when its tags were last found untouched. */
  heldUntil: number | undefined = undefined;
  checkedAt = 0;
  private readonly traits: Traits;

  /** `expiredAt` is when `expire` ended its freshness. An entry that had a time as a stale value keeps it. */
  constructor(
    /** Tells this fill from others of the same key; `''` if Redis never had it. */
    readonly fillId: string,
    readonly snapshot: Snapshot,
    metadata: Omit<EntryMetadata, 'memory'>,
    bornAt: number,
    expiredAt = Infinity,
  ) {
    const { freshMs, lifeMs, loadMs, tags, builtFrom, code, asOf, thrown, notes } = metadata;
    this.bornAt = Math.floor(bornAt);
    this.freshUntil = freshUntilOf(this.bornAt, freshMs, expiredAt);
    this.expiresAt = expiresAtOf(this.bornAt, freshMs, lifeMs, this.freshUntil);
    this.loadMs = Math.round(loadMs);
    const isPlain = tags.length === 0 && builtFrom.length === 0 && !thrown && notes === undefined;
    this.traits = isPlain ? plainTraits(code) : { tags, builtFrom, code, asOf, thrown, notes: sharedNotes(notes) };
  }

  static of(draft: Draft, fillId: string): Entry {
    return new Entry(fillId, draft.snapshot, draft, draft.bornAt);
  }

  get tags(): Traits['tags'] {
    return this.traits.tags;
  }

  get builtFrom(): Traits['builtFrom'] {
    return this.traits.builtFrom;
  }

  get code(): Code | undefined {
    return this.traits.code;
  }

  get asOf(): number {
    return this.traits.asOf ?? this.bornAt;
  }

  get thrown(): boolean {
    return this.traits.thrown;
  }

  get notes(): unknown {
    return this.traits.notes;
  }

  /** How long it is fresh, from its birth. */
  get freshMs(): number {
    return this.freshUntil - this.bornAt;
  }

  /**
   * Its notes, for a reader of this name. A value that was written has not been through the loader, and so through
   * no check of the caller that the loader makes. It then agrees with nobody, and each caller loads a variant.
   */
  notesFor({ contextInputs }: Group): unknown {
    const { notes } = this;
    if (!contextInputs || this.loadMs > 0) return notes;
    const isChecked = contextInputs.length > 0 && contextInputs.every((name) => inputsIn(notes)?.names.includes(name));
    return isChecked ? notes : withInputs(undefined, { names: contextInputs, fingerprint: undefined });
  }

  /** The same entry, fresh no later than `at`. */
  expired(at: number): Entry {
    const { fillId, snapshot, traits, bornAt, freshMs, loadMs } = this;
    const metadata = { ...traits, freshMs, lifeMs: this.expiresAt - bornAt, loadMs };
    const { hits, heldUntil, checkedAt } = this;
    return Object.assign(new Entry(fillId, snapshot, metadata, bornAt, at), { hits, heldUntil, checkedAt });
  }

  /** The value for one caller. */
  take(frozen: boolean): unknown {
    if (this.thrown) throw this.snapshot.copy();
    return frozen ? this.snapshot.frozen() : this.snapshot.copy();
  }
}

/** When an entry stops being fresh. `expiredAt` is when `expire` was called on it, or `Infinity`. */
export function freshUntilOf(bornAt: number, freshMs: number, expiredAt: number): number {
  return Math.min(bornAt + freshMs, expiredAt);
}

/** When it stops being served. An entry that has a time as a stale value keeps that after `expire`. */
export function expiresAtOf(bornAt: number, freshMs: number, lifeMs: number, freshUntil: number): number {
  return freshMs >= lifeMs ? freshUntil : bornAt + lifeMs;
}
