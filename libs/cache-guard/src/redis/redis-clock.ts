/**
 * This instance's estimate of Redis's time. Entries are dated on it, so that their age means the same everywhere and
 * no two app servers' clocks are ever compared.
 */
export class RedisClock {
  private offset: number | undefined;

  now(): number {
    return this.at(performance.now());
  }

  /** Redis's time at a moment of `performance.now()`. */
  at(moment: number): number {
    return moment + (this.offset ?? 0);
  }

  /** Takes in that Redis said `redisMs` at some moment between `sentAt` and `receivedAt`. */
  adjust(redisMs: number, sentAt: number, receivedAt: number): void {
    const least = redisMs - receivedAt;
    const most = redisMs - sentAt;
    // A slow round trip says little, so the estimate moves only as far as it must.
    this.offset = Math.min(most, Math.max(least, this.offset ?? (least + most) / 2));
  }
}
