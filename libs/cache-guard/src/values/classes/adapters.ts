import { isObject, type Class } from '../../support/objects.js';
import { isRecord, rule, type Rule } from '../../support/rules.js';

// The two ways to keep a class that cannot be copied field by field: the app's own codec, and a library's adapter.

const CHANGEABLE = { writable: true, configurable: true };

/** What is wrong with a part of a value, and what to do about it. Neither text repeats the value. */
export interface Problem {
  /** Ends the sentence "value.items[2] …". */
  readonly fault: string;
  readonly cure: string;
}

/** The cure for a class that cannot be rebuilt from its fields. */
export const REGISTER = 'add { type, encode, decode } for its class to the "types" option, or use plain data';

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

/** What the `types` option may hold. */
export const TYPES_RULE: Rule = rule(
  'an array of classes and { type, encode, decode } objects',
  (value) => Array.isArray(value) && [...value].every(isKnownType),
);

/** An object's properties by name. */
export type Fields = Record<string, unknown>;

/** How to keep the instances of a library's class, or of an ORM's entity, that cannot be copied field by field. */
export interface Adapter<T extends object = object> {
  /** Starts the class's id in stored text. */
  readonly library: string;
  /** The class of the copies. */
  readonly type: Class;
  /** The adapter answers for the private state of this class and its parents, and of no class below it. */
  readonly covers?: Class;
  /** Tells apart the classes that a library makes from one source, such as the models of two databases. */
  readonly identity?: string;
  /** The fields that `split` is known to give. Asked at first use, as is `traits`. */
  fields(): readonly string[];
  /** The parts of the class's mapping that a reader must share with the writer. */
  traits?(): readonly string[];
  /** Why this one instance cannot be kept. */
  problem?(value: T): Problem | undefined;
  /** Takes an instance apart into values that the cache can keep. */
  split(value: T): Fields;
  /** Its fields as the app knows them, without the library's bookkeeping. `verify` compares these. */
  data?(value: T): Fields;
  /** An empty instance for `join` to fill. Only with it may the fields lead back to the instance. */
  blank?(): T;
  /** Makes an instance from its own copy of the fields. In a cycle, an instance among them may still be blank. */
  join(fields: Fields, blank: T): T;
}

/** A class that an ORM maps, or makes values of. */
export interface MappedClass {
  readonly type: Class;
  /** Its mapped fields, which its source may not show. */
  readonly fields?: readonly string[];
  /** The ORM saves its instances, as it does not an embedded class's or a Decimal by themselves. */
  readonly isEntity?: boolean;
  /** For a class that only its database client can tell how to keep. */
  readonly adapter?: Adapter;
}

/** Copies an object's own properties, but for those named. It copies them as they are, so an odd one is still refused. */
export function ownFields(value: object, except: readonly string[] = []): Fields {
  const fields: Fields = {};
  for (const key of Reflect.ownKeys(value)) {
    if (except.includes(key as string)) continue;
    const property = Reflect.getOwnPropertyDescriptor(value, key)!;
    Reflect.defineProperty(fields, key, 'value' in property ? { ...property, ...CHANGEABLE } : property);
  }
  return fields;
}

/** Gives an object these fields, past any setter of its class. */
export function withFields<T extends object>(value: T, fields: Fields): T {
  return Object.defineProperties(value, Object.getOwnPropertyDescriptors(fields));
}

/** The same keys with other values. */
export function mapFields(fields: object, change: (value: unknown) => unknown): Fields {
  return Object.fromEntries(Object.entries(fields).map(([key, value]) => [key, change(value)]));
}

/** Whether the class itself, and not a parent, has each of these methods or accessors. */
export function hasMembers(type: Class, ...names: string[]): boolean {
  return names.every((name) => Object.hasOwn(type.prototype as object, name));
}

/**
 * Refuses the values of a library's version that is not among the `majors` that are tested. Its adapter reads private
 * fields, and could not tell one that has moved from one that is not set.
 */
export function untestedVersion(
  library: string,
  version: unknown,
  majors: readonly number[],
  cure: string,
): Problem | undefined {
  const major = typeof version === 'string' ? parseInt(version) : NaN;
  if (majors.includes(major)) return undefined;
  const found = Number.isNaN(major) ? `an unknown version of ${library}` : `${library} ${major}`;
  return { fault: `comes from ${found}, and the cache can copy only those of version ${majors.join(', ')}`, cure };
}

function isKnownType(item: unknown): boolean {
  const isClass = (type: unknown): boolean => typeof type === 'function' && isObject(type.prototype);
  if (!isRecord(item)) return isClass(item);
  return isClass(item.type) && typeof item.encode === 'function' && typeof item.decode === 'function';
}
