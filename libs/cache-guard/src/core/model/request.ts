import type { InputRecorder, InputSource } from '../../inputs/inputs.js';
import { Held } from '../../values/hold.js';
import type { Policy } from '../policy/policy.js';
import type { Explain } from '../telemetry/explanation.js';
import type { CacheKey } from './cache-key.js';
import type { Entry } from './entry.js';
import type { ParentLoad } from './parent-load.js';

/** What a loader is given. */
export interface LoadContext {
  /** Aborts when the load's callers have timed out, or the app closes. */
  readonly signal: AbortSignal;
  /** The load is a refresh: the call that set it off may have ended. */
  readonly background: boolean;
  /** What the loader has read from its caller. A route adds the inputs from its request. */
  readonly recorder: InputRecorder;
  /** Keeps some JSON with the entry, such as a route's status and headers. */
  annotate(notes: unknown): void;
  /** Gives the result only to the caller whose loader ran; the others each load for themselves. */
  keepPrivate(): void;
}

/** Fetches one value from the source. */
export type Loader = (context: LoadContext, args: readonly unknown[]) => unknown;

/** Fetches the values of several ids from the source, as a Map. `rest` is what the call gave besides the ids. */
export type BatchLoader = (ids: unknown[], context: LoadContext, rest: readonly unknown[]) => unknown;

/** The arguments of a call through the service. */
export const NO_ARGS: readonly unknown[] = [];

/** The request behind a call, for entries that depend on parts of it. */
export interface RequestSource extends InputSource {
  /** Whether an entry with these notes may answer any request at all. */
  accepts?(notes: unknown): boolean;
  /** Whether the loader of an entry with these notes can run once the request has been answered. */
  mayLoadLater?(notes: unknown): boolean;
}

/** What a route, or a method with a request, adds to its call. */
export interface CallOptions {
  readonly request?: RequestSource | undefined;
  /** Takes the place of the debug log. */
  readonly explain?: Explain | undefined;
  /** The call only reads, whatever its request is. */
  readonly isRead?: boolean;
}

/** One call to the cache, for one key or for a batch: its policy, its loader and its arguments. */
export class CacheCall {
  private held: Held | undefined;
  private answered = false;

  /** `get` has neither loader. */
  constructor(
    readonly policy: Policy,
    readonly loader: Loader | undefined,
    readonly batchLoader: BatchLoader | undefined,
    private readonly given: readonly unknown[],
    /** Whose entries it reads, and whose breaker and share of the slots its loads use. */
    readonly partition?: string,
    /** Set under the `explain` option. */
    readonly explain?: Explain,
    readonly request?: RequestSource,
    /** Its caller may save the entities that it gets, so they must come from the loader. */
    readonly mayWrite = false,
    /** It is a cached route's. */
    readonly isRead = false,
  ) {}

  /** The arguments as they were when the call was made. */
  get args(): readonly unknown[] {
    return (this.held?.restore() as unknown[] | undefined) ?? this.given;
  }

  /** Whether the caller could change its arguments. */
  get holdsObjects(): boolean {
    return this.held !== undefined;
  }

  /** Whether the caller has gone on with a stale value or a timeout, and so is free to reuse its arguments. */
  get isAnswered(): boolean {
    return this.answered;
  }

  /** Remembers the arguments before the loader is put off. By then the caller may have changed them, but not the key. */
  holdArguments(): void {
    if (this.given.some((argument) => typeof argument === 'object')) this.held ??= Held.of(this.given);
  }

  markAnswered(): void {
    this.answered = true;
  }
}

/** A request for one entry. A batch makes one for each id. */
export class ReadRequest {
  readonly policy: Policy;

  constructor(
    readonly cacheKey: CacheKey,
    /** What its variant is made from, besides the partition. */
    readonly scope: string,
    readonly call: CacheCall,
    /** Its id, in a batch. */
    readonly id: unknown,
    /** The load whose loader made it. */
    readonly parent: ParentLoad | undefined,
    /** The invalidation log's position when it began. It must not get a value that was invalidated before. */
    readonly askedAt: number,
    /** The clock's time when it began. */
    readonly startedAt: number,
    /** How many loads that it joined have failed for another caller's sake. */
    readonly retries = 0,
  ) {
    this.policy = call.policy;
  }

  /** What `tags`, `fallback` and `bloom` are given. */
  get args(): readonly unknown[] {
    return this.call.batchLoader ? [this.id, ...this.call.args] : this.call.args;
  }

  /** Whether it must see even an invalidation whose message has not reached this instance. */
  get isStrict(): boolean {
    return isStrict(this.policy, this.parent);
  }

  /** Whether its entry probably has tags. */
  get isTagged(): boolean {
    return this.policy.tags !== undefined || this.cacheKey.partition !== undefined;
  }

  /** Whether it takes a stale value while that is refreshed. A loader does not: its result would count as fresh. */
  get takesStale(): boolean {
    return this.policy.strategy === 'logical' && !this.parent;
  }

  /** Whether the entry holds entities that its caller could save, with columns that have changed since. */
  mustLoad({ snapshot }: Entry): boolean {
    return this.call.mayWrite && snapshot.holdsEntities;
  }

  /** The same request, to be made again. */
  retried(): ReadRequest {
    const { cacheKey, scope, call, id, parent, askedAt, startedAt, retries } = this;
    return new ReadRequest(cacheKey, scope, call, id, parent, askedAt, startedAt, retries + 1);
  }

  /** The same request, for another variant of its key. */
  moved(cacheKey: CacheKey, scope: string): ReadRequest {
    const { call, id, parent, askedAt, startedAt, retries } = this;
    return new ReadRequest(cacheKey, scope, call, id, parent, askedAt, startedAt, retries);
  }

  /** The same request for a refresh that starts at `now`, which no load waits for. */
  forRefresh(now: number): ReadRequest {
    return new ReadRequest(this.cacheKey, this.scope, this.call, this.id, undefined, this.askedAt, now);
  }
}

/** `memory: false` makes a read strict, and with it the reads that its loader makes. */
export function isStrict(policy: Policy, parent: ParentLoad | undefined): boolean {
  return !policy.memory || parent?.isStrict === true;
}
