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
    this.fill(limit, instances, now);
    if (this.tokens < 1) return Math.ceil((1 - this.tokens) / (limit.perSecond / instances / 1000));
    this.tokens--;
    return 0;
  }

  /** Whether it would stay half full without so many tokens. A full one can always spare one. */
  canSpare(count: number, limit: RateLimit, instances: number, now: number): boolean {
    const size = this.fill(limit, instances, now);
    return this.tokens - count >= Math.min(size / 2, size - 1);
  }

  /** Returns its size. */
  private fill(limit: RateLimit, instances: number, now: number): number {
    const size = Math.max(1, burstOf(limit) / instances);
    this.tokens = Math.min(size, this.tokens + (now - this.filledAt) * (limit.perSecond / instances / 1000));
    this.filledAt = now;
    return size;
  }
}
