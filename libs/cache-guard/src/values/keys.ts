import { Classes } from './classes/classes.js';
import type { ValueCodec } from './codec.js';
import { digest } from './digest.js';
import { Encoder } from './encode/encoder.js';
import { define } from './clone/plan.js';
import { plainText, simpleText } from './plain-arguments.js';
import { Path } from './encode/unkeepable.js';

export { digest };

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
