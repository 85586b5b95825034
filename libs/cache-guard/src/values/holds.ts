import { types } from 'node:util';
import { ownValue } from './encode/properties.js';

/** Whether a value is or holds an object that passes `test`, in its fields and items at any depth. No getter runs. */
export function holds(value: unknown, test: (part: object) => boolean): boolean {
  const parts = new Set([value]);
  for (const part of parts) {
    if (typeof part !== 'object' || part === null || ArrayBuffer.isView(part)) continue;
    if (test(part)) return true;
    const items =
      types.isMap(part) || types.isSet(part) ? [...part] : Object.keys(part).map((key) => ownValue(part, key));
    for (const item of items) if (typeof item === 'object') parts.add(item);
  }
  return false;
}
