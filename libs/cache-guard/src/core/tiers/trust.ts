/** Until when this instance can be sure that it hears every invalidation, or would notice that it does not. */
export class Trust {
  /** On the cache's clock. The shared tier moves it; without one it never ends. */
  until = Infinity;
  /** Redis is known to be away, so there is nothing to wait for. `until` has then passed. */
  isAway = false;
  /** Set by every read, and reset by the shared tier, which stops asking Redis when nobody reads. */
  isUsed = false;

  holds(now: number): boolean {
    this.isUsed = true;
    return now < this.until;
  }
}
