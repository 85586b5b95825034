import { Chain, type Chained } from '../../support/chain.js';

/** Tags remembered in each of two generations. */
const TAGS_PER_GENERATION = 50_000;

/** Tells one read, load or write whether its key was invalidated while it was under way. */
export class Watch implements Chained<Watch> {
  previous: Watch | undefined;
  next: Watch | undefined;
  keyTouched = false;
  /** Called when the key or the whole cache is invalidated, and when a lease on one variant of the key has ended. */
  onNews: ((variant?: string) => void) | undefined;

  constructor(
    readonly key: string,
    /** The journal's position from which invalidations count. */
    public since: number,
  ) {}
}

/** Tells a batch of lookups which keys were invalidated while it was under way. Cheaper than a watch for each. */
export interface BatchWatch {
  readonly since: number;
  readonly touchedKeys: Set<string>;
}

/**
 * What this instance knows of invalidations, its own and others', in the order in which it learned of them.
 * Positions are a counter, so no clock is involved.
 */
export class InvalidationLog {
  /** The position now. */
  position = 0;
  /** The position of the last tag invalidation. An entry checked since then needs no new check. */
  lastTagAt = 0;
  private clearedAt = 0;
  private gapAt = 0;
  private tags = new Map<string, number>();
  private olderTags = new Map<string, number>();
  private olderTagsUpTo = 0;
  /** Tags invalidated up to here are forgotten, so whatever was last checked before counts as invalidated. */
  private forgottenUpTo = 0;
  private readonly watches = new Map<string, Chain<Watch>>();
  private readonly batchWatches = new Set<BatchWatch>();

  /** A position later than everything that has begun so far. */
  advance(): number {
    return ++this.position;
  }

  watch(key: string): Watch {
    const watch = new Watch(key, this.position);
    let chain = this.watches.get(key);
    if (!chain) this.watches.set(key, (chain = new Chain()));
    chain.push(watch);
    return watch;
  }

  unwatch(watch: Watch): void {
    const chain = this.watches.get(watch.key)!;
    if (chain.size === 1) this.watches.delete(watch.key);
    else chain.remove(watch);
  }

  watchBatch(): BatchWatch {
    const watch = { since: this.position, touchedKeys: new Set<string>() };
    this.batchWatches.add(watch);
    return watch;
  }

  unwatchBatch(watch: BatchWatch): void {
    this.batchWatches.delete(watch);
  }

  /** Lets the watch count from now. */
  restart(watch: Watch): void {
    watch.since = this.position;
    watch.keyTouched = false;
  }

  touchKey(key: string, except?: Watch): void {
    this.advance();
    for (const { touchedKeys } of this.batchWatches) touchedKeys.add(key);
    this.watches.get(key)?.forEach((watch) => {
      if (watch === except) return;
      watch.keyTouched = true;
      watch.onNews?.();
    });
  }

  touchTag(tag: string): void {
    if (this.tags.size >= TAGS_PER_GENERATION) {
      this.forgottenUpTo = this.olderTagsUpTo;
      this.olderTagsUpTo = this.lastTagAt;
      this.olderTags = this.tags;
      this.tags = new Map();
    }
    this.tags.set(tag, (this.lastTagAt = this.advance()));
  }

  touchAll(): void {
    this.clearedAt = this.advance();
    this.notifyAll();
  }

  /** Notes that invalidations may have gone unheard. */
  noteGap(): void {
    this.gapAt = this.advance();
    this.notifyAll();
  }

  notify(key: string, variant?: string): void {
    this.watches.get(key)?.forEach((watch) => watch.onNews?.(variant));
  }

  notifyAll(): void {
    for (const key of this.watches.keys()) this.notify(key);
  }

  /** Whether a `clear`, or an invalidation of one of the tags, came after `position`. */
  voids(tags: readonly string[], position: number): boolean {
    if (this.clearedAt > position) return true;
    if (this.lastTagAt <= position || tags.length === 0) return false;
    if (this.forgottenUpTo > position) return true;
    return tags.some((tag) => (this.tags.get(tag) ?? this.olderTags.get(tag) ?? 0) > position);
  }

  /** Whether a value with these tags, read when the watch began, is certain to be unaffected by all heard since. */
  isCurrent(watch: Pick<Watch, 'since' | 'keyTouched'>, tags: readonly string[]): boolean {
    return !watch.keyTouched && this.gapAt <= watch.since && !this.voids(tags, watch.since);
  }
}
