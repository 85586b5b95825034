import type { Class } from '../../support/objects.js';
import { isRecord, rule, type Rule } from '../../support/rules.js';

/** How to keep a class that cannot be rebuilt from its fields, such as Decimal or ObjectId. */
// eslint-disable-next-line @typescript-eslint/no-explicit-any -- one list holds the codecs of unrelated classes
export interface TypeCodec<T = any, Encoded = any> {
  readonly type: Class<T>;
  /** Turns an instance into any value that the cache can keep. */
  encode(value: T): Encoded;
  /** Makes a new instance from what `encode` gave. It runs for each caller. */
  decode(encoded: Encoded): T;
}

/** An item of the `types` option: a class to know from the start, or one with its own encoding. */
export type KnownType = Class | TypeCodec;

function isClass(value: unknown): boolean {
  return typeof value === 'function' && typeof value.prototype === 'object' && value.prototype !== null;
}

function isTypeCodec(value: unknown): boolean {
  return (
    isRecord(value) && isClass(value.type) && typeof value.encode === 'function' && typeof value.decode === 'function'
  );
}

/** What the `types` option may hold. */
export const TYPES_RULE: Rule = rule(
  'an array of classes and { type, encode, decode } objects',
  (value) => Array.isArray(value) && [...value].every((item) => isClass(item) || isTypeCodec(item)),
);
