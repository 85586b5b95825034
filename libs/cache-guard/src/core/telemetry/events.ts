import type { BreakerState } from '../../protection/breaker.js';
import type { RefusalCode } from '../../support/errors.js';

/** Something that the cache did or met. Hits are counted, never announced. `keys` has several only for a batch. */
export type CacheGuardEvent =
  | { type: 'load'; name: string; keys: readonly string[]; durationMs: number }
  | { type: 'failure'; name: string; keys: readonly string[]; durationMs: number; error: unknown }
  | { type: 'refusal'; name: string; keys: readonly string[]; code: RefusalCode }
  | {
      type: 'invalidation';
      origin: 'local' | 'remote';
      keys: readonly string[];
      expired: readonly string[];
      tags: readonly string[];
      /** The tags of tracked rows, if there are any. They are not among `tags`. */
      tracked?: readonly string[];
      all: boolean;
    }
  | { type: 'breaker'; name: string; state: BreakerState }
  | { type: 'connection'; state: 'up' | 'away' };

/** Wraps every call of a loader, in the async context of the read that set it off. Tracing hooks in here. */
export type LoadWrapper = <T>(
  load: {
    name: string;
    keyCount: number;
    background: boolean;
    signal: AbortSignal;
    isFailure(error: unknown): boolean;
  },
  run: () => Promise<T>,
) => Promise<T>;
