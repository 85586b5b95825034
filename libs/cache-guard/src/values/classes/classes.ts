import { chainOf, classOf, containsObject, isLiteral, type Class } from '../../support/objects.js';
import type { Adapter, KnownType, MappedClass, Problem } from './adapters.js';
import { transformerProblem } from './class-transformer.js';
import { adaptedKind, BARE, customKind, ERRORS, kindOf, type Kind } from './kind.js';

const MAX_CLASSES = 10_000;

/** Says how to keep a class if it is one of a certain library's, or why it cannot be kept. */
export type Recogniser = (type: Class) => Adapter | Problem | undefined;

/** An entity with no class, whose rows are plain objects. */
export interface PlainEntity {
  readonly primaryKey: readonly string[];
  /** The fields that a row has unless the query selects others. */
  readonly selected: readonly string[];
  /** All of its columns and relations. */
  readonly fields: readonly string[];
}

/** The classes that one cache knows: those in `types`, those that its ORMs map, and those it has met in values. */
export class Classes {
  readonly plainEntities = new PlainEntities();
  /** The classes that were met, by prototype and by id. */
  private readonly byPrototype = new WeakMap<object, Kind>();
  private readonly byId = new Map<string, Kind>();
  /** The mapped classes, which may never be cached. Until they are, sharing an id with another class is no fault. */
  private readonly expected = new Map<string, Set<Kind>>();
  /** Every class that was examined, met or not. */
  private readonly kinds = new WeakMap<object, Kind>();

  constructor(
    types: readonly KnownType[],
    private readonly recognise?: Recogniser,
    private readonly isEntityClass?: (type: Class) => boolean,
  ) {
    for (const type of types) if (typeof type !== 'function') this.add(type.type.prototype, customKind(type));
    for (const type of [...ERRORS, ...types]) {
      this.meet(
        typeof type === 'function' ? this.kindOf(type.prototype as object, type) : this.kindOf(type.type.prototype),
      );
    }
  }

  /** How to keep this object. Its class is known from then on. */
  of(value: object): Kind {
    const prototype = Object.getPrototypeOf(value) as object | null;
    return prototype === null ? BARE : (this.byPrototype.get(prototype) ?? this.learn(prototype));
  }

  /** The first class that was met under this id, or else the only mapped one. */
  named(id: string): Kind | undefined {
    const met = this.byId.get(id);
    if (met !== undefined) return checked(met);
    const [only, other] = this.expected.get(id) ?? [];
    return only !== undefined && other === undefined ? checked(only) : undefined;
  }

  /** Whether a class of this name is known, in whatever version. */
  hasName(name: string): boolean {
    return [...this.byId.keys(), ...this.expected.keys()].some((id) => id.startsWith(`${name}#`));
  }

  /** Makes an ORM's class readable before any value has held it. */
  expect({ type, fields = [], isEntity, adapter }: MappedClass): void {
    const prototype = type.prototype as object;
    const kind = this.kindOf(prototype, type);
    const kinds = [kind];
    if (adapter && !kind.adapter && !kind.codec) {
      kinds.push(adaptedKind(adapter));
      this.kinds.set(prototype, kinds[1]!);
      this.byPrototype.delete(prototype);
    }
    for (const each of kinds) {
      each.schema?.declare(fields);
      each.isEntity ||= isEntity === true;
      if (typeof each.id === 'string') this.expected.set(each.id, (this.expected.get(each.id) ?? new Set()).add(each));
    }
  }

  /** Notes that a value holds this class, so that its id can come to mean no other. */
  meet(kind: Kind): void {
    if (kind.isMet || typeof kind.id !== 'string') return;
    kind.isMet = true;
    const first = this.byId.get(kind.id);
    if (first !== undefined && first.prototype !== kind.prototype) {
      // Stored text could mean either of the two, so neither is written or read again.
      first.problem = kind.problem = {
        fault: `is an instance of one of two classes with the same name and source (${kind.id})`,
        cure: 'give each a name of its own, and define it only once',
      };
    } else if (first === undefined && this.byId.size >= MAX_CLASSES) {
      kind.problem = { fault: `is of a new class, and ${MAX_CLASSES} are known already`, cure: 'use plain data' };
    } else {
      this.byId.set(kind.id, kind);
    }
  }

  private learn(prototype: object): Kind {
    const kind = checked(this.kindOf(prototype));
    this.byPrototype.set(prototype, kind);
    this.meet(kind);
    return kind;
  }

  private kindOf(prototype: object, type = classOf(prototype)): Kind {
    let kind = this.kinds.get(prototype);
    if (kind !== undefined) return kind;
    const found = type && this.recognise?.(type);
    if (found === undefined) kind = kindOf(prototype, this.hasCodec, type);
    else if ('fault' in found) kind = { prototype, base: 'Object', problem: found };
    // A library may derive a class for one query. Its instances are kept as those of the class that it came from.
    else kind = found.type.prototype === prototype ? adaptedKind(found) : this.kindOf(found.type.prototype, found.type);
    return this.add(prototype, kind);
  }

  /** An instance of an entity's subclass can be saved too. */
  private add(prototype: object, kind: Kind): Kind {
    const isEntity = (link: object): boolean => {
      const type = classOf(link);
      return this.kinds.get(link)?.isEntity || (type !== undefined && this.isEntityClass?.(type) === true);
    };
    if (chainOf(prototype).some(isEntity)) kind.isEntity = true;
    this.kinds.set(prototype, kind);
    return kind;
  }

  private readonly hasCodec = (prototype: object): boolean => this.kinds.get(prototype)?.codec !== undefined;
}

/** Asks about class-transformer. That lists all loaded modules, so it waits until a value or an entry holds the class. */
function checked(kind: Kind): Kind {
  if (kind.isChecked || kind.schema === undefined) return kind;
  kind.isChecked = true;
  kind.problem ??= transformerProblem();
  return kind;
}

/** The entities with no class that one cache's ORMs map. Their rows can be told only by their fields. */
class PlainEntities {
  private readonly known = new Map<string, PlainEntity>();

  get isEmpty(): boolean {
    return this.known.size === 0;
  }

  add(entity: PlainEntity): void {
    this.known.set(JSON.stringify(entity), entity);
  }

  /** Whether a value holds, at any depth, what could be a row of one of them. */
  areIn(value: unknown): boolean {
    const entities = [...this.known.values()];
    return containsObject(value, (part) => isLiteral(part) && entities.some((entity) => isRowOf(entity, part)));
  }
}

/** A whole row, whatever was added to it, or the key with some of the other fields and nothing else. */
function isRowOf({ primaryKey, selected, fields }: PlainEntity, object: object): boolean {
  const has = (field: string): boolean => Object.hasOwn(object, field);
  if (!primaryKey.every(has)) return false;
  const others = Object.keys(object).filter((key) => !primaryKey.includes(key));
  const mapped = others.filter((key) => fields.includes(key));
  return mapped.length > 0 && (mapped.length === others.length || selected.every(has));
}
