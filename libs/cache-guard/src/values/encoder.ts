import { types } from 'node:util';
import { release } from '../support/watch.js';
import { REGISTER, type Adapter, type Fields, type TypeCodec } from './classes/adapters.js';
import { tellsFromCopy } from './classes/class-source.js';
import type { Classes } from './classes/classes.js';
import type { Kind } from './classes/kind.js';
import { isGuard } from './clone/freeze.js';
import { fieldsOf, isTagged, LEAVES, MARK, MAX_DEPTH, NO_STAMP, TAG } from './format.js';
import { dataOfPrismaResult } from './libraries/libraries.js';

const { isProxy } = types;
const LEAVE_OUT = 'leave it out';
const ENCODED: Step = { place: 'encoded' };

// Unlike a descriptor, it allocates nothing, which counts in a long array.
const getterOf = Reflect.get(Object.prototype, '__lookupGetter__') as (this: object, key: number) => unknown;
const SHOWN_STEPS = 12;
const FIELD_NAME = /^[A-Za-z_$]{1,30}\d?$/;
const MANY_CAPITALS = /(?:[A-Z][^A-Z]*){6}/;

/** One step down into a value: an index, a property name, or a place in a Map, a Set or an encoded form. */
type Step = number | string | { readonly place: string };

/** A value, or an argument, that the cache cannot keep faithfully. The message gives the path and the cure. */
export class UnkeepableValueError extends Error {
  override readonly name = 'UnkeepableValueError';
}

/**
 * Checks one value and turns it into a tree that JSON can carry. Whatever is plain JSON already comes back as the
 * same object, so that an ordinary value costs one walk and no copy.
 */
export class Encoder {
  /** Whether the `encode` of a class in `types`, or an adapter, was used. */
  usedCodec = false;
  /** Whether it has met an instance of an ORM's entity class. */
  metEntity = false;
  /** The objects met so far, numbered in the order in which a reader meets them. */
  protected readonly ordinals = new Map<object, number>();
  protected count = 0;
  /** The way from the root of the value to the part that is being encoded. */
  private readonly path: Step[] = [];
  /** The instances whose encoded forms are being walked. `decode` cannot be handed what it has yet to make. */
  private readonly encoding: object[] = [];
  /** The stamp that was last written for each class. */
  private stamps: Map<Kind, string> | undefined;

  constructor(
    private readonly classes: Classes,
    /** What messages call the value. */
    private readonly name: 'value' | 'arguments',
    /** The bytes of strings and binary data that may still follow. Below zero, the tree is incomplete. */
    private room = Infinity,
  ) {}

  get isTooLarge(): boolean {
    return this.room < 0;
  }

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

  /** Throws the {@link UnkeepableValueError} for the part that is being encoded, or for its property `key`. */
  refuse(fault: string, cure: string, key?: string | number): never {
    const path = key === undefined ? this.path : [...this.path, key];
    const shown = path.slice(0, SHOWN_STEPS).map(showStep).join('') + (path.length > SHOWN_STEPS ? '…' : '');
    throw new UnkeepableValueError(`${this.name}${shown} ${fault}: ${cure}.`);
  }

  protected object(value: object): unknown {
    const ordinal = this.ordinals.get(value);
    if (ordinal !== undefined) return this.reference(value, ordinal);
    if (this.path.length >= MAX_DEPTH) this.refuse(`is nested deeper than ${MAX_DEPTH} levels`, 'flatten it');
    this.ordinals.set(value, this.count++);
    if (isProxy(value)) {
      return this.record(dataOfPrismaResult(value) ?? this.refuse('is a proxy', 'copy its data into a plain object'));
    }
    release(value);

    const kind = this.classes.of(value);
    if (kind.suspects?.length && !kind.problem && kind.suspects.some((member) => tellsFromCopy(member, value))) {
      const { name } = kind.prototype!.constructor;
      kind.problem = { fault: `is an instance of ${name}, which keeps state outside its fields`, cure: REGISTER };
    }
    if (kind.problem !== undefined) this.refuse(kind.problem.fault, kind.problem.cure);
    if (kind.id === undefined) return this.state(value, kind);
    if (kind.isEntity) this.metEntity = true;
    if (kind.codec !== undefined) return this.stamped([TAG.custom, kind.id, this.custom(value, kind.codec)], kind);
    if (kind.adapter !== undefined)
      return this.stamped([TAG.adapted, kind.id, this.adapted(value, kind.adapter)], kind);
    const state = this.state(value, kind);
    // Spreading drops the prototype, and with it any toJSON.
    return this.stamped([TAG.class, kind.id, state === value ? ownCopy(value) : state], kind);
  }

  /** Adds the class's stamp to an instance's node, unless the previous instance of that class had the same stamp. */
  protected stamped(node: unknown[], kind: Kind): unknown[] {
    if (kind.schema === undefined) return node;
    const stamp = kind.schema.learn(kind.codec ? [] : fieldsOf(node[2] as object));
    if (stamp === (this.stamps?.get(kind) ?? NO_STAMP)) return node;
    (this.stamps ??= new Map()).set(kind, stamp);
    return [...node, stamp];
  }

  /** Encodes the properties with these keys. Returns `value` itself if none of them had to change. */
  protected fields(value: Fields, keys: string[]): Fields {
    let encoded = value;
    for (const key of keys) {
      const field = this.fieldOf(value, key);
      if (this.takesAsIs(field)) continue;
      const node = this.child(field, key);
      if (node === field) continue;
      if (encoded === value) encoded = { ...value };
      encoded[key] = node;
    }
    return encoded;
  }

  private node(value: unknown): unknown {
    if (this.takesAsIs(value)) return value;
    if (typeof value === 'object') return this.object(value as object);
    if (value === undefined) return [TAG.undefined];
    if (typeof value === 'number') return [TAG.number, value === 0 ? '-0' : String(value)];
    if (typeof value === 'bigint') return [TAG.bigint, String(value)];
    return this.refuse(`is a ${typeof value}`, `${LEAVE_OUT}, or ${REGISTER}`);
  }

  private child(value: unknown, step: Step): unknown {
    this.path.push(step);
    const node = this.node(value);
    this.path.pop();
    return node;
  }

  private reference(value: object, ordinal: number): unknown {
    if (!this.encoding.includes(value)) return [TAG.reference, ordinal];
    const cure = this.classes.of(value).codec ? 'leave it out in "encode"' : 'break the cycle, or use plain data';
    return this.refuse('is inside its own encoded form', cure);
  }

  private custom(value: object, codec: TypeCodec): unknown {
    this.usedCodec = true;
    this.encoding.push(value);
    const encoded = this.child(codec.encode(value), ENCODED);
    this.encoding.pop();
    return encoded;
  }

  private adapted(value: object, adapter: Adapter): Fields {
    const problem = adapter.problem?.(value);
    if (problem !== undefined) this.refuse(problem.fault, problem.cure);
    this.usedCodec = true;
    if (!adapter.blank) this.encoding.push(value);
    const encoded = this.record(adapter.split(value));
    if (!adapter.blank) this.encoding.pop();
    return encoded;
  }

  /** Encodes all the properties of an object. They must be enumerable, apart from the length of an array. */
  private record(value: object): Fields {
    const keys = Object.keys(value);
    const names = Object.getOwnPropertyNames(value);
    const isArray = Array.isArray(value);
    if (names.length !== keys.length + (isArray ? 1 : 0)) {
      const expected = new Set(isArray ? [...keys, 'length'] : keys);
      const hidden = names.find((name) => !expected.has(name));
      this.refuse('is not enumerable', `make it an ordinary property, or ${REGISTER}`, hidden);
    }
    this.refuseSymbolKeys(value);
    return this.fields(value as Fields, keys);
  }

  private state(value: object, { base }: Kind): unknown {
    if (base === 'Object') return this.record(value);
    if (Array.isArray(value)) return this.array(value);
    if (base === 'Error') return this.error(value);
    const leaf = LEAVES.get(base);
    if (leaf ? leaf.hasFields(value) : hasAddedFields(value)) {
      this.refuse(`is a ${base} with properties of its own`, `move them out of it, or ${REGISTER}`);
    }
    if (leaf) {
      this.room -= (value as Partial<ArrayBuffer>).byteLength ?? 0;
      return [MARK + base, this.isTooLarge ? '' : leaf.write(value)];
    }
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
    if (!isList(value) || isTagged(value)) return [TAG.array, length, { ...this.record(value) }];
    this.refuseSymbolKeys(value);
    let encoded = value;
    for (let index = 0; index < length; index++) {
      const item = getterOf.call(value, index) === undefined ? value[index] : this.fieldOf(value, index);
      if (this.takesAsIs(item)) continue;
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
    const fields = Object.fromEntries(keys.map((key) => [key, this.fieldOf(value, key)]));
    const hidden = keys.filter((key) => !Object.prototype.propertyIsEnumerable.call(value, key));
    return [TAG.error, hidden, this.fields(fields, Object.keys(fields))];
  }

  /** The value of an own property. An accessor is refused, and not run. */
  private fieldOf(owner: object, key: string | number): unknown {
    const property = Object.getOwnPropertyDescriptor(owner, key)!;
    if (property.writable !== undefined) return property.value;
    return this.refuse('is a getter or setter of the object itself', `move it to a class, or ${REGISTER}`, key);
  }

  private refuseSymbolKeys(value: object): void {
    if (Object.getOwnPropertySymbols(value).length > 0) this.refuse('has a symbol key', `delete it, or ${REGISTER}`);
  }

  /** Whether JSON carries the value as it is. */
  private takesAsIs(value: unknown): boolean {
    if (typeof value === 'number') return Number.isFinite(value) && !Object.is(value, -0);
    if (typeof value !== 'string') return typeof value === 'boolean' || value === null;
    this.room -= value.length;
    return true;
  }
}

/** For a Date, Map or Set. Fake timers give each Date a `constructor` of its own, which is no state. */
function hasAddedFields(value: object): boolean {
  return Reflect.ownKeys(value).some((key) => key !== 'constructor' && !isGuard(value, key));
}

function ownCopy(value: object): object {
  return Array.isArray(value) ? [...Array.prototype.values.call(value)] : { ...value };
}

/** Whether an array has every index and no named property. */
function isList(array: readonly unknown[]): boolean {
  // Indices come first, then `length`, then any other names.
  const names = Object.getOwnPropertyNames(array);
  return names.length === array.length + 1 && names[array.length] === 'length';
}

function showStep(step: Step): string {
  if (typeof step === 'number') return `[${step}]`;
  if (typeof step === 'object') return `<${step.place}>`;
  // The keys of a dictionary are data (addresses, ids, tokens), and this message goes to the log.
  return FIELD_NAME.test(step) && !MANY_CAPITALS.test(step) ? `.${step}` : '.<key>';
}
