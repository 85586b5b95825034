/** A token bucket on loads. */
export interface RateLimit {
  perSecond: number;
  /** How many loads may start at once after a quiet time. By default one second's worth. */
  burst?: number;
}

/** The size of the bucket. */
export function burstOf(limit: RateLimit): number {
  return limit.burst ?? Math.max(1, limit.perSecond);
}

/** This instance's share of a rate limit, for when there is no Redis to hold the common bucket. */
export class TokenBucket {
  private tokens = Infinity;
  private filledAt = 0;

  /** Takes a token and returns 0, or returns how many milliseconds until there is one. */
  take(limit: RateLimit, instances: number, now: number): number {
    const perMs = limit.perSecond / instances / 1000;
    const size = Math.max(1, burstOf(limit) / instances);
    this.tokens = Math.min(size, this.tokens + (now - this.filledAt) * perMs);
    this.filledAt = now;
    if (this.tokens < 1) return Math.ceil((1 - this.tokens) / perMs);
    this.tokens--;
    return 0;
  }
}
