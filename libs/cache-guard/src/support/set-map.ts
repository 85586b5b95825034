const NONE: ReadonlySet<never> = new Set();

/** A map from a string to a set of values, which holds no empty sets. */
export class SetMap<V> {
  private readonly sets = new Map<string, Set<V>>();

  get(key: string): ReadonlySet<V> {
    return this.sets.get(key) ?? NONE;
  }

  add(key: string, value: V): void {
    const set = this.sets.get(key);
    if (set) set.add(value);
    else this.sets.set(key, new Set([value]));
  }

  delete(key: string, value: V): void {
    const set = this.sets.get(key);
    if (set?.delete(value) && set.size === 0) this.sets.delete(key);
  }

  *values(): Iterable<V> {
    for (const set of this.sets.values()) yield* set;
  }

  clear(): void {
    this.sets.clear();
  }
}
