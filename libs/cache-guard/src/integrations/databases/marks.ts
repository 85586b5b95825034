import { ownValue } from '../../values/encode/properties.js';

/** Whether an object has an object in each of these fields of its own. No getter runs. */
export function holds(candidate: unknown, ...keys: string[]): boolean {
  return isObject(candidate) && keys.every((key) => isObject(ownValue(candidate, key)));
}

/** Whether a value can have fields. */
export function isObject(value: unknown): value is object {
  return Object(value) === value;
}
