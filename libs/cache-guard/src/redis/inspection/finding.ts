import { expiresAtOf, freshUntilOf } from '../../core/model/entry.js';
import type { DecodedEntry } from '../entries/entry-format.js';
import type { Place } from './headers.js';

/**
 * What a read would make of an entry. It serves the first two. `deleted` is a variant whose key was written or deleted,
 * `invalidated` goes by a tag or by a key that it was built from, and `unchecked` needs a shard that gave no answer.
 */
export type State = 'fresh' | 'stale' | 'expired' | 'deleted' | 'invalidated' | 'cleared' | 'unreadable' | 'unchecked';

/** One entry in Redis, valid or not. */
export interface Finding extends Place {
  readonly state: State;
  readonly entryId: string;
  readonly bytes: number;
  /** Its header: it has no value. `undefined` if it could not be read. */
  readonly entry: DecodedEntry | undefined;
}

/** Whether a read would be answered with it. */
export function isLive({ state }: Finding): boolean {
  return state === 'fresh' || state === 'stale';
}

/** How much longer an entry is fresh, and how much longer it is served. Each is negative once it has passed. */
export function timesLeft(entry: DecodedEntry): { freshForMs: number; expiresInMs: number } {
  const { ageMs, freshMs, lifeMs, expiredMsAgo = -Infinity } = entry;
  const freshForMs = freshUntilOf(-ageMs, freshMs, -expiredMsAgo);
  return { freshForMs, expiresInMs: expiresAtOf(-ageMs, freshMs, lifeMs, freshForMs) };
}

/** The state of an entry that nothing has invalidated. */
export function stateByAge(entry: DecodedEntry): State {
  const { freshForMs, expiresInMs } = timesLeft(entry);
  return freshForMs > 0 ? 'fresh' : expiresInMs > 0 ? 'stale' : 'expired';
}
