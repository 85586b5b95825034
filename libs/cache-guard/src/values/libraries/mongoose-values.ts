import { isLiteral, mapFields, type Fields } from '../classes/adapter.js';
import type { Document } from './mongoose-types.js';

/** Values as the driver would give them, except that a populating document stays one. */
export function plain(value: unknown): unknown {
  if (typeof value !== 'object' || value === null) return value;
  const marked = value as Document & { $isMongooseMap?: true; isMongooseBuffer?: true; toObject(): unknown };
  if (marked.$isSubdocument) return plain(marked._doc);
  if (marked.isMongooseBuffer) return marked.toObject();
  if (marked.$isMongooseMap) return plain(Object.fromEntries(Map.prototype.entries.call(value)));
  // Mongoose's arrays are proxies, which apply the schema's getters to their items.
  if (Array.isArray(value)) return Array.from(Reflect.get(value, '__array') ?? value, plain);
  return isLiteral(value) ? mapFields(value, plain) : value;
}

/**
 * Keeps the subdocuments, arrays, maps and buffers that casting made, and puts exactly the stored values in them.
 * Casting alone would add defaults, change the order, and make documents of the rows that `populate` gave with `lean`.
 */
function refill(cast: unknown, values: unknown): unknown {
  const made = cast as (Document & { __array?: unknown[]; isMongooseBuffer?: true }) | undefined;
  if (made?.isMongooseBuffer) return made;
  if (Array.isArray(values) && Array.isArray(made)) {
    const items = made.__array ?? made;
    values.forEach((value, index) => (items[index] = refill(items[index], value)));
    return made;
  }
  if (!isLiteral(values)) return values;
  if (made instanceof Map) {
    const { get, set } = Map.prototype;
    for (const [key, value] of Object.entries(values)) set.call(made, key, refill(get.call(made, key), value));
    return made;
  }
  if (made?.$isSubdocument) return refillDocument(made, values);
  if (!isLiteral(cast)) return values;
  return Object.fromEntries(Object.entries(values).map(([key, value]) => [key, refill(cast[key], value)]));
}

/** Gives a document that was cast from these values exactly these values. */
export function refillDocument(document: Document, values: Fields): Document {
  document._doc = refill(document._doc, values) as Fields;
  document.$__.validationError = undefined;
  return document;
}
