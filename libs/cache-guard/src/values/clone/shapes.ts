import { isSameList } from '../../support/collections.js';
import { Shape } from './shape.js';

const BUCKETS = 512;
const SHAPES_PER_BUCKET = 8;
const MAX_KEYS = 120;
const MAX_KEY_CHARACTERS = 2048;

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
