import type { InputSource } from '../../inputs/inputs.js';
import { Held } from '../../values/hold.js';
import type { Policy } from '../policy/policy.js';
import type { Explain } from '../telemetry/explanation.js';
import type { BatchLoader, Loader } from './loader.js';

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
