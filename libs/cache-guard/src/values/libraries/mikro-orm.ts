import type { Class } from '../classes/types.js';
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
