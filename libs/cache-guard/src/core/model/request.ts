import { types } from 'node:util';
import type { InputSource } from '../../inputs/inputs.js';
import { CacheGuardError } from '../../support/errors.js';
import { Held } from '../../values/hold.js';
import type { Policy } from '../policy/policy.js';
import type { Explain } from '../telemetry/explanation.js';
import type { CacheKey } from './cache-key.js';
import type { Entry } from './entry.js';
import type { LoadContext, ParentLoad } from './parent-load.js';

/** Fetches one value from the source. */
export type Loader = (context: LoadContext, args: readonly unknown[]) => unknown;

/** Fetches the values of several ids from the source, as a Map. `rest` is what the call gave besides the ids. */
export type BatchLoader = (ids: unknown[], context: LoadContext, rest: readonly unknown[]) => unknown;

/** The arguments of a call through the service. */
export const NO_ARGS: readonly unknown[] = [];

/** The HTTP request behind a call, for entries that depend on parts of it. */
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
  /** Whether the caller has gone on with a stale value or a timeout, and so is free to reuse its arguments. */
  isAnswered = false;
  private held: Held | undefined = undefined;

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
  ) {}

  /** The arguments as they were when the call was made. */
  get args(): readonly unknown[] {
    return (this.held?.restore() as unknown[] | undefined) ?? this.given;
  }

  /** Remembers the arguments before the loader is put off. By then the caller may have changed them, but not the key. */
  holdArguments(): void {
    if (this.given.some((argument) => typeof argument === 'object')) this.held ??= Held.of(this.given);
  }

  /** Runs the loader. That of a batch is given each id once, and resolves to a Map from id to value. */
  load(context: LoadContext, wanted: readonly { readonly id: unknown }[]): Promise<unknown> {
    if (this.held) return this.loadWithSteadyArguments(context, wanted);
    // A query builder runs when it is awaited, which must be inside the load's async context too.
    return Promise.resolve(this.run(context, wanted, this.given));
  }

  /** A loader is given the caller's own objects. If the caller has gone on and changed them, the loader runs again. */
  private async loadWithSteadyArguments(context: LoadContext, wanted: readonly { id: unknown }[]): Promise<unknown> {
    // A loop that reuses one object for many calls has ended by then.
    await Promise.resolve();
    const { args } = this;
    const atStart = Held.of(args)!;
    const result = await this.run(context, wanted, args);
    return this.isAnswered && atStart.restore() !== args ? this.run(context, wanted, this.args) : result;
  }

  private run(context: LoadContext, wanted: readonly { id: unknown }[], args: readonly unknown[]): unknown {
    if (this.loader) return this.loader(context, args);
    const ids = [...new Set(wanted.map(({ id }) => id))];
    return Promise.resolve(this.batchLoader!(ids, context, args)).then((result) => {
      if (types.isMap(result)) return result;
      const message = `The batch loader of "${this.policy.name}" must return a Map from id to value.`;
      throw new CacheGuardError('INVALID_USAGE', message);
    });
  }
}

/** A call's request for one entry. A batch makes one for each id. */
export class ReadRequest {
  readonly policy: Policy;
  /** Whether it must see even an invalidation whose message has not reached this instance. */
  readonly isStrict: boolean;
  /** It shares no entry and no load: its own loader runs, and nothing is stored. */
  isAlone: boolean;
  /** It has not yet waited for a reload, or looked for a stale value in place of a load. */
  isFirstTry = true;
  /** How many loads that it joined have failed for another caller's sake. */
  retries = 0;
  /** How often it has been sent on to another variant of its key. */
  moves = 0;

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
    public askedAt: number,
    /** The clock's time when it began. */
    readonly startedAt: number,
  ) {
    this.policy = call.policy;
    this.isStrict = isStrict(call.policy, parent);
    this.isAlone = !cacheKey.cacheable;
  }

  /** What `tags`, `fallback` and `bloom` are given. */
  get args(): readonly unknown[] {
    return this.call.batchLoader ? [this.id, ...this.call.args] : this.call.args;
  }

  /** Whether its entry probably has tags. */
  get isTagged(): boolean {
    return this.policy.tags !== undefined || this.cacheKey.partition !== undefined;
  }

  /** Whether the entry answers it. A loader takes no stale value, since its own result would count as fresh. */
  takes(entry: Entry, now: number): boolean {
    return now < (this.policy.strategy === 'logical' && !this.parent ? entry.expiresAt : entry.freshUntil);
  }

  /** Whether the entry holds entities that its caller could save, with columns that have changed since. */
  mustLoad({ snapshot }: Entry): boolean {
    return this.call.mayWrite && snapshot.holdsEntities;
  }

  /** The same request, for another variant of its key. */
  moved(cacheKey: CacheKey, scope: string): ReadRequest {
    const request = new ReadRequest(cacheKey, scope, this.call, this.id, this.parent, this.askedAt, this.startedAt);
    request.retries = this.retries;
    request.moves = this.moves + 1;
    return request;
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
