import { EVERYTHING, mergeProofs, NONE, type Dependencies, type Proof } from './dependencies.js';
import { foldedTag } from './tags.js';
import { untrackedTag, widenedTag } from './tracked-tags.js';

/** The most keys, and the most tags, that an entry can list as its dependencies. */
const MOST_PER_ENTRY = 10_000;
/** Each entry of a batch lists all that its loader read, so the product of the two is limited as well. */
const MOST_PER_LOAD = 250_000;
/** An entry lists what it was built from at every depth, so the cost of a chain grows with the square of its length. */
const MOST_DEPTH = 100;
/** The most places that an entry names where it was widened. */
const MOST_WIDENED = 10;

const UNPROVEN = Promise.resolve(undefined);

/** What a statement has read. */
export interface RowsRead {
  readonly tags: readonly string[];
  /** Tags that cover every row of its tables, for a load that has no room for the others. */
  readonly wideTags?: () => readonly string[];
  /** Where the tags cover more rows than it read, and why. */
  readonly widened?: readonly string[];
  /** Why it cannot be tracked, as a clause about the load. */
  readonly untracked?: string | undefined;
}

/**
 * Collects the keys, tags and code of the entries that one loader reads, and the tags that it adds. Past the limits,
 * the result depends on everything.
 */
export class DependencyCollector {
  /** Why one of the loader's statements could not be tracked. */
  private untracked: string | undefined;
  /** Where its tags cover more rows than it read, and why. */
  private readonly widened = new Set<string>();
  /** Whether the loader has called `addTags`. */
  private hasOwnTags = false;
  private readonly keys = new Set<string>();
  private readonly tags = new Set<string>();
  private readonly code = new Set<string>();
  private readonly seen = new WeakSet<Dependencies>();
  private readonly proofs: Promise<Proof | undefined>[] = [];
  private readonly limit: number;
  /** How many tags have capitals. Each comes with its lower-case spelling, and the two count as one. */
  private respelled = 0;
  private overflowed = false;
  private asOf: number | undefined;

  /** Kept until something is added, so that the entries of a batch share one list. */
  private listed: Dependencies | undefined;

  /** `entryCount` is how many entries the load makes, and `depth` how many loads are around it. */
  constructor(
    entryCount: number,
    private readonly depth = 0,
  ) {
    this.limit = Math.min(MOST_PER_ENTRY, MOST_PER_LOAD / entryCount);
  }

  /** Why the load could not be tracked, unless its loader has added tags of its own. */
  get unexcused(): string | undefined {
    return this.hasOwnTags ? undefined : this.untracked;
  }

  get dependencies(): Dependencies {
    const { asOf } = this;
    if (this.overflowed) return { tags: [], builtFrom: EVERYTHING, asOf };
    return (this.listed ??= {
      tags: [...this.tags, ...this.notes()],
      builtFrom: [...this.keys],
      code: this.code.size > 0 ? [...this.code] : undefined,
      asOf,
    });
  }

  /** Resolves to `undefined` if Redis cannot vouch for all the entries that were read. Tags alone need none. */
  get proof(): Promise<Proof | undefined> | undefined {
    if (this.overflowed) return UNPROVEN;
    return this.proofs.length > 0 ? Promise.all(this.proofs).then(mergeProofs) : undefined;
  }

  add(key: string, dependencies: Dependencies, prove: () => Promise<Proof | undefined>): void {
    this.listed = undefined;
    if (dependencies.asOf !== undefined) this.asOf = Math.min(this.asOf ?? Infinity, dependencies.asOf);
    // An entry that is read again adds nothing, and needs no second proof.
    if (this.overflowed || (this.keys.has(key) && this.seen.has(dependencies))) return;
    const { tags, builtFrom, code = NONE } = dependencies;
    this.seen.add(dependencies);
    this.keys.add(key);
    for (const digest of code) this.code.add(digest);
    if (builtFrom !== EVERYTHING) for (const source of builtFrom) this.keys.add(source);
    this.overflowed = builtFrom === EVERYTHING || this.keys.size > this.limit || this.depth >= MOST_DEPTH;
    this.include(tags);
    if (!this.overflowed) this.proofs.push(prove());
  }

  addTags(tags: readonly string[]): void {
    this.hasOwnTags ||= tags.length > 0;
    this.include(tags);
  }

  addRows({ tags, wideTags, widened = NONE, untracked }: RowsRead): void {
    this.untracked ??= untracked;
    for (const note of widened) if (this.widened.size < MOST_WIDENED) this.widened.add(note);
    // The rest of the room is for the wide tags, and for the entries that the loader may yet read.
    const isTooMany = wideTags && this.tags.size + tags.length > this.limit / 2;
    if (isTooMany) this.widened.add('any row, since it read too many to list');
    this.include(isTooMany ? wideTags() : tags);
  }

  /** They only explain, so they do not count towards the limit. */
  private notes(): string[] {
    const notes = this.untracked === undefined ? [] : [untrackedTag(this.untracked)];
    for (const note of this.widened) notes.push(widenedTag(note));
    return notes.filter((tag) => !this.tags.has(tag));
  }

  private include(tags: readonly string[]): void {
    this.listed = undefined;
    if (this.overflowed) return;
    for (const tag of tags) {
      if (!this.tags.has(tag) && foldedTag(tag) !== tag) this.respelled++;
      this.tags.add(tag);
    }
    this.overflowed = Math.max(this.tags.size - this.respelled, this.respelled) > this.limit;
  }
}
