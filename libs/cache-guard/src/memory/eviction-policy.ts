import { Queue, type Slot } from './queue.js';

/** A use loses half its worth in this many uses of the cache for each entry in it. */
const HALF_LIFE = 6;
/** Uses in the window come in bursts, so they say less about the future. */
const WINDOW_USE = 0.5;
const LAPS_PER_USE = 2;
const MAX_LAPS = 3;
/** Near ties go to the incumbent: the keys of a loop all score about the same. */
const INCUMBENT_EDGE = 0.03;
/** The most slots that one eviction passes over, so that a million hot entries cannot stall it. */
const MAX_REPRIEVES = 128;

const MIN_RECENCY = 0.01;
const MAX_RECENCY = 0.95;
/** A ghost was a near miss if this much more of the cache, given to its queue, would have kept it. */
const NEAR_MISS_SHARE = 0.05;
/** How far a near miss moves `recency`, over the square root of the number of entries. */
const STEP = 0.125;
/** The part of a step that a far miss takes. */
const FAR_MISS_STEP = 0.01;

/**
 * Chooses what L1 evicts. As in W-TinyLFU, a new key waits in a window, and then takes a place in the main queue only
 * if it has been used more than the key it would push out, so a scan or a loop cannot flush the cache. Unlike it, a hit
 * only notes the time: queues are reordered and scores updated when a slot reaches the front. Scores are exact, and
 * outlive eviction in ghosts, so no key is ever hashed.
 */
export class EvictionPolicy<V> {
  private readonly window = new Queue<V>();
  private readonly main = new Queue<V>();
  private now = 0;
  private reprieves = 0;
  /**
   * Learned from the workload: near 0 the policy keeps what is used often, near 1 what was used last. It is both the
   * window's share of the entries and the worth of a newcomer's latest use.
   */
  private recency = MIN_RECENCY;

  get size(): number {
    return this.window.size + this.main.size;
  }

  get bytes(): number {
    return this.window.bytes + this.main.bytes;
  }

  use(slot: Slot<V>): void {
    slot.usedAt = ++this.now;
  }

  /** Takes in a new key, or a ghost that has a value again. */
  admit(slot: Slot<V>): void {
    this.window.push(slot);
    if (slot.evictedFrom !== undefined) this.learnFrom(slot);
    this.use(slot);
    this.rescore(slot, 1);
    slot.laps = 0;
    // While the cache fills or the window shrinks, its overflow moves on without a contest.
    for (let moved = 0; moved < 2 && this.window.size > this.recency * this.size + 1; moved++) {
      const overflow = this.window.oldest!;
      this.rescore(overflow, WINDOW_USE);
      this.main.push(overflow);
    }
  }

  /** Names the slot to evict, which the caller must then take out of its queue. There must be one. */
  chooseVictim(): Slot<V> {
    this.reprieves = MAX_REPRIEVES;
    const victim = this.contest();
    victim.evictedFrom = victim.queue;
    victim.evictionNumber = ++victim.queue!.evictions;
    return victim;
  }

  private contest(): Slot<V> {
    if (this.main.size === 0) return this.window.oldest!;
    while (this.window.size >= this.recency * this.size) {
      const newcomer = this.window.oldest!;
      const wasUsed = this.rescore(newcomer, WINDOW_USE);
      const incumbent = this.coldestInMain();
      if (this.outranks(newcomer, incumbent)) {
        this.main.push(newcomer);
        return incumbent;
      }
      if (!wasUsed || this.reprieves-- <= 0) return newcomer;
      this.window.push(newcomer);
    }
    return this.coldestInMain();
  }

  private coldestInMain(): Slot<V> {
    for (;;) {
      const slot = this.main.oldest!;
      if (this.rescore(slot, 1)) slot.laps = Math.min(slot.laps + LAPS_PER_USE, MAX_LAPS);
      if (slot.laps === 0 || this.reprieves-- <= 0) return slot;
      slot.laps--;
      this.main.push(slot);
    }
  }

  /** Every newcomer has just been used. Counted in full, that use would let each key of a loop push out the next. */
  private outranks(newcomer: Slot<V>, incumbent: Slot<V>): boolean {
    const score = newcomer.score - 1 + this.recency - INCUMBENT_EDGE;
    return score * this.fade(incumbent.scoredAt - newcomer.scoredAt) > incumbent.score;
  }

  /** Adds the slot's latest use to its score. False if it has not been used since it was last scored. */
  private rescore(slot: Slot<V>, worth: number): boolean {
    if (slot.usedAt === slot.scoredAt) return false;
    slot.score = slot.score === 0 ? worth : slot.score * this.fade(slot.usedAt - slot.scoredAt) + worth;
    slot.scoredAt = slot.usedAt;
    return true;
  }

  private fade(elapsed: number): number {
    return Math.exp((-Math.LN2 * elapsed) / (HALF_LIFE * this.size));
  }

  /**
   * A near miss says that the queue which evicted the ghost is too small. A far miss says that recency could not have
   * helped: without that pull, a loop that begins when the window is nearly everything would never be noticed.
   */
  private learnFrom(ghost: Slot<V>): void {
    const queue = ghost.evictedFrom!;
    const isNear = queue.evictions - ghost.evictionNumber < Math.min(NEAR_MISS_SHARE * this.size, this.window.size);
    const pull = !isNear ? -FAR_MISS_STEP : queue === this.window ? 1 : -1;
    const recency = this.recency + (pull * STEP) / Math.sqrt(this.size);
    this.recency = Math.min(Math.max(recency, MIN_RECENCY), MAX_RECENCY);
    ghost.evictedFrom = undefined;
  }
}
