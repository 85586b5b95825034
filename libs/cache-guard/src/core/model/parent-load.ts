import type { Reading } from '../../inputs/async-context.js';
import { InputRecorder } from '../../inputs/inputs.js';
import type { Breaker } from '../../protection/breaker.js';
import type { Policy } from '../policy/policy.js';
import { INDEPENDENT, type Dependencies, type Proof } from './dependencies.js';
import { DependencyCollector, type RowsRead } from './dependency-collector.js';

/** What a loader is given, and what the loader has said through it. */
export class LoadContext {
  /** Some JSON to keep with the entry, such as a route's status and headers. */
  notes: unknown = undefined;
  isPrivate = false;
  /** Set once the loader has used `recorder`, as most never do. */
  recorded: InputRecorder | undefined = undefined;
  private hasTakenSignal = false;
  // An AbortController costs more than the rest of a load's bookkeeping, and most loaders never look at the signal.
  private controller: AbortController | undefined = undefined;

  /** A `background` load is a refresh: the call that set it off may have ended. */
  constructor(readonly background: boolean) {}

  /** What the loader has read from its caller. A route adds the inputs from its request. */
  get recorder(): InputRecorder {
    return (this.recorded ??= new InputRecorder());
  }

  /** Aborts when the load's callers have timed out, or the app closes. */
  get signal(): AbortSignal {
    this.hasTakenSignal = true;
    return this.watchSignal();
  }

  /** Whether the loader may have cut its work short, so that what it returned could be incomplete. */
  get wasInterrupted(): boolean {
    return this.hasTakenSignal && this.controller!.signal.aborted;
  }

  /** The signal, for those who only observe the load. */
  watchSignal(): AbortSignal {
    return (this.controller ??= new AbortController()).signal;
  }

  annotate(notes: unknown): void {
    this.notes = notes;
  }

  /** Gives the result only to the caller whose loader ran; the others each load for themselves. */
  keepPrivate(): void {
    this.isPrivate = true;
  }

  abort(reason: Error): void {
    (this.controller ??= new AbortController()).abort(reason);
  }
}

/**
 * Is given what a loader returned. With `'rerun'` it says that the caller cannot use that: the loader then runs again
 * as if there were no cache, and nobody else gets the result.
 */
export type LoadListener = (value: unknown) => 'rerun' | undefined;

/** A read that a loader waits for. */
export interface ChildRead {
  /** The load that the read in turn waits for, once there is one. */
  readonly load: ParentLoad | undefined;
}

/**
 * Work whose result will be cached, as the reads and statements inside it see it: a load, or a `@CachePut` method.
 * It collects what the result is built from. What concerns only a load is passed on to the one around it.
 */
export abstract class ParentLoad implements Reading {
  ended = false;
  /** It was given a stale value or a fallback, so its result must not be stored. */
  isStale = false;
  /** How long its loader took; 0 for a value that was written. */
  loadMs = 0;
  /** Set once it has read another entry or a tracked row, or has added a tag. */
  collector: DependencyCollector | undefined = undefined;
  /** The reads that its loader waits for now. */
  children: Set<ChildRead> | undefined = undefined;
  /** How many loads are around it. */
  readonly depth: number;
  /** The outermost load around it when it began, or else itself. */
  readonly root: ParentLoad;
  /** Kept on the root only: the ids of all entries whose loads began inside it. */
  nestedIds: Set<string> | undefined = undefined;
  /** The longest that it, or a load that it was called from, may take. */
  readonly longestMs: number;
  abstract readonly isStrict: boolean;
  /** Whether its result depends on the rows that it reads, where those are tracked. */
  abstract readonly tracks: boolean;
  /** What it runs. That is one object for all loads of a singleton provider's `@Cacheable` method. */
  abstract readonly loader: object;

  constructor(
    protected readonly policy: Policy,
    private readonly parent: ParentLoad | undefined,
    readonly context: LoadContext,
    /** How many entries it makes. */
    readonly size: number,
  ) {
    this.depth = parent?.ended === false ? parent.depth + 1 : 0;
    this.root = parent?.ended === false ? parent.root : this;
    this.longestMs = Math.max(policy.timeoutMs, parent?.ended === false ? parent.longestMs : 0);
  }

  /** The load whose loader waits for this one. */
  get outer(): ParentLoad | undefined {
    return this.parent?.ended ? undefined : this.parent;
  }

  get recorder(): InputRecorder {
    return this.context.recorder;
  }

  get ignoresContext(): boolean {
    return !this.policy.partition;
  }

  /** What its result inherits from the entries and rows that it has read. */
  get inherited(): Dependencies {
    return this.collector?.dependencies ?? INDEPENDENT;
  }

  /** Notes that it has read an entry. `prove` is called at once, if a proof is of use. */
  dependOn(key: string, dependencies: Dependencies, prove: () => Promise<Proof | undefined>): void {
    this.collect()?.add(key, dependencies, prove);
  }

  /** Adds tags, in their stored form, to its result. */
  addTags(tags: readonly string[]): void {
    this.collect()?.addTags(tags);
  }

  /** Notes what one of its statements has read. */
  addRows(rows: RowsRead): void {
    this.collect()?.addRows(rows);
  }

  markStale(): void {
    this.isStale = true;
  }

  /** Notes that it waits for `child` until the returned function is called. */
  waitFor(child: ChildRead): (() => void) | undefined {
    return this.outer?.waitFor(child);
  }

  /** Whether it is loading this entry. */
  isLoading(_id: string): boolean {
    return false;
  }

  /** Whether it, or a load that it was called from, is this breaker's probe. */
  isProbing(breaker: Breaker): boolean {
    return this.outer?.isProbing(breaker) ?? false;
  }

  /** Notes that it queried an open transaction. Unless it is the `owner` of that, nobody may share its result. */
  markUncommitted(owner: ParentLoad | undefined): void {
    this.outer?.markUncommitted(owner);
  }

  /** Notes that its database has answered a statement, or that the driver met `error` instead. */
  heardFromDatabase(error?: unknown): void {
    this.outer?.heardFromDatabase(error);
  }

  /** Has `listener` called in its caller's context when its loader has ended, unless nobody waits for the result. */
  onLoaded(listener: LoadListener): void {
    this.outer?.onLoaded(listener);
  }

  private collect(): DependencyCollector | undefined {
    return this.ended ? undefined : (this.collector ??= new DependencyCollector(this.size, this.depth));
  }
}
