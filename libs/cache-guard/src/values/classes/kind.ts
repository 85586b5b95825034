import { chainOf, classOf, isNative, lineageOf, ownValue, sourceOf, type Class } from '../../support/objects.js';
import { digest } from '../digest.js';
import { LEAVES } from '../format.js';
import { REGISTER, type Adapter, type Problem, type TypeCodec } from './adapters.js';
import { hasPrivateState, membersOf, suspectsAmong, type Member } from './class-source.js';
import { Schema } from './schema.js';

/** How the objects with one prototype are kept. */
export interface Kind {
  readonly prototype: object | null;
  /** The name of the built-in class that holds their state. */
  readonly base: string;
  /** Names the prototype in stored text: `null` for no prototype, `undefined` where `base` says it all. */
  readonly id?: string | null;
  readonly codec?: TypeCodec;
  readonly adapter?: Adapter;
  /** Set for every class that is not built in. */
  readonly schema?: Schema;
  /** The members that may read state which is kept outside the instance. Each instance is checked with them. */
  readonly suspects?: readonly Member[];
  /** Set where they cannot be kept. */
  problem?: Problem;
  /** A value has held it, or it is in `types`. */
  isMet?: boolean;
  /** It has been asked whether class-transformer's rules for them can be read. */
  isChecked?: boolean;
  /** An ORM can save them. */
  isEntity?: boolean;
}

/** The engine's own error classes that every cache knows. */
export const ERRORS = [EvalError, RangeError, ReferenceError, SyntaxError, TypeError, URIError, AggregateError];

const EXTENSIBLE = new Set(['Object', 'Array', 'Error', 'Date', 'Map', 'Set']);
const HASH_LENGTH = 12;

/** The kind of objects that have no prototype. */
export const BARE: Kind = { prototype: null, base: 'Object', id: null };

/** The kind of a class that brings its own encoding. */
export function customKind(codec: TypeCodec): Kind {
  const { type } = codec;
  const prototype = type.prototype as object;
  const schema = new Schema(prototype, [type, ...parentsOf(prototype)], { codec });
  return { prototype, base: 'Object', id: idOf(type, [sourceOf(type)]), codec, schema };
}

/** The kind of a class that a library's adapter takes apart and rebuilds. */
export function adaptedKind(adapter: Adapter): Kind {
  const { library, type, covers, identity = '' } = adapter;
  const prototype = type.prototype as object;
  const lineage = [type, ...parentsOf(prototype)];
  const sources = lineage.map(sourceOf);
  if (sources.slice(0, covers && lineage.indexOf(covers)).some(hasPrivateState)) {
    const fault = `is an instance of ${type.name}, which has #private state`;
    return { prototype, base: 'Object', problem: { fault, cure: REGISTER } };
  }
  const id = `${library}:${idOf(type, [...sources, identity])}`;
  return { prototype, base: 'Object', id, adapter, schema: new Schema(prototype, lineage, { adapter }) };
}

/** Works out how to keep the objects with this prototype. `type` is its class, where the prototype does not say. */
export function kindOf(prototype: object, hasCodec: (prototype: object) => boolean, type = classOf(prototype)): Kind {
  // Fake timers put a subclass in the place of Date.
  if (prototype === Date.prototype) return { prototype, base: 'Date' };
  const refuse = (fault: string, cure = REGISTER): Kind => ({ prototype, base: 'Object', problem: { fault, cure } });
  const chain = chainOf(prototype);
  // Through descriptors, since a getter must not run on a prototype.
  const has = (method: PropertyKey): boolean => chain.some((link) => typeof ownValue(link, method) === 'function');
  if (has('then')) return refuse('is a promise', 'await it first');
  if (has('pipe') || has(Symbol.asyncIterator)) return refuse('is a stream', 'read it to its end first');
  if (type === undefined) {
    // Fastify makes queries and parameters so, as a faster Object.create(null).
    const isEmpty = chain.length === 1 && Reflect.ownKeys(prototype).length === 0;
    return isEmpty ? BARE : refuse('cannot be rebuilt, as its prototype names no class');
  }

  const instance = `is an instance of ${type.name || 'an unnamed class'}`;
  const sources: string[] = [];
  const links: object[] = [];
  let base = 'Object';
  for (const link of chain) {
    const owner = link === prototype ? type : classOf(link);
    if (hasCodec(link)) return refuse(`${instance}, and only its parent class is in "types"`);
    if (owner === undefined || !isBuiltIn(owner)) links.push(link);
    if (owner === undefined) continue;
    if (!isBuiltIn(owner)) sources.push(sourceOf(owner));
    else if (ERRORS.some(({ name }) => name === owner.name)) sources.push(owner.name);
    else {
      base = owner.name;
      break;
    }
  }

  if (sources.length === 0 && (EXTENSIBLE.has(base) || LEAVES.has(base))) return { prototype, base };
  if (!EXTENSIBLE.has(base)) return refuse(`${instance}, whose state is inside the engine`);
  const members = membersOf(links);
  const added = members.map(({ source }) => source).filter((text) => !sources.some((body) => body.includes(text)));
  if ([...sources, ...added].some(hasPrivateState)) return refuse(`${instance}, which has #private state`);
  // Another realm's TypeError is kept as this one's, like its Date or Map.
  const local = isNative(type) ? ERRORS.find(({ name }) => name === type.name) : undefined;
  const schema = isNative(type) ? undefined : new Schema(prototype, [type, ...parentsOf(prototype)]);
  // The fields of an Array, a Map and the like are not all of its state, so a copy of them says nothing.
  const suspects = base === 'Object' || base === 'Error' ? suspectsAmong(members) : [];
  return { prototype: local?.prototype ?? prototype, base, id: idOf(type, sources), schema, suspects };
}

function idOf(type: Class, sources: string[]): string {
  return `${type.name}#${digest(JSON.stringify(sources)).slice(0, HASH_LENGTH)}`;
}

function isBuiltIn(type: Class): boolean {
  return type === Buffer || type === URL || isNative(type);
}

function parentsOf(prototype: object): Class[] {
  return lineageOf(Object.getPrototypeOf(prototype)).filter((parent) => !isBuiltIn(parent));
}
