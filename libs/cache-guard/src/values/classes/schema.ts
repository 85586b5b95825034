import { types } from 'node:util';
import { sourceOf, type Class } from '../../support/objects.js';
import { digest } from '../digest.js';
import { NO_STAMP } from '../format.js';
import type { Adapter, TypeCodec } from './adapters.js';
import { declaredFieldsOf } from './class-source.js';
import { transformerRulesOf } from './class-transformer.js';

const MAX_FIELDS = 1000;
const LONGEST_NAME = 100;
const STAMP_LENGTH = 8;

const TRAIT_DEPTH = 4;
// Neither changes what an instance does, and both vary between processes: with the order of circular imports, and
// with whether the OpenAPI document has been built.
const IGNORED_METADATA = /^(?:design:|swagger\/)/;
const RANDOM_ID = /[\da-f-]{16,}/g;

/** What is read from a class once. */
interface Declaration {
  readonly fields: ReadonlySet<string>;
  readonly hasDecorators: boolean;
  readonly stamp: string;
}

/**
 * What this process knows of a class beyond its id: its fields, and a stamp of its decorators and added methods.
 * The id is not enough, since most compilers' targets turn a class into `class User {}`.
 */
export class Schema {
  /** The fields that were seen or found declared, each with the stamp of its own metadata. */
  private readonly known = new Map<string, string>();
  /** The fields that an ORM maps. */
  private readonly mapped = new Set<string>();
  private hasDecoratedField = false;
  /** Its field names have proved to be data, so a new one says nothing about the class. */
  private isDictionary = false;
  private cached: Declaration | undefined;

  constructor(
    private readonly prototype: object,
    /** The class, then its parents, without the built-in ones. */
    private readonly lineage: readonly Class[],
    private readonly encoding: { readonly codec?: TypeCodec; readonly adapter?: Adapter } = {},
  ) {}

  /** Notes fields that the class is known to have. */
  declare(fields: readonly string[]): void {
    for (const field of fields) this.mapped.add(field);
  }

  /** Notes the fields of an instance that this process made, and gives the stamp to store with it. */
  learn(fields: readonly string[]): string {
    let { stamp } = this.declaration;
    for (const field of fields) stamp += this.known.get(keyOf(field)) ?? this.add(field);
    return shorten(stamp);
  }

  /** The stamp that a stored instance with these fields must have; `undefined` if one is not known on this class. */
  expect(fields: readonly string[]): string | undefined {
    return fields.every((field) => this.has(field)) ? this.learn(fields) : undefined;
  }

  /** Whether it reads an instance with no stamp although it writes one, as 0.1.0 stamped no `encode`. */
  get readsUnstamped(): boolean {
    return this.encoding.codec !== undefined && !this.declaration.hasDecorators;
  }

  private has(field: string): boolean {
    if (this.isDictionary || this.known.has(keyOf(field)) || this.mapped.has(field)) return true;
    return this.declaration.fields.has(field) || isDecorated(this.prototype, field);
  }

  private add(field: string): string {
    if (this.isDictionary) return stampOf(metadataOf(this.prototype, field));
    if (this.known.size >= MAX_FIELDS) {
      // A class with decorators may have something to hide, so it starts again instead.
      this.isDictionary = !this.declaration.hasDecorators && !this.hasDecoratedField;
      this.known.clear();
    }
    this.hasDecoratedField ||= isDecorated(this.prototype, field);
    const stamp = stampOf(metadataOf(this.prototype, field));
    this.known.set(keyOf(field), stamp);
    return stamp;
  }

  /** Read at first use, not at start-up, when an ORM may still be adding to the class. */
  private get declaration(): Declaration {
    return (this.cached ??= this.readDeclaration());
  }

  private readDeclaration(): Declaration {
    const { prototype, lineage } = this;
    const { codec, adapter } = this.encoding;
    const rules = transformerRulesOf(lineage);
    const decorators = [...rules.map((rule) => traitText(rule)), ...metadataOf(lineage[0]!), ...metadataOf(prototype)];
    const behaviour = codec ? [traitText(Reflect.get(codec, 'encode'))] : lineage.flatMap(addedMembersOf);
    return {
      fields: new Set([
        ...lineage.flatMap((type) => declaredFieldsOf(sourceOf(type))),
        ...rules.flatMap(({ propertyName }) => propertyName ?? []),
        ...(adapter?.fields() ?? []),
      ]),
      hasDecorators: decorators.length > 0,
      stamp: stampOf([...decorators, ...behaviour, ...(adapter?.traits?.() ?? [])]),
    };
  }
}

function stampOf(traits: readonly string[]): string {
  return traits.length === 0 ? NO_STAMP : digest(JSON.stringify(traits)).slice(0, STAMP_LENGTH);
}

function shorten(stamps: string): string {
  return stamps.length > STAMP_LENGTH ? stampOf([stamps]) : stamps;
}

/** A name may be data of any length. */
function keyOf(field: string): string {
  return field.length > LONGEST_NAME ? digest(field) : field;
}

// The traits of a class are what shapes its behaviour but is not in its source. Each is given as text that is the
// same in every process that runs the same code.

/**
 * A name without the id that Nest draws anew in each process: for a mixin, the key of `Reflector.createDecorator`, and
 * the tokens of configurable modules and of global enhancers.
 */
export function stableName(name: string): string {
  return name.replace(RANDOM_ID, '');
}

/** The text of a decorator's settings. It runs no getter, and does not look into instances, which may change. */
export function traitText(value: unknown, depth = TRAIT_DEPTH): string {
  if (typeof value === 'function') return sourceOf(value);
  if (typeof value !== 'object' || value === null) return JSON.stringify(String(value));
  if (depth === 0 || types.isProxy(value)) return '{}';
  if (types.isMap(value) || types.isSet(value)) return traitText([...value], depth);
  if (!Array.isArray(value) && Object.getPrototypeOf(Object.getPrototypeOf(value) ?? value) !== null) return '{}';
  const properties = Object.entries(Object.getOwnPropertyDescriptors(value));
  return `{${properties.map(([key, property]) => `${key}:${traitText(property.value, depth - 1)}`).join()}}`;
}

/** Whether a decorator, or the compiler on its behalf, left anything in reflect-metadata for this field. */
function isDecorated(prototype: object, field: string): boolean {
  return (Reflect.getMetadataKeys?.(prototype, field).length ?? 0) > 0;
}

/** What decorators left in reflect-metadata for a class, a prototype or one of its fields, inherited too. */
export function metadataOf(target: object, field?: string): string[] {
  const keys: unknown[] = Reflect.getMetadataKeys?.(target, field!) ?? [];
  return keys
    .filter((key) => typeof key !== 'string' || !IGNORED_METADATA.test(key))
    .map((key) =>
      traitText([field, typeof key === 'string' ? stableName(key) : key, Reflect.getMetadata(key, target, field!)]),
    );
}

/** The members of a prototype that its class's source does not show: those of a mixin, and all of an ES5 class. */
export function addedMembersOf(type: Class): string[] {
  const source = sourceOf(type);
  return Object.entries(Object.getOwnPropertyDescriptors(type.prototype)).flatMap(([name, { value, get, set }]) =>
    [value, get, set]
      .filter((member) => member !== undefined && name !== 'constructor')
      .filter((member) => typeof member !== 'function' || !source.includes(sourceOf(member)))
      .map((member) => `${name}:${traitText(member, 0)}`),
  );
}
