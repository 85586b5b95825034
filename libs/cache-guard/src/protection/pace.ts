/**
 * How long the loads ahead of a queue hold their slots, measured in rounds.
 *
 * A refusal rests on it, so it errs on the short side: one slow round may be a cold pool or a busy event loop.
 */
export class Pace {
  private lastMs = 0;
  private earlierMs = 0;
  private totalMs = 0;
  private count = 0;
  private roundBeganAt = 0;

  /** The shorter of the last two rounds' means; 0 before there are two. */
  get steadyMs(): number {
    return Math.min(this.lastMs, this.earlierMs);
  }

  /** Takes in a load that has ended `now`. A round lasts for at least `size` loads and `leastMs`. */
  add(heldMs: number, now: number, size: number, leastMs: number): void {
    this.totalMs += heldMs;
    if (++this.count < size || now - this.roundBeganAt < leastMs) return;
    this.roundBeganAt = now;
    this.earlierMs = this.lastMs;
    this.lastMs = this.totalMs / this.count;
    this.totalMs = this.count = 0;
  }

  reset(now: number): void {
    this.roundBeganAt = now;
    this.lastMs = this.earlierMs = this.totalMs = this.count = 0;
  }
}
