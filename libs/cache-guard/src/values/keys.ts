import { types } from 'node:util';
import { BoundedMap } from '../support/collections.js';
import { isObject } from '../support/objects.js';
import { release } from '../support/watch.js';
import { Classes } from './classes/classes.js';
import { define } from './clone/plan.js';
import type { ValueCodec } from './codec.js';
import { digest } from './digest.js';
import { Encoder } from './encoder.js';

const MAX_KEY_BYTES = 1024;
const MAX_BYTES_PER_CHARACTER = 3;
const HASHED = '#';
const HASHED_LENGTH = HASHED.length + digest('').length;
const OBJECTS_WRITTEN_IN_FULL = 1000;
const SHORT_STRING = 64;
/** V8 copies any shorter part of a string. */
const SHORTEST_SLICE = 13;

/** Twice the entries that L1 holds by default. */
const MOST_REMEMBERED_KEYS = 20_000;
const MOST_REMEMBERED_HASHES = 5000;
const LONGEST_REMEMBERED = 400;
const MOST_REMEMBERED_PARTS = 100;
const FLAGS: unknown[] = [true, false, null];
const FNV_PRIME = 0x01000193;
/** A Map is fastest with integers of 30 bits. */
const HASH_MASK = 0x3fffffff;

// Encoding, joining and hashing each cost more than the rest of a hit, and hits repeat their arguments.
const recentKeys = new BoundedMap<number, { readonly parts: unknown[]; readonly key: string }>(MOST_REMEMBERED_KEYS);
const recentHashes = new BoundedMap<string, string>(MOST_REMEMBERED_HASHES);

const defaultClasses = new Classes([]);

/**
 * The text of a list of arguments, such as `42` or `"a",{"b":1}`, behind `prefix`. Different arguments never give the
 * same text. Throws an UnkeepableValueError for an argument that cannot be told from others, such as a function.
 */
export function argumentsKey(args: readonly unknown[], codec?: ValueCodec, prefix = ''): string {
  const classes = codec?.classes ?? defaultClasses;
  const parts = args.some(isObject) ? ArgumentParts.of(prefix, args, classes) : undefined;
  const recent = parts && recentKeys.get(parts.hash);
  if (recent && parts.equals(recent.parts)) return recent.key;

  const key = prefix + encodeArguments(args, classes);
  if (!parts || key.length > LONGEST_REMEMBERED) return key;
  const remembered = { parts: parts.list.map(unsliced), key: unsliced(key) };
  recentKeys.set(parts.hash, remembered);
  return remembered.key;
}

/** The text of the commonest arguments, which need no encoder. */
export function simpleText(value: unknown): string | undefined {
  if (typeof value === 'string') return needsNoEscapes(value) ? `"${value}"` : JSON.stringify(value);
  if (typeof value === 'number') return Object.is(value, -0) ? '-0' : `${value}`;
  return typeof value === 'boolean' || value === null || value === undefined ? `${value}` : undefined;
}

/** The key itself up to 1 KiB, else a hash that no other key gives. */
export function boundKey(key: string): string {
  const { length } = key;
  const fits = length * MAX_BYTES_PER_CHARACTER <= MAX_KEY_BYTES || Buffer.byteLength(key) <= MAX_KEY_BYTES;
  const looksHashed = length === HASHED_LENGTH && key.startsWith(HASHED);
  // In Redis, keys that differ only in their lone surrogates would be one key.
  return fits && !looksHashed && key.isWellFormed() ? key : HASHED + digest(key);
}

/** What a key holds in place of a text that may be a secret. Keys show in Redis, logs, events, spans and `hotKeys`. */
export function hiddenText(text: string): string {
  let hidden = recentHashes.get(text);
  if (hidden === undefined) {
    hidden = HASHED + digest(text);
    if (text.length <= LONGEST_REMEMBERED) recentHashes.set(unsliced(text), hidden);
  }
  return hidden;
}

/** Copies a string that is to be remembered. In V8, a part of a string keeps the whole of it in memory. */
export function unsliced<T>(value: T): T {
  if (typeof value !== 'string' || value.length < SHORTEST_SLICE) return value;
  return [value[0], value.slice(1)].join('') as T;
}

/** For a short string, this loop is faster than a regular expression or `JSON.stringify`. */
function needsNoEscapes(text: string): boolean {
  if (text.length > SHORT_STRING) return false;
  for (let index = 0; index < text.length; index++) {
    const code = text.charCodeAt(index);
    if (code < 0x20 || code === 0x22 || code === 0x5c || code >= 0xd800) return false;
  }
  return true;
}

function encodeArguments(args: readonly unknown[], classes: Classes): string {
  let key = '';
  let encoder: Encoder | undefined;
  for (let index = 0; index < args.length; index++) {
    let text = simpleText(args[index]);
    if (text === undefined) {
      encoder ??= new ArgumentEncoder(classes, 'arguments');
      text = encoder.stringify(encoder.encode(args[index], index));
    }
    key = index === 0 ? text : `${key},${text}`;
  }
  return key;
}

/** Encodes equal arguments alike, whatever the order of their keys and whichever objects they have in common. */
class ArgumentEncoder extends Encoder {
  protected override object(value: object): unknown {
    const isNew = !this.ordinals.has(value);
    const node = super.object(value);
    // Past the limit an object is written only once, or a graph could take exponential time.
    if (isNew && this.count < OBJECTS_WRITTEN_IN_FULL) this.ordinals.delete(value);
    return node;
  }

  /** A key is never rebuilt, and must stay the same when a decorator changes. */
  protected override stamped(node: unknown[]): unknown[] {
    return node;
  }

  protected override fields(value: Record<string, unknown>, keys: string[]): Record<string, unknown> {
    const encoded = super.fields(value, keys.sort());
    const sorted: Record<string, unknown> = {};
    for (const key of keys) {
      if (key in Object.prototype) define(sorted, key, encoded[key]);
      else sorted[key] = encoded[key];
    }
    return sorted;
  }
}

/** All that the encoder would see of some arguments, as a flat list. Equal lists mean equal texts. */
class ArgumentParts {
  readonly list: unknown[] = [];
  /** The list's place in `recentKeys`. A collision costs only an encoding, since `equals` decides. */
  hash = 0;

  /** Undefined for large arguments, and for any but primitives, arrays, Dates and objects that are only their fields. */
  static of(prefix: string, args: readonly unknown[], classes: Classes): ArgumentParts | undefined {
    const parts = new ArgumentParts();
    if (!parts.addPrimitive(prefix)) return undefined;
    try {
      for (const argument of args) if (!parts.add(argument, classes)) return undefined;
      return parts;
    } catch {
      // The encoder will refuse the argument, without the error's own message, which may quote a value.
      return undefined;
    }
  }

  equals(other: readonly unknown[]): boolean {
    const { list } = this;
    if (list.length !== other.length) return false;
    for (let at = 0; at < list.length; at++) {
      const part = list[at];
      if ((part !== other[at] || part === 0) && !Object.is(part, other[at])) return false;
    }
    return true;
  }

  private add(value: unknown, classes: Classes): boolean {
    if (!isObject(value)) return this.addPrimitive(value);
    if (types.isProxy(value)) return false;
    const isArray = Array.isArray(value);
    if (isArray && value.length > MOST_REMEMBERED_PARTS) return false;
    release(value);
    const kind = classes.of(value);
    if (kind.problem || kind.codec || kind.adapter || kind.suspects?.length) return false;
    const isDate = kind.base === 'Date' && types.isDate(value);
    if (!isDate && kind.base !== (isArray ? 'Array' : 'Object')) return false;

    const names = Object.getOwnPropertyNames(value);
    if (this.list.length + 2 * names.length > MOST_REMEMBERED_PARTS) return false;
    this.list.push(kind, names.length);
    if (isDate) this.addPrimitive(Date.prototype.getTime.call(value));
    for (const name of names) {
      const property = Object.getOwnPropertyDescriptor(value, name)!;
      const isData = property.writable !== undefined && (property.enumerable || (isArray && name === 'length'));
      this.list.push(name);
      this.mix(name.length + (name.charCodeAt(0) << 8));
      if (!isData || !this.add(property.value, classes)) return false;
    }
    return Object.getOwnPropertySymbols(value).length === 0;
  }

  private addPrimitive(value: unknown): boolean {
    if (typeof value === 'string') {
      if (value.length > LONGEST_REMEMBERED) return false;
      for (let at = 0; at < value.length; at++) this.mix(value.charCodeAt(at));
      this.mix(value.length);
    } else if (typeof value === 'number') {
      this.mix(value);
      if (!Number.isInteger(value)) this.mix((value % 1) * HASH_MASK);
    } else this.mix(typeof value === 'bigint' ? Number(value) : FLAGS.indexOf(value));
    this.list.push(value);
    return true;
  }

  private mix(code: number): void {
    this.hash = Math.imul(this.hash ^ code, FNV_PRIME) & HASH_MASK;
  }
}
