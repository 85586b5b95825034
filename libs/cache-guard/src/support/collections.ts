/** A member of a {@link Chain}. */
export interface Chained<T> {
  previous: T | undefined;
  next: T | undefined;
}

/** A first-in, first-out list that any member can leave in constant time. */
export class Chain<T extends Chained<T>> {
  first: T | undefined;
  size = 0;
  last: T | undefined;

  push(member: T): void {
    member.previous = this.last;
    member.next = undefined;
    if (this.last) this.last.next = member;
    else this.first = member;
    this.last = member;
    this.size++;
  }

  remove(member: T): void {
    if (member.previous) member.previous.next = member.next;
    else this.first = member.next;
    if (member.next) member.next.previous = member.previous;
    else this.last = member.previous;
    member.previous = member.next = undefined;
    this.size--;
  }

  /** Visits every member; the visited one may leave meanwhile. */
  forEach(visit: (member: T) => void): void {
    for (let member = this.first, next; member; member = next) {
      next = member.next;
      visit(member);
    }
  }
}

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

/** Whether two lists have the same items, in the same order. */
export function isSameList(these: readonly unknown[], those: readonly unknown[]): boolean {
  if (these === those) return true;
  if (these.length !== those.length) return false;
  for (let index = 0; index < these.length; index++) if (these[index] !== those[index]) return false;
  return true;
}

/** A function of an object's keys. `derive` runs only if they differ from those of the last call, in name or order. */
export function byKeys<T>(derive: (keys: readonly string[]) => T): (holder: object) => T {
  let last = { keys: [] as string[], result: derive([]) };
  return (holder) => {
    const keys = Object.keys(holder);
    const known = last.keys;
    if (keys.length !== known.length || keys.some((key, at) => key !== known[at]))
      last = { keys, result: derive(keys) };
    return last.result;
  };
}

/** A map that starts again when it is full, for what is only remembered to save work. */
export class BoundedMap<K, V> extends Map<K, V> {
  constructor(private readonly most: number) {
    super();
  }

  override set(key: K, value: V): this {
    if (this.size >= this.most && !this.has(key)) this.clear();
    return super.set(key, value);
  }
}

/** A rising number for each name, such as the time of its last change. It keeps two generations of names. */
export class GenerationMap {
  private recent = new Map<string, number>();
  private older = new Map<string, number>();
  private recentUpTo = -Infinity;
  private olderUpTo = -Infinity;
  private forgottenUpTo = -Infinity;

  constructor(
    private readonly namesPerGeneration: number,
    /** Called before the names with numbers up to `upTo` are forgotten. */
    private readonly onForgetting?: (upTo: number) => void,
  ) {}

  /** The name's number. For an unknown name, the highest that it can have had. */
  get(name: string): number {
    return this.recent.get(name) ?? this.older.get(name) ?? this.forgottenUpTo;
  }

  set(name: string, number: number): void {
    if (this.recent.size >= this.namesPerGeneration) {
      this.onForgetting?.(this.olderUpTo);
      [this.forgottenUpTo, this.olderUpTo] = [this.olderUpTo, this.recentUpTo];
      [this.older, this.recent] = [this.recent, new Map()];
    }
    this.recent.set(name, (this.recentUpTo = number));
  }
}

/**
 * Makes an array without a literal. Use it, or a class in place of an object literal, for what a waiting read holds.
 *
 * Once many objects from one literal survive a minor collection, as in a burst, V8 allocates all its later ones in the
 * old generation (pretenuring). Each then keeps its read alive until a full collection, which nearly doubles the cost
 * of a Redis hit.
 */
export function listOf<T>(...items: T[]): T[] {
  return items;
}
