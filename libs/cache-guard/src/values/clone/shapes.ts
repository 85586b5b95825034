import { isSameList } from '../../support/collections.js';
import { copyOf, define, isMatch, isOf, noted, UNSHARED, type Part, type Plan } from './plan.js';

const BUCKETS = 512;
const SHAPES_PER_BUCKET = 8;
const MAX_KEYS = 120;
const MAX_KEY_CHARACTERS = 2048;

// By then the slow way has cost about as much as compiling does, so keys that never come again are never compiled.
const COPIES_BEFORE_COMPILING = 256;

/** The plan of an object with these parts, one for each key of its shape. */
export type Filled = Plan & { readonly parts: readonly Part[] };

type Maker = (plan: Filled, shared: unknown[]) => object;

type Matcher = (parts: readonly Part[], value: object, shared: unknown[]) => boolean;

/** A bounded table of shapes, so that all the entries of one entity share one list of keys and one compiled copier. */
export class Shapes {
  private readonly buckets = new Array<Shape[] | undefined>(BUCKETS);

  /** The shape with this prototype and these keys, in this order. */
  of(prototype: object | null, keys: readonly string[]): Shape {
    let hash = 0;
    let characters = 0;
    for (const key of keys) {
      const { length } = key;
      characters += length;
      hash = Math.imul(hash + length + (key.charCodeAt(0) << 8) + (key.charCodeAt(length - 1) << 16), 0x9e3779b1);
      hash ^= hash >>> 15;
    }
    if (keys.length > MAX_KEYS || characters > MAX_KEY_CHARACTERS) return new Shape(prototype, keys, false);

    const bucket = (this.buckets[hash & (BUCKETS - 1)] ??= []);
    for (const shape of bucket) if (shape.prototype === prototype && isSameList(shape.keys, keys)) return shape;

    const shape = new Shape(prototype, keys, true);
    if (bucket.length < SHAPES_PER_BUCKET) bucket.push(shape);
    else {
      // Dictionaries, whose keys differ every time, replace each other and leave the popular shapes alone.
      const leastUsed = bucket.reduce((least, other) => (other.copies <= least.copies ? other : least));
      leastUsed.retire();
      bucket[bucket.indexOf(leastUsed)] = shape;
    }
    return shape;
  }
}

/** A prototype and a list of keys: what the objects of one entity or DTO have in common. */
export class Shape {
  /** Makes one object. It is replaced by compiled code once the shape has proved popular. */
  make: Maker = this.makeByKeys;
  /** Whether an object is of this shape, with these parts. It is compiled along with `make`. */
  matches: Matcher = this.matchesByKeys;
  /** How often it was made the slow way. */
  copies = 0;
  /** The stamp that its stored instances must have, once all its keys are known on its class. */
  stamp: string | undefined;
  /** Assigning such a key could run a setter of the prototype, or fail. */
  private readonly inheritsKey: boolean;

  constructor(
    readonly prototype: object | null,
    readonly keys: readonly string[],
    private compilable: boolean,
  ) {
    this.inheritsKey = prototype !== null && keys.some((key) => key in prototype || key === '__proto__');
  }

  /** Lets go of the compiled code, for good. */
  retire(): void {
    this.compilable = false;
    this.make = this.makeByKeys;
    this.matches = this.matchesByKeys;
  }

  /** Whether the object has just these fields, in this order. */
  matchesFields(parts: readonly Part[], value: object, shared: unknown[]): boolean {
    const { keys } = this;
    let index = 0;
    for (const key in value) {
      // Inherited keys come after all the own ones.
      if (index === keys.length) return !Object.hasOwn(value, key);
      if (key !== keys[index] || !isMatch(parts[index++], value[key as never], shared)) return false;
    }
    return index === keys.length;
  }

  private matchesByKeys(parts: readonly Part[], value: object, shared: unknown[]): boolean {
    return isOf(value, this.prototype) && this.matchesFields(parts, value, shared);
  }

  private makeByKeys(plan: Filled, shared: unknown[]): object {
    const { prototype, keys } = this;
    if (++this.copies === COPIES_BEFORE_COMPILING && this.compilable && !this.inheritsKey) this.compile();
    const made = noted(plan, prototype === Object.prototype ? {} : Object.create(prototype), shared);
    for (let index = 0; index < keys.length; index++) {
      const value = copyOf(plan.parts[index], shared);
      if (this.inheritsKey) define(made, keys[index]!, value);
      else made[keys[index]!] = value;
    }
    return made;
  }

  /**
   * One loop or spread that serves every shape is several times slower than code that names its keys, as the engine
   * cannot specialise it. Keys enter the source only as JSON strings, and values never do.
   */
  private compile(): void {
    const { prototype } = this;
    if (prototype === null) return;
    const names = this.keys.map((key) => JSON.stringify(key));
    const each = (line: (name: string, part: string) => string): string =>
      names.map((name, index) => line(name, `parts[${index}]`)).join('\n');
    // A constructor, also for plain objects. If the objects of a literal once outlive a collection, as those of a large
    // value do, V8 allocates all later ones in the old generation, which makes every copy several times slower.
    const source = `'use strict';
      function Instance(parts) { ${each((name, part) => `this[${name}] = ${part};`)} }
      Instance.prototype = prototype;
      const make = (plan, shared) => {
        const parts = plan.parts, made = new Instance(parts);
        if (plan.slot !== ${UNSHARED}) shared[plan.slot] = made;
        let part;
        ${each((name, at) => `if (typeof (part = ${at}) === 'object' && part !== null) made[${name}] = part.copy(shared);`)}
        return made;
      };
      function matches(parts, value, shared) {
        let index = 0, part, field;
        for (const key in value) if (key !== keys[index++]) return this.matchesByKeys(parts, value, shared);
        if (index !== keys.length || value.toJSON !== undefined) return this.matchesByKeys(parts, value, shared);
        if (Object.getPrototypeOf(value) !== prototype) return false;
        ${each((name, at) => `if (((part = ${at}) !== (field = value[${name}]) || part === 0) && !isMatch(part, field, shared)) return false;`)}
        return true;
      }
      return [make, matches];`;
    try {
      const compile = new Function('prototype', 'keys', 'isMatch', source);
      [this.make, this.matches] = compile(prototype, this.keys, isMatch) as [Maker, Matcher];
    } catch {
      // The process forbids code generation. Copies stay right, and slower.
    }
  }
}
