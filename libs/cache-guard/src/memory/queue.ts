/** What L1 knows of one key. Times are counted in uses of the cache, not on a clock. */
export class Slot<V> {
  key = '';
  /** Undefined in a ghost: a key whose score is remembered after its value has gone. */
  value: V | undefined = undefined;
  bytes = 0;

  queue: Queue<V> | undefined = undefined;
  older: Slot<V> | undefined = undefined;
  newer: Slot<V> | undefined = undefined;

  usedAt = 0;
  /** The key's uses up to `scoredAt`, each worth less the older it was by then. */
  score = 0;
  scoredAt = 0;
  /** How many more times it may go round the main queue unused. */
  laps = 0;

  /** For a ghost: the queue that evicted it, and how many evictions that queue had made by then. */
  evictedFrom: Queue<V> | undefined = undefined;
  evictionNumber = 0;
}

/** A first-in, first-out queue that knows its weight, and that any slot can leave in constant time. */
export class Queue<V> {
  oldest: Slot<V> | undefined = undefined;
  size = 0;
  bytes = 0;
  evictions = 0;
  private newest: Slot<V> | undefined = undefined;

  /** Puts the slot at the back, taking it out of the queue that it was in. */
  push(slot: Slot<V>): void {
    slot.queue?.remove(slot);
    slot.queue = this;
    slot.older = this.newest;
    if (this.newest === undefined) this.oldest = slot;
    else this.newest.newer = slot;
    this.newest = slot;
    this.size++;
    this.bytes += slot.bytes;
  }

  remove(slot: Slot<V>): void {
    if (slot.older === undefined) this.oldest = slot.newer;
    else slot.older.newer = slot.newer;
    if (slot.newer === undefined) this.newest = slot.older;
    else slot.newer.older = slot.older;
    slot.queue = slot.older = slot.newer = undefined;
    this.size--;
    this.bytes -= slot.bytes;
  }
}
