import type { InputRecorder } from '../../inputs/inputs.js';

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
