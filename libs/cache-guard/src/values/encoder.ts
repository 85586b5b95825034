import { types } from 'node:util';
import type { Classes } from './classes.js';
import { isTagged, MARK, MAX_DEPTH, TAG } from './format.js';
import { isGuard } from './freeze.js';
import type { Kind } from './kind.js';
import { LEAVES } from './leaves.js';
import { REGISTER, UnkeepableValueError, type Step } from './unkeepable.js';

type Fields = Record<string, unknown>;

const { isProxy } = types;
const LEAVE_OUT = 'leave it out';
const ENCODED: Step = { place: 'encoded' };

/**
 * Checks one value and turns it into a tree that JSON can carry. Whatever is plain JSON already comes back as the
 * same object, so that an ordinary value costs one walk and no copy.
 */
export class Encoder {
  /** Whether the `encode` of a class in `types` was used. */
  usedCodec = false;
  /** The objects met so far, numbered in the order in which a reader meets them. */
  protected readonly ordinals = new Map<object, number>();
  protected count = 0;
  private readonly path: Step[] = [];
  private readonly encoding: object[] = [];

  constructor(
    private readonly classes: Classes,
    private readonly rootName: string,
  ) {}

  /** Throws only {@link UnkeepableValueError}. */
  encode(value: unknown, step?: Step): unknown {
    try {
      return step === undefined ? this.node(value) : this.child(value, step);
    } catch (error) {
      if (error instanceof UnkeepableValueError) throw error;
      // The error's own message may quote the value.
      return this.refuse('threw an error when it was read or encoded', `check its "encode", or ${LEAVE_OUT}`);
    }
  }

  /** The JSON of a tree that `encode` gave. */
  stringify(tree: unknown): string {
    try {
      return JSON.stringify(tree);
    } catch {
      return this.refuse('is larger than a string can be', 'make it smaller');
    }
  }

  protected object(value: object): unknown {
    const ordinal = this.ordinals.get(value);
    if (ordinal !== undefined) {
      if (this.encoding.includes(value)) this.refuse('is inside its own encoded form', 'leave it out in "encode"');
      return [TAG.reference, ordinal];
    }
    if (this.path.length >= MAX_DEPTH) this.refuse(`is nested deeper than ${MAX_DEPTH} levels`, 'flatten it');
    if (isProxy(value)) this.refuse('is a proxy', 'copy its data into a plain object');
    this.ordinals.set(value, this.count++);

    const kind = this.classes.of(value);
    if (kind.problem !== undefined) this.refuse(kind.problem.fault, kind.problem.cure);
    if (kind.codec !== undefined) {
      this.usedCodec = true;
      this.encoding.push(value);
      const encoded = this.child(kind.codec.encode(value), ENCODED);
      this.encoding.pop();
      return [TAG.custom, kind.id, encoded];
    }
    const state = this.state(value, kind);
    // Spreading drops the prototype, and with it any toJSON.
    return kind.id === undefined ? state : [TAG.class, kind.id, state === value ? ownCopy(value) : state];
  }

  /** Encodes the properties with these keys. Returns `value` itself if none of them had to change. */
  protected fields(value: Fields, keys: string[]): Fields {
    let encoded = value;
    for (const key of keys) {
      const field = this.dataOf(value, key);
      if (isJsonPrimitive(field)) continue;
      const node = this.child(field, key);
      if (node === field) continue;
      if (encoded === value) encoded = { ...value };
      encoded[key] = node;
    }
    return encoded;
  }

  private node(value: unknown): unknown {
    if (isJsonPrimitive(value)) return value;
    if (typeof value === 'object') return this.object(value as object);
    if (value === undefined) return [TAG.undefined];
    if (typeof value === 'number') return [TAG.number, value === 0 ? '-0' : String(value)];
    if (typeof value === 'bigint') return [TAG.bigint, String(value)];
    return this.refuse(`is a ${typeof value}`, this.path.length > 0 ? `${LEAVE_OUT}, or ${REGISTER}` : 'use data');
  }

  private child(value: unknown, step: Step): unknown {
    this.path.push(step);
    const node = this.node(value);
    this.path.pop();
    return node;
  }

  private state(value: object, { base }: Kind): unknown {
    if (base === 'Object') return this.fields(value as Fields, this.keysOf(value, 0));
    if (base === 'Array') return this.array(value as unknown[]);
    if (base === 'Error') return this.error(value);
    const leaf = LEAVES.get(base);
    if (leaf ? leaf.hasFields(value) : Reflect.ownKeys(value).some((key) => !isGuard(value, key))) {
      this.refuse(`is a ${base} with properties of its own`, `move them out of it, or ${REGISTER}`);
    }
    if (leaf) return [MARK + base, leaf.write(value)];
    if (base === 'Date') return [TAG.date, Date.prototype.getTime.call(value)];

    const node: unknown[] = [base === 'Map' ? TAG.map : TAG.set];
    let index = 0;
    if (base === 'Map') {
      for (const [key, item] of Map.prototype.entries.call(value)) {
        node.push(this.child(key, { place: `key ${index}` }), this.child(item, { place: `value ${index++}` }));
      }
    } else {
      for (const item of Set.prototype.values.call(value)) node.push(this.child(item, { place: `item ${index++}` }));
    }
    return node;
  }

  private array(value: unknown[]): unknown {
    const { length } = value;
    const keys = this.keysOf(value, 1);
    // Indices come first, so the last key tells whether holes and named properties make up for each other.
    const isList = keys.length === length && (length === 0 || keys[length - 1] === String(length - 1));
    if (!isList || isTagged(value)) {
      const fields = this.fields(value as unknown as Fields, keys);
      return [TAG.array, length, { ...fields }];
    }
    let encoded = value;
    for (let index = 0; index < length; index++) {
      const item = this.dataOf(value, index);
      if (isJsonPrimitive(item)) continue;
      const node = this.child(item, index);
      if (node === item) continue;
      if (encoded === value) encoded = ownCopy(value) as unknown[];
      encoded[index] = node;
    }
    return encoded;
  }

  private error(value: object): unknown {
    this.refuseSymbolKeys(value);
    // A stack tells of the server's files, and of a call that later readers did not make.
    const keys = Object.getOwnPropertyNames(value).filter((key) => key !== 'stack');
    const fields = Object.fromEntries(keys.map((key) => [key, this.dataOf(value, key)]));
    const hidden = keys.filter((key) => !Object.prototype.propertyIsEnumerable.call(value, key));
    return [TAG.error, hidden, this.fields(fields, Object.keys(fields))];
  }

  /** The enumerable keys of an object that has no others but `builtIn` of them, such as an array's length. */
  private keysOf(value: object, builtIn: number): string[] {
    const keys = Object.keys(value);
    const names = Object.getOwnPropertyNames(value);
    if (names.length !== keys.length + builtIn) {
      const visible = new Set(builtIn > 0 ? [...keys, 'length'] : keys);
      this.path.push(names.find((name) => !visible.has(name))!);
      this.refuse('is not enumerable', `make it an ordinary property, or ${REGISTER}`);
    }
    this.refuseSymbolKeys(value);
    return keys;
  }

  private refuseSymbolKeys(value: object): void {
    if (Object.getOwnPropertySymbols(value).length > 0) this.refuse('has a symbol key', `${LEAVE_OUT}, or ${REGISTER}`);
  }

  private dataOf(owner: object, key: string | number): unknown {
    const property = Object.getOwnPropertyDescriptor(owner, key)!;
    if (property.writable !== undefined) return property.value;
    this.path.push(key);
    return this.refuse('is a getter or setter of the object itself', `move it to a class, or ${REGISTER}`);
  }

  private refuse(fault: string, cure: string): never {
    throw new UnkeepableValueError(this.rootName, this.path, { fault, cure });
  }
}

/** Whether JSON carries the value as it is. */
export function isJsonPrimitive(value: unknown): boolean {
  if (typeof value === 'number') return Number.isFinite(value) && !Object.is(value, -0);
  return typeof value === 'string' || typeof value === 'boolean' || value === null;
}

function ownCopy(value: object): object {
  return Array.isArray(value) ? [...Array.prototype.values.call(value)] : { ...value };
}
