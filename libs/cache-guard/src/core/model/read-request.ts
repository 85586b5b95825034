import type { CacheKey } from './cache-key.js';
import type { Parent } from '../load/load-scope.js';
import type { Policy } from '../policy/policy.js';

/** What a loader is given. */
export interface LoadContext {
  /** Aborts when the load's callers have timed out, or the app closes. */
  readonly signal: AbortSignal;
  /** The load is a refresh: the call that set it off may have ended. */
  readonly background: boolean;
  /** Keeps some JSON with the entry, such as a route's status and headers. */
  annotate(notes: unknown): void;
  /** Gives the result only to the caller whose loader ran; the others each load for themselves. */
  keepPrivate(): void;
}

/** Fetches one value from the source. */
export type Loader = (context: LoadContext, args: readonly unknown[]) => unknown;

/** Fetches the values of several ids from the source. */
export type BatchLoader = (ids: unknown[], context: LoadContext) => unknown;

/** One caller's wish for one entry. */
export interface Read<Source> {
  readonly address: CacheKey;
  readonly policy: Policy;
  /** Where its value comes from on a miss. */
  readonly source: Source;
  /** What `tags`, `fallback` and `bloom` are given. */
  readonly args: readonly unknown[];
  /** The load whose loader made this read. */
  readonly parent: Parent | undefined;
  /** The journal's position when it began. It must not get a value that was invalidated before. */
  readonly askedAt: number;
  /** The clock's time when it began. */
  readonly startedAt: number;
  /** It waits for Redis's first answer, and has not been counted yet. */
  isLookingUp: boolean;
  /** How many calls it stands for in the statistics. */
  callers: number;
}
