import type { Classes } from './classes/classes.js';
import { MARK } from './encode/format.js';
import { remembering } from './clone/adapted-plan.js';
import { freeze } from './clone/freeze.js';
import { copyOf, isMatch, UNSHARED, type Part, type Plan } from './clone/plan.js';
import { Planner } from './clone/planner.js';
import type { Shapes } from './clone/shapes.js';
import { estimateBytes } from './size.js';

/** What a cache has learned about its values. */
export interface Knowledge {
  readonly classes: Classes;
  readonly shapes: Shapes;
}

const NONE = Symbol('none');
const NOTHING_SHARED: unknown[] = [];

/** A value at one moment. Everything that it gives out is made from its text, so L1 and Redis cannot differ. */
export class Snapshot {
  /** After {@link verify}: false if the text may be of another version of a class, or of a twin. */
  fitsClasses = true;
  /** After a failed {@link verify}: the id of a class in the text that is not known here. */
  unknownId: string | undefined;
  /** Read from the text only when a second copy is asked for, as many entries never are. */
  private plan: Part | typeof NONE = NONE;
  private hasReferences = false;
  private wasCopied = false;
  /** The copy that proved the text readable, kept for the first caller. */
  private spare: unknown = NONE;
  private shared: unknown = NONE;
  private weight = 0;

  constructor(
    private source: string | undefined,
    private readonly knowledge: Knowledge,
  ) {}

  /** Well-formed Unicode, safe to store as UTF-8. Take it before any copy: a plan replaces it, to save the memory. */
  get text(): string {
    if (this.source === undefined) throw new Error('The text of a snapshot was asked for after it had been copied.');
    return this.source;
  }

  /** An estimate of the most heap that it will hold. */
  get bytes(): number {
    return (this.weight ||= estimateBytes(this.text));
  }

  /** Whether the text gives a value here. The copy that shows it is not wasted. */
  verify(): boolean {
    try {
      const planner = this.text[0] === MARK ? this.readPlan() : undefined;
      if (planner?.isAmbiguous) return false;
      const copy = this.copy();
      if (!planner?.isContextual) this.spare = copy;
      // Most entries from Redis are copied once, and a plan that is kept outlives a young collection.
      this.plan = NONE;
      return true;
    } catch {
      return false;
    }
  }

  /** The caller's own copy. */
  copy(): unknown {
    if (this.spare !== NONE) {
      const { spare } = this;
      this.spare = NONE;
      return spare;
    }
    if (this.plan === NONE && !this.wasCopied && this.text[0] !== MARK) {
      this.wasCopied = true;
      return JSON.parse(this.text);
    }
    return copyOf(this.root(), this.slots());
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
      return isMatch(this.root(), value, this.slots());
    } catch {
      return false;
    }
  }

  private root(): Part {
    if (this.plan === NONE) {
      try {
        this.readPlan();
      } catch (error) {
        if (this.text[0] === MARK) throw error;
        this.plan = reparsing(this.text);
      }
      this.weight = this.bytes;
      this.source = undefined;
    }
    return this.plan as Part;
  }

  private slots(): unknown[] {
    return this.hasReferences ? [] : NOTHING_SHARED;
  }

  private readPlan(): Planner {
    const planner = new Planner(this.knowledge.classes, this.knowledge.shapes);
    try {
      this.plan = remembering(planner.read(this.text), this.text);
    } finally {
      this.unknownId = planner.unknownId;
    }
    this.hasReferences = planner.hasReferences;
    this.fitsClasses = planner.fitsClasses;
    return planner;
  }
}

/** For JSON from another writer that is too deep to plan. Looking for that sooner would tax every Redis hit. */
function reparsing(text: string): Plan {
  return { slot: UNSHARED, copy: () => JSON.parse(text), matches: () => false };
}
