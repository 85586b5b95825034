import { isObject } from '../support/objects.js';
import type { Classes } from './classes/classes.js';
import { freeze } from './clone/freeze.js';
import { Planner, type Root } from './clone/planner.js';
import type { Shapes } from './clone/shapes.js';
import { LEAVES, MARK } from './format.js';

const NONE = Symbol('none');
const NOT_YET_COPIED = Symbol('not yet copied');
const NOTHING_SHARED: unknown[] = [];

// Fitted to the heap that plans of many shapes held on Node 20.
const FIXED_BYTES = 100;
/** A plan and the list of its parts. An object may also need a list of keys that no other shares. */
const BYTES_PER_ARRAY = 85;
const BYTES_PER_OBJECT = 185;
/** A place in that list, and the header of a string or the box of a fraction. */
const BYTES_PER_PART = 24;
/** A Buffer, a URL and the like are kept as objects, beside their plans. */
const BYTES_PER_LEAF = 100;
const LEAF_TAG = new RegExp(`${MARK}(?:${[...LEAVES.keys()].join('|')})"`, 'g');
/** A guess, on the high side for a driver's error: an HTTP client's also holds its request and response. */
const HELD_BYTES = 16_384;

const WIDE_CHARACTER = /[^\0-\xff]/;
const WINDOW = 64;
const FEWEST_WINDOWS = 16;
/** A long text has a window for each so many characters. */
const STRIDE = 1024;
const GOLDEN_RATIO = 0.618034;

/** What a cache has learned about its values. */
export interface Knowledge {
  readonly classes: Classes;
  readonly shapes: Shapes;
}

/** Whether a text gives a value here. A `misfit` does, but its stamps or fields are those of another version of a class. */
type Verdict = 'readable' | 'misfit' | 'unreadable';

/** A value at one moment. Everything that it gives out is made from its text, so L1 and Redis cannot differ. */
export class Snapshot {
  /** The copy that proved the text readable, kept for the first caller. */
  private spare: unknown = NOT_YET_COPIED;
  /** The frozen value that all callers share. */
  private shared: unknown = NONE;
  private weight = 0;

  constructor(
    /** The text, until a second copy is asked for, and then its plan. Many entries are never copied twice. */
    private content: string | Root,
    private readonly knowledge: Knowledge,
    /** Undefined while it is only known that the value holds no instance of an entity class. */
    private hasEntities?: boolean,
  ) {}

  /** Whether the value holds, at any depth, an ORM's entity, which its reader could save. */
  get holdsEntities(): boolean {
    const { plainEntities } = this.knowledge.classes;
    // Only code that may write asks, so no other hit pays for the search.
    if (!plainEntities.isEmpty) this.hasEntities ??= plainEntities.areIn(this.peek());
    return this.hasEntities === true;
  }

  /** Well-formed Unicode, safe to store as UTF-8. Take it before any copy: a plan replaces it, to save the memory. */
  get text(): string {
    if (typeof this.content === 'string') return this.content;
    throw new Error('The text of a snapshot was asked for after it had been copied.');
  }

  /** An estimate of the most heap that it will hold. */
  get bytes(): number {
    return (this.weight ||= estimateBytes(this.text));
  }

  /** Reads the text, and keeps the copy for the first caller. `onUnknown` is told the id of a class that is not known. */
  verify(onUnknown?: (id: string) => void): Verdict {
    const { text } = this;
    const planner = text[0] === MARK ? this.planner() : undefined;
    try {
      // Most entries from Redis are copied once, so the plan is not kept: it would outlive a young collection.
      const plan = planner?.read(text);
      if (planner?.isAmbiguous) return 'unreadable';
      if (planner?.metEntity) this.hasEntities = true;
      this.spare = plan ? plan.copy(NOTHING_SHARED) : JSON.parse(text);
      return planner?.fitsClasses === false ? 'misfit' : 'readable';
    } catch {
      if (planner?.unknownId !== undefined) onUnknown?.(planner.unknownId);
      return 'unreadable';
    }
  }

  /** The caller's own copy. */
  copy(): unknown {
    const { spare, content } = this;
    if (spare !== NONE) {
      this.spare = NONE;
      if (spare !== NOT_YET_COPIED) return spare;
      if (typeof content === 'string' && content[0] !== MARK) return JSON.parse(content);
    }
    return this.plan().copy(NOTHING_SHARED);
  }

  /** One deeply frozen value for all callers; or one each, if it holds something that cannot be frozen. */
  frozen(): unknown {
    if (this.shared !== NONE) return this.shared;
    const value = this.copy();
    if (freeze(value, this.knowledge.classes)) this.shared = value;
    return value;
  }

  /**
   * Whether a value is still what `copy` gave, in key order, classes and contents. False when in doubt.
   * It overlooks added properties that no serialiser sees: hidden ones, and names on a list, Date, Map or Set.
   */
  matches(value: unknown): boolean {
    if (Object.is(value, this.shared)) return true;
    try {
      return this.plan().matches(value, NOTHING_SHARED);
    } catch {
      return false;
    }
  }

  /** A copy that leaves the text in place, which may still have to be stored. */
  private peek(): unknown {
    const { content } = this;
    if (typeof content !== 'string') return content.copy(NOTHING_SHARED);
    return content[0] === MARK ? this.planner().read(content).copy(NOTHING_SHARED) : JSON.parse(content);
  }

  private plan(): Root {
    const { content } = this;
    if (typeof content !== 'string') return content;
    this.weight = this.bytes;
    try {
      return (this.content = this.planner().read(content));
    } catch (error) {
      if (content[0] === MARK) throw error;
      // JSON from another writer may be too deep to plan. Looking for that sooner would tax every Redis hit.
      return (this.content = { copy: () => JSON.parse(content), matches: () => false });
    }
  }

  private planner(): Planner {
    return new Planner(this.knowledge.classes, this.knowledge.shapes);
  }
}

/**
 * A not-found error that cannot be encoded, such as TypeORM's, which holds its entity's class. It has no text, so only
 * L1 can keep it. Each caller gets an error of the same class with the same fields.
 */
export class HeldError extends Snapshot {
  private readonly prototype: object | null;
  private readonly fields: PropertyDescriptorMap;

  private constructor(error: Record<string, unknown>, knowledge: Knowledge) {
    super('', knowledge);
    this.prototype = Object.getPrototypeOf(error);
    this.fields = { ...Object.getOwnPropertyDescriptors(error), stack: { value: error.stack, writable: true } };
  }

  /** `undefined` where its fields are not all of its state. */
  static of(error: unknown, knowledge: Knowledge): HeldError | undefined {
    const isCopyable = isObject(error) && !knowledge.classes.of(error).problem;
    return isCopyable ? new HeldError(error, knowledge) : undefined;
  }

  override get bytes(): number {
    return HELD_BYTES;
  }

  override copy(): unknown {
    return Object.defineProperties(Object.setPrototypeOf(new Error(), this.prototype), this.fields);
  }
}

/** Estimates the heap that a snapshot of this text holds: the text at first, and then the plan, which is larger. */
function estimateBytes(text: string): number {
  const { length } = text;
  const hasTags = text[0] === MARK;
  const bytes = FIXED_BYTES + length * (WIDE_CHARACTER.test(text) ? 2 : 1);
  if (length <= WINDOW * FEWEST_WINDOWS) return bytes + structureBytes(text, hasTags);

  // Reading all of a long text would cost a good part of parsing it, so windows are sampled from end to end.
  const windows = Math.max(FEWEST_WINDOWS, Math.ceil(length / STRIDE));
  const step = length / windows;
  let sampled = 0;
  for (let window = 0; window < windows; window++) {
    // Uneven, or the windows could all fall on the same field of a list's rows.
    const from = Math.floor(window * step + ((window * GOLDEN_RATIO) % 1) * (step - WINDOW));
    sampled += structureBytes(text.slice(from, from + WINDOW), hasTags);
  }
  return bytes + Math.ceil((sampled * step) / WINDOW);
}

function structureBytes(text: string, hasTags: boolean): number {
  const [objects, arrays] = [count(text, '{'), count(text, '[')];
  const parts = objects + arrays + count(text, ',');
  const leaves = hasTags ? (text.match(LEAF_TAG)?.length ?? 0) : 0;
  return objects * BYTES_PER_OBJECT + arrays * BYTES_PER_ARRAY + parts * BYTES_PER_PART + leaves * BYTES_PER_LEAF;
}

/** JSON's own punctuation is never followed by a space, and that of prose mostly is. */
function count(text: string, mark: string): number {
  let found = 0;
  for (let at = text.indexOf(mark); at !== -1; at = text.indexOf(mark, at + 1)) if (text[at + 1] !== ' ') found++;
  return found;
}
