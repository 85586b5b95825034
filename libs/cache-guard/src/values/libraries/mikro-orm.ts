import { types } from 'node:util';
import type { Class } from '../classes/types.js';
import { ownValue } from '../encode/properties.js';
import type { Problem } from '../encode/unkeepable.js';

/** The members of an entity or an embeddable, of a Collection, and of a Reference or a ScalarReference. */
const MARKS = [
  ['__meta', '__helper'],
  ['loadItems', 'loadCount'],
  ['loadOrFail', 'unwrap'],
];

const MANAGED: Problem = {
  fault: 'is a MikroORM entity, or a part of one, and so belongs to one EntityManager',
  cure: 'cache plain data instead, such as wrap(entity).toObject(), serialize(entities) or a DTO',
};

/** Refuses what MikroORM manages. A copy would be in no identity map, so `flush` would not write its changes. */
export function mikroOrmObject(type: Class): Problem | undefined {
  return isMikroOrmObject(type.prototype as object) ? MANAGED : undefined;
}

/** Whether an object, or a prototype, is a MikroORM entity or a part of one. No getter runs. */
export function isMikroOrmObject(object: object): boolean {
  return MARKS.some((names) => names.every((name) => name in object));
}

/** Whether a value is or holds such an object, in its fields and items at any depth. */
export function holdsMikroOrmObject(value: unknown): boolean {
  const parts = new Set([value]);
  for (const part of parts) {
    if (typeof part !== 'object' || part === null || ArrayBuffer.isView(part)) continue;
    if (isMikroOrmObject(part)) return true;
    const items =
      types.isMap(part) || types.isSet(part) ? [...part] : Object.keys(part).map((key) => ownValue(part, key));
    for (const item of items) if (typeof item === 'object') parts.add(item);
  }
  return false;
}
