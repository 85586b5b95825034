import { Chain, GenerationMap, type Chained } from '../../support/collections.js';
import type { Change } from '../model/change.js';
import { EVERYTHING, type Dependencies } from '../model/dependencies.js';

/** Tags remembered in each of two generations. */
const TAGS_PER_GENERATION = 50_000;
/** Keys are remembered only for the open fences. Past this many, those fences count every key as invalidated. */
const MOST_KEYS = 1_000_000;
const FEWEST_KEYS_TO_PRUNE = 1000;

/** Begun before a read, a load or a write; tells afterwards whether an invalidation has overtaken it. */
export class Fence implements Chained<Fence> {
  previous: Fence | undefined;
  next: Fence | undefined;
  /** The log's position when it began. */
  readonly since: number;
  private ended = false;

  constructor(private readonly log: InvalidationLog) {
    this.since = log.position;
  }

  /** Whether there has been no invalidation at all since, so that it holds for any value. */
  get isUnchallenged(): boolean {
    return this.log.lastChangeAt <= this.since;
  }

  /** Whether nothing that this instance has made or heard since invalidates the value; its `key` aside, if not given. */
  holds(key: string | undefined, dependencies: Dependencies): boolean {
    return this.log.isUntouched(key, dependencies, this.since);
  }

  /** A new fence on the same log. */
  renew(): Fence {
    return this.log.begin();
  }

  /** Lets the log forget the keys that it kept for this fence. */
  end(): void {
    if (!this.ended) this.log.release(this);
    this.ended = true;
  }
}

/**
 * The invalidations that this instance has made or heard, in the order in which it learned of them. Positions are a
 * counter, so no clock is involved.
 */
export class InvalidationLog {
  /** The position now. */
  position = 0;
  /** The position of the last invalidation of any kind. */
  lastChangeAt = 0;
  /** The position of the last tag invalidation. An entry checked since then needs no new check. */
  lastTagAt = 0;
  /** Called before the tags up to a position are forgotten, so that whatever was last checked earlier can be now. */
  onForgetting: ((upTo: number) => void) | undefined;
  private allTouchedAt = 0;
  private readonly keys = new Map<string, number>();
  private pruneKeysAt = FEWEST_KEYS_TO_PRUNE;
  /** A tag that has been forgotten counts as invalidated as late as it can have been. */
  private readonly tags = new GenerationMap(TAGS_PER_GENERATION, (upTo) => this.onForgetting?.(upTo));
  private readonly fences = new Chain<Fence>();

  /** Whether any fence is open. */
  get hasFences(): boolean {
    return this.fences.size > 0;
  }

  /** A position later than everything that has begun so far. */
  advance(): number {
    return ++this.position;
  }

  /** A new fence, which must be ended. */
  begin(): Fence {
    const fence = new Fence(this);
    this.fences.push(fence);
    return fence;
  }

  release(fence: Fence): void {
    this.fences.remove(fence);
    if (this.fences.size === 0 && this.keys.size > 0) this.keys.clear();
  }

  touch({ kind, name }: Change): void {
    if (kind === 'clear') this.touchAll();
    else if (kind === 'tag') this.touchTag(name);
    else if (kind !== 'forget') this.touchKey(name);
  }

  touchKey(key: string): void {
    this.lastChangeAt = this.advance();
    if (this.fences.size === 0) return;
    this.keys.set(key, this.position);
    if (this.keys.size >= this.pruneKeysAt) this.pruneKeys();
  }

  touchTag(tag: string): void {
    this.tags.set(tag, this.position + 1);
    this.lastTagAt = this.lastChangeAt = this.advance();
  }

  /** Breaks every open fence: after a `clear`, or when invalidations may have gone unheard. */
  touchAll(): void {
    this.allTouchedAt = this.lastChangeAt = this.advance();
    this.keys.clear();
  }

  /** Whether one of the tags was invalidated after `since`. */
  touchesTags(tags: readonly string[], since: number): boolean {
    return this.lastTagAt > since && tags.some((tag) => this.tags.get(tag) > since);
  }

  /** `since` must be that of an open fence, since keys are remembered only for those. */
  isUntouched(key: string | undefined, { tags, builtFrom }: Dependencies, since: number): boolean {
    if (this.lastChangeAt <= since) return true;
    if (this.allTouchedAt > since || builtFrom === EVERYTHING) return false;
    const isTouched = (name: string): boolean => (this.keys.get(name) ?? 0) > since;
    return (key === undefined || !isTouched(key)) && !builtFrom.some(isTouched) && !this.touchesTags(tags, since);
  }

  private pruneKeys(): void {
    const oldest = this.fences.first!.since;
    for (const [key, position] of this.keys) if (position <= oldest) this.keys.delete(key);
    if (this.keys.size >= MOST_KEYS) this.touchAll();
    this.pruneKeysAt = Math.min(MOST_KEYS + FEWEST_KEYS_TO_PRUNE, Math.max(FEWEST_KEYS_TO_PRUNE, 2 * this.keys.size));
  }
}
