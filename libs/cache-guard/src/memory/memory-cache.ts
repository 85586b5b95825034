import { EvictionPolicy } from './eviction-policy.js';
import { Queue, Slot } from './queue.js';

const GHOSTS_PER_ENTRY = 2;
/** About what a slot and its place in the map take, besides the key. */
const GHOST_BYTES = 200;
/** Ghosts live in the bytes that values leave free, or else in this share of `maxBytes` on top of it. */
const GHOST_SHARE = 1 / 8;
/** A Map whose keys keep changing throws beyond 2^23 of them. */
export const MAX_SLOTS = 8_000_000;

/** L1: a map bounded in entries and bytes, which keeps what is most likely to be read again. It knows no time. */
export class MemoryCache<V> {
  private readonly slots = new Map<string, Slot<V>>();
  private policy = new EvictionPolicy<V>();
  private ghosts = new Queue<V>();
  /** The ghost forgotten last. Reusing it spares the collector a long-lived object for each new key. */
  private spare: Slot<V> | undefined = undefined;
  private readonly maxEntries: number;
  private readonly maxBytes: number;

  /** `onRemove` hears of evicted and deleted values, not of replaced or cleared ones. It must not change the cache. */
  constructor(
    bounds: { maxEntries: number; maxBytes: number },
    private readonly onRemove: (key: string, value: V) => void,
  ) {
    this.maxEntries = Math.min(bounds.maxEntries, MAX_SLOTS);
    this.maxBytes = bounds.maxBytes;
  }

  get size(): number {
    return this.policy.size;
  }

  get bytes(): number {
    return this.policy.bytes;
  }

  /** Reads a value, and counts that as a use. */
  get(key: string): V | undefined {
    const slot = this.slots.get(key);
    if (slot === undefined) return undefined;
    this.policy.use(slot);
    return slot.value;
  }

  /** Reads a value without counting a use. */
  peek(key: string): V | undefined {
    return this.slots.get(key)?.value;
  }

  /** The bytes that a held value was stored with. */
  weightOf(key: string): number {
    return this.slots.get(key)!.bytes;
  }

  /** Stores a value, evicting others as needed. Returns false, and removes any old value, if it could never fit. */
  set(key: string, value: V, bytes: number): boolean {
    if (bytes > this.maxBytes || this.maxEntries < 1) {
      this.delete(key);
      return false;
    }
    const slot = this.slots.get(key) ?? this.addSlot(key);
    const queue = slot.queue;
    // Outside every queue, it cannot be evicted to make room for itself.
    queue?.remove(slot);
    while (this.size + 1 > this.maxEntries || (this.size > 0 && this.bytes + bytes > this.maxBytes)) {
      this.makeGhost(this.policy.chooseVictim());
    }
    slot.value = value;
    slot.bytes = bytes;
    if (queue === undefined || queue === this.ghosts) this.policy.admit(slot);
    else queue.push(slot);
    this.trimGhosts();
    return true;
  }

  /** Puts a value of the same weight in the place of one that is held. */
  replace(key: string, value: V): void {
    this.slots.get(key)!.value = value;
  }

  /** Removes a value. The key keeps its score, since an invalidated hot key is soon hot again. */
  delete(key: string): void {
    const slot = this.slots.get(key);
    if (slot === undefined || slot.queue === this.ghosts) return;
    this.makeGhost(slot);
    this.trimGhosts();
  }

  clear(): void {
    this.slots.clear();
    this.policy = new EvictionPolicy();
    this.ghosts = new Queue();
    this.spare = undefined;
  }

  *entries(): Iterable<[key: string, value: V]> {
    for (const slot of this.slots.values()) if (slot.queue !== this.ghosts) yield [slot.key, slot.value!];
  }

  private addSlot(key: string): Slot<V> {
    const slot = this.spare ?? new Slot<V>();
    this.spare = undefined;
    slot.key = key;
    slot.score = 0;
    slot.evictedFrom = undefined;
    this.slots.set(key, slot);
    return slot;
  }

  private makeGhost(slot: Slot<V>): void {
    const value = slot.value!;
    slot.queue!.remove(slot);
    slot.value = undefined;
    slot.bytes = GHOST_BYTES + slot.key.length;
    this.ghosts.push(slot);
    this.onRemove(slot.key, value);
  }

  private trimGhosts(): void {
    const maxGhosts = Math.min(GHOSTS_PER_ENTRY * this.size, MAX_SLOTS - this.size);
    const maxBytes = Math.max(this.maxBytes - this.bytes, GHOST_SHARE * this.maxBytes);
    while (this.ghosts.size > maxGhosts || this.ghosts.bytes > maxBytes) {
      const ghost = this.ghosts.oldest!;
      this.ghosts.remove(ghost);
      this.slots.delete(ghost.key);
      this.spare = ghost;
    }
  }
}
