// The traits of a class are what shapes its behaviour but is not in its source. Each is given as text that is the
// same in every process that runs the same code.
import { types } from 'node:util';
import { sourceOf } from './class-source.js';
import type { Class } from './types.js';

const MAX_DEPTH = 4;
// Neither changes what an instance does, and both vary between processes: with the order of circular imports, and
// with whether the OpenAPI document has been built.
const IGNORED_METADATA = /^(?:design:|swagger\/)/;
const RANDOM_ID = /[\da-f-]{16,}/g;

/**
 * A name without the id that Nest draws anew in each process: for a mixin, the key of `Reflector.createDecorator`, and
 * the tokens of configurable modules and of global enhancers.
 */
export function stableName(name: string): string {
  return name.replace(RANDOM_ID, '');
}

/** The text of a decorator's settings. It runs no getter, and does not look into instances, which may change. */
export function textOf(value: unknown, depth = MAX_DEPTH): string {
  if (typeof value === 'function') return sourceOf(value);
  if (typeof value !== 'object' || value === null) return JSON.stringify(String(value));
  if (depth === 0 || types.isProxy(value)) return '{}';
  if (types.isMap(value) || types.isSet(value)) return textOf([...value], depth);
  if (!Array.isArray(value) && Object.getPrototypeOf(Object.getPrototypeOf(value) ?? value) !== null) return '{}';
  const properties = Object.entries(Object.getOwnPropertyDescriptors(value));
  return `{${properties.map(([key, property]) => `${key}:${textOf(property.value, depth - 1)}`).join()}}`;
}

/** Whether a decorator, or the compiler on its behalf, left anything in reflect-metadata for this field. */
export function isDecorated(prototype: object, field: string): boolean {
  return (Reflect.getMetadataKeys?.(prototype, field).length ?? 0) > 0;
}

/** What decorators left in reflect-metadata for a class, a prototype or one of its fields, inherited too. */
export function metadataOf(target: object, field?: string): string[] {
  const keys: unknown[] = Reflect.getMetadataKeys?.(target, field!) ?? [];
  return keys
    .filter((key) => typeof key !== 'string' || !IGNORED_METADATA.test(key))
    .map((key) =>
      textOf([field, typeof key === 'string' ? stableName(key) : key, Reflect.getMetadata(key, target, field!)]),
    );
}

/** The members of a prototype that its class's source does not show: those of a mixin, and all of an ES5 class. */
export function addedMembersOf(type: Class): string[] {
  const source = sourceOf(type);
  return Object.entries(Object.getOwnPropertyDescriptors(type.prototype)).flatMap(([name, { value, get, set }]) =>
    [value, get, set]
      .filter((member) => member !== undefined && name !== 'constructor')
      .filter((member) => typeof member !== 'function' || !source.includes(sourceOf(member)))
      .map((member) => `${name}:${textOf(member, 0)}`),
  );
}
