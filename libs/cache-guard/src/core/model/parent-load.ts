import type { Reading } from '../../inputs/async-context.js';
import type { Breaker } from '../../protection/breaker.js';
import type { Dependencies, Proof } from './dependencies.js';

/** A running load, as the reads inside its loader see it. */
export interface ParentLoad extends Reading {
  readonly ended: boolean;
  readonly isStrict: boolean;
  /** Whether what it makes depends on the rows that it reads, where those are tracked. */
  readonly tracks: boolean;
  /** What it runs. That is one object for all loads of a singleton provider's `@Cacheable` method. */
  readonly loader: object;
  /** The longest that it, or a load that it was called from, may take. */
  readonly longestMs: number;
  /** The reads that its loader waits for now. */
  readonly children: Iterable<ChildRead>;
  /** Notes that it waits for `child` until the returned function is called. */
  waitFor(child: ChildRead): () => void;
  /** Whether it, or a load that it was called from, is loading this entry. */
  isLoading(id: string): boolean;
  /** Whether it, or a load that it was called from, is this breaker's probe. */
  isProbing(breaker: Breaker): boolean;
  /** Notes that its loader read an entry. `prove` is called at once, if a proof is of use. */
  dependOn(key: string, dependencies: Dependencies, prove: () => Promise<Proof | undefined>): void;
  /** Adds tags, in their stored form, to what it makes. */
  addTags(tags: readonly string[]): void;
  /** Notes what one of its statements has read. */
  addRows(rows: RowsRead): void;
  /** Notes that its loader was given a stale value or a fallback, so that its result must not be stored. */
  markStale(): void;
  /** Notes that its loader queried an open transaction. Unless it is the `owner` of that, nobody may share its result. */
  markUncommitted(owner: ParentLoad | undefined): void;
  /** Notes that its database has answered a statement, or that the driver met `error` instead. */
  heardFromDatabase(error?: unknown): void;
  /** Has `listener` called in its caller's context when its loader has ended, unless nobody waits for the result. */
  onLoaded(listener: LoadListener): void;
}

/**
 * Is given what a loader returned. With `'rerun'` it says that the caller cannot use that: the loader then runs again
 * as if there were no cache, and nobody else gets the result.
 */
export type LoadListener = (value: unknown) => 'rerun' | undefined;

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

/** A read that a loader waits for. */
export interface ChildRead {
  /** The load that it in turn waits for, once there is one. */
  readonly load: ParentLoad | undefined;
}
