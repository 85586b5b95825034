const FEWEST_SETS_PER_MAP = 256;

/**
 * A map whose entries come and go all the time.
 *
 * V8 links each table that a Map has outgrown to the next, with its old entries still in it. Once one of those tables
 * is in the old generation, every later value survives too, which nearly doubled the cost of a Redis hit. Starting a
 * new Map now and then breaks that chain.
 */
export class TransientMap<K, V> {
  private map = new Map<K, V>();
  private setsLeft = FEWEST_SETS_PER_MAP;

  get(key: K): V | undefined {
    return this.map.get(key);
  }

  set(key: K, value: V): void {
    if (--this.setsLeft === 0) {
      this.map = new Map(this.map);
      this.setsLeft = Math.max(FEWEST_SETS_PER_MAP, 4 * this.map.size);
    }
    this.map.set(key, value);
  }

  delete(key: K): void {
    this.map.delete(key);
  }
}
