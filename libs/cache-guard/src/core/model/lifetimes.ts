/** When an entry stops being fresh. `expiredAt` is when `expire` was called on it, or `Infinity`. */
export function freshUntilOf(bornAt: number, freshMs: number, expiredAt: number): number {
  return Math.min(bornAt + freshMs, expiredAt);
}

/** When it stops being served. An entry that has a time as a stale value keeps that after `expire`. */
export function expiresAtOf(bornAt: number, freshMs: number, lifeMs: number, freshUntil: number): number {
  return freshMs >= lifeMs ? freshUntil : bornAt + lifeMs;
}
