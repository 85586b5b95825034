import { types } from 'node:util';
import { ownValue } from '../support/objects.js';

/** An object with more fields is a table of data, not a service or a set of options. */
const MOST_FIELDS = 100;

/** Whether an object has an object in each of these fields of its own. No getter runs. */
export function holds(candidate: unknown, ...keys: string[]): boolean {
  return isObject(candidate) && keys.every((key) => isObject(ownValue(candidate, key)));
}

/** Whether a value can have fields. */
export function isObject(value: unknown): value is object {
  return Object(value) === value;
}

/** The objects in an object's own fields. No getter runs. */
export function fieldsOf(owner: object): object[] {
  if (types.isProxy(owner) || Array.isArray(owner) || ArrayBuffer.isView(owner)) return [];
  // A module's namespace throws for an export that is not initialised yet.
  const keys = types.isModuleNamespaceObject(owner) ? [] : Object.keys(owner);
  return keys.length > MOST_FIELDS ? [] : keys.map((key) => ownValue(owner, key)).filter(isObject);
}

/** Asks about an object. A proxy may refuse every question, as one does that stands for a part of the current request. */
export function unlessRefused<T>(ask: () => T): T | undefined {
  try {
    return ask();
  } catch {
    return undefined;
  }
}
