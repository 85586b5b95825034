import { Queue, Slot } from './queue.js';

/** L1: a map bounded in entries and bytes, which evicts by S3-FIFO. It knows nothing of time. */
export class MemoryCache<V> {
  private readonly slots = new Map<string, Slot<V>>();
  private window = new Queue<V>();
  private main = new Queue<V>();
  private ghosts = new Queue<V>();

  /** `onRemove` hears of evicted and deleted values, not of replaced or cleared ones. */
  constructor(
    private readonly bounds: { readonly maxEntries: number; readonly maxBytes: number },
    private readonly onRemove: (key: string, value: V) => void,
  ) {}

  get size(): number {
    return this.window.size + this.main.size;
  }

  get bytes(): number {
    return this.window.bytes + this.main.bytes;
  }

  /** Reads a value, and counts that as a use. */
  get(key: string): V | undefined {
    const slot = this.slots.get(key);
    if (slot === undefined) return undefined;
    if (slot.hits < 3) slot.hits++;
    return slot.value;
  }

  /** Reads a value without counting a use. */
  peek(key: string): V | undefined {
    return this.slots.get(key)?.value;
  }

  /** Stores a value. Returns false, and removes any old value, if this one could never fit. */
  set(key: string, value: V, bytes: number): boolean {
    if (bytes > this.bounds.maxBytes || this.bounds.maxEntries < 1) {
      this.delete(key);
      return false;
    }
    let slot = this.slots.get(key);
    const queue = slot === undefined || slot.queue === this.window ? this.window : this.main;
    if (slot === undefined) this.slots.set(key, (slot = new Slot(key)));
    if (slot.queue === this.ghosts) slot.hits = 0;
    slot.queue?.remove(slot);
    while (this.size >= this.bounds.maxEntries || this.bytes + bytes > this.bounds.maxBytes) this.evict();
    slot.value = value;
    slot.bytes = bytes;
    queue.push(slot);
    return true;
  }

  delete(key: string): void {
    const slot = this.slots.get(key);
    if (slot === undefined) return;
    const resident = slot.queue !== this.ghosts;
    slot.queue!.remove(slot);
    this.slots.delete(key);
    if (resident) this.onRemove(key, slot.value!);
  }

  clear(): void {
    this.slots.clear();
    this.window = new Queue();
    this.main = new Queue();
    this.ghosts = new Queue();
  }

  *values(): Iterable<V> {
    for (const slot of this.slots.values()) if (slot.queue !== this.ghosts) yield slot.value!;
  }

  private evict(): void {
    const queue = this.window.size * 10 > this.size || this.main.size === 0 ? this.window : this.main;
    const slot = queue.oldest!;
    queue.remove(slot);
    if (slot.hits > 0) {
      slot.hits--;
      this.main.push(slot);
      return;
    }
    const value = slot.value!;
    slot.value = undefined;
    this.ghosts.push(slot);
    if (this.ghosts.size > this.size) this.delete(this.ghosts.oldest!.key);
    this.onRemove(slot.key, value);
  }
}
