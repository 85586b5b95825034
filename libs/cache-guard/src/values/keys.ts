import { types } from 'node:util';
import { Classes } from './classes/classes.js';
import { define } from './clone/plan.js';
import type { ValueCodec } from './codec.js';
import { digest } from './digest.js';
import { Encoder } from './encode/encoder.js';
import { Path } from './encode/unkeepable.js';

const MAX_KEY_BYTES = 1024;
const MAX_BYTES_PER_CHARACTER = 3;
const HASHED = '#';
const HASHED_LENGTH = HASHED.length + digest('').length;
const OBJECTS_WRITTEN_IN_FULL = 1000;

const defaultClasses = new Classes([]);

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

/**
 * The text of a list of arguments, such as `42` or `"a",{"b":1}`. Different arguments never give the same text.
 * Throws an UnkeepableValueError for an argument that it cannot tell from others, such as a function.
 */
export function argumentsKey(args: readonly unknown[], codec?: ValueCodec): string {
  const plain = args.length === 1 ? plainText(args[0]) : undefined;
  if (plain !== undefined) return plain;
  let key = '';
  let encoder: Encoder | undefined;
  for (let index = 0; index < args.length; index++) {
    let text = simpleText(args[index]);
    if (text === undefined) {
      encoder ??= new ArgumentEncoder(codec?.classes ?? defaultClasses, new Path('arguments'));
      text = encoder.stringify(encoder.encode(args[index], index));
    }
    key = index === 0 ? text : `${key},${text}`;
  }
  return key;
}

/** The key itself up to 1 KiB, else a hash that no other key gives. */
export function boundKey(key: string): string {
  const { length } = key;
  const fits = length * MAX_BYTES_PER_CHARACTER <= MAX_KEY_BYTES || Buffer.byteLength(key) <= MAX_KEY_BYTES;
  const looksHashed = length === HASHED_LENGTH && key.startsWith(HASHED);
  // In Redis, keys that differ only in their lone surrogates would be one key.
  return fits && !looksHashed && key.isWellFormed() ? key : HASHED + digest(key);
}

const MOST_REMEMBERED = 5000;
const LONGEST_REMEMBERED = 400;

const remembered = new Map<string, string>();

/** What a key holds in place of a text that may be a secret. Keys show in Redis, logs, events, spans and `hotKeys`. */
export function hiddenText(text: string): string {
  // A hash costs more than the rest of a key, and hits repeat their texts.
  let hidden = remembered.get(text);
  if (hidden !== undefined) return hidden;
  hidden = `#${digest(text)}`;
  if (remembered.size >= MOST_REMEMBERED) remembered.clear();
  if (text.length <= LONGEST_REMEMBERED) remembered.set(text, hidden);
  return hidden;
}

// Shortcuts to the text that the argument encoder would give. Making a key is most of what a hit on a query costs.
const SHORT_STRING = 64;
const MOST_OBJECTS = 20;
const MOST_FIELDS = 32;
const MOST_LAYOUTS = 256;
const DIGIT_NINE = 0x39;

/** A field's name, and the text that goes before its value. */
interface Field {
  readonly name: string;
  readonly lead: string;
}

/** The last list of names that began with each name, sorted and quoted once. */
const layouts = new Map<string, { readonly names: string[]; readonly fields: readonly Field[] }>();

/** The text of the commonest arguments, without the cost of an encoder. */
export function simpleText(value: unknown): string | undefined {
  if (typeof value === 'string') return needsNoEscapes(value) ? `"${value}"` : JSON.stringify(value);
  if (typeof value === 'number') return Object.is(value, -0) ? '-0' : `${value}`;
  return typeof value === 'boolean' || value === null || value === undefined ? `${value}` : undefined;
}

/** The same for a small object of such values and of such objects, as a query is. `undefined` for anything else. */
export function plainText(value: unknown, budget = { objects: MOST_OBJECTS }): string | undefined {
  if (typeof value !== 'object' || value === null) {
    const isTagged =
      value === undefined || (typeof value === 'number' && (!Number.isFinite(value) || Object.is(value, -0)));
    return isTagged ? undefined : simpleText(value);
  }
  if (budget.objects-- === 0 || types.isProxy(value) || Object.getPrototypeOf(value) !== Object.prototype)
    return undefined;
  if (Array.isArray(value) || Object.getOwnPropertySymbols(value).length > 0) return undefined;
  const fields = fieldsOf(Object.getOwnPropertyNames(value));
  if (!fields) return undefined;
  let text = '';
  for (const { name, lead } of fields) {
    const { value: field, enumerable } = Object.getOwnPropertyDescriptor(value, name)!;
    const fieldText = enumerable ? plainText(field, budget) : undefined;
    if (fieldText === undefined) return undefined;
    text += lead + fieldText;
  }
  return `${text}}`;
}

/** The fields in the order in which they are written; `undefined` for names that are left to the encoder. */
function fieldsOf(names: string[]): readonly Field[] | undefined {
  if (names.length === 0 || names.length > MOST_FIELDS) return undefined;
  const known = layouts.get(names[0]!);
  if (known?.names.length === names.length && names.every((name, at) => name === known.names[at])) return known.fields;
  // JSON puts keys that read as numbers first.
  if (!names.every((name) => name.charCodeAt(0) > DIGIT_NINE && needsNoEscapes(name))) return undefined;
  const fields = names.toSorted().map((name, at) => ({ name, lead: [at === 0 ? '{"' : ',"', name, '":'].join('') }));
  if (layouts.size >= MOST_LAYOUTS) layouts.clear();
  layouts.set(names[0]!, { names, fields });
  return fields;
}

function needsNoEscapes(text: string): boolean {
  if (text.length > SHORT_STRING) return false;
  for (let index = 0; index < text.length; index++) {
    const code = text.charCodeAt(index);
    if (code < 0x20 || code === 0x22 || code === 0x5c || code >= 0xd800) return false;
  }
  return true;
}
