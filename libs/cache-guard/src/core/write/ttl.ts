import { toMs } from '../../support/clock.js';
import { isMissing } from '../model/entry.js';
import { DEFAULT_JITTER, lifetimeMs, type Policy } from '../policy/policy.js';

const NOT_FOUND_TTL_MS = 60_000;

/** The life of a result before jitter. It throws if a `ttl` function fails. */
export function baseLifeMs({ ttl, notFoundTtlMs }: Policy, value: unknown, thrown: boolean): number {
  if (!isMissing(value, thrown)) return ttlOf(ttl, value);
  if (notFoundTtlMs !== undefined) return notFoundTtlMs;
  try {
    return Math.min(NOT_FOUND_TTL_MS, ttlOf(ttl, thrown ? undefined : value));
  } catch {
    // A function written for real results need not cope with their absence.
    return NOT_FOUND_TTL_MS;
  }
}

function ttlOf(ttl: Policy['ttl'], value: unknown): number {
  const given = typeof ttl === 'number' ? ttl : ttl(value);
  // A time left, such as a token's, may have run out.
  const ms = typeof given === 'number' ? Math.max(0, given) : lifetimeMs(given);
  if (Number.isNaN(ms)) throw new TypeError("it must return a duration or 'never'");
  return ms;
}

/** A lifetime with its jitter. `share` is a random number from 0 up to 1. */
export function jittered(ms: number, { jitter, ttl }: Policy, share: number, missing: boolean): number {
  if (ms === 0 || ms === Infinity) return ms;
  if (typeof jitter === 'number') return shortened(ms, share * jitter * ms);
  // A lifetime that was worked out from the result is a limit, even where the jitter says to add.
  if (typeof ttl === 'function') return shortened(ms, share * Math.min(toMs(jitter), ms * DEFAULT_JITTER));
  // A duration chosen to spread long lifetimes must not multiply the short one of a missing row.
  return Math.ceil(ms + share * (missing ? Math.min(toMs(jitter), ms) : toMs(jitter)));
}

function shortened(ms: number, byMs: number): number {
  return Math.max(1, Math.floor(ms - byMs));
}
