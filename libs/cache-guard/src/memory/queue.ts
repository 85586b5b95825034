/** A key's place in one of L1's queues. */
export class Slot<V> {
  queue: Queue<V> | undefined = undefined;
  older: Slot<V> | undefined = undefined;
  newer: Slot<V> | undefined = undefined;
  /** Undefined in a ghost: a key that is remembered after its value was evicted. */
  value: V | undefined = undefined;
  bytes = 0;
  hits = 0;

  constructor(readonly key: string) {}
}

/** A first-in, first-out queue that knows its weight, and from which any slot can leave in constant time. */
export class Queue<V> {
  oldest: Slot<V> | undefined = undefined;
  size = 0;
  bytes = 0;
  private newest: Slot<V> | undefined = undefined;

  push(slot: Slot<V>): void {
    slot.queue = this;
    slot.older = this.newest;
    if (this.newest) this.newest.newer = slot;
    else this.oldest = slot;
    this.newest = slot;
    this.size++;
    this.bytes += slot.bytes;
  }

  remove(slot: Slot<V>): void {
    if (slot.older) slot.older.newer = slot.newer;
    else this.oldest = slot.newer;
    if (slot.newer) slot.newer.older = slot.older;
    else this.newest = slot.older;
    slot.queue = slot.older = slot.newer = undefined;
    this.size--;
    this.bytes -= slot.bytes;
  }
}
