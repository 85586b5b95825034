import { inspect } from 'node:util';
import { ownValue, sourceOf, type Class } from '../../support/objects.js';
import type { Fields, Problem } from '../classes/adapters.js';
import type { Recogniser } from '../classes/classes.js';
import { isMongooseDocument, mongooseDocument } from './mongoose.js';
import { bigNumber, decimal, moment, objectId, temporal } from './scalars.js';
import { isSequelizeModel, sequelizeModel } from './sequelize.js';
import { isTypeOrmEntity } from './typeorm.js';

const RECOGNISERS = [objectId, decimal, bigNumber, moment, temporal, mongooseDocument, sequelizeModel, mikroOrmObject];

const MOVED: Problem = {
  fault: "is of a library's class whose internals are not where the cache expects them",
  cure: 'use a supported version of that library, or plain data',
};

/** The members of an entity or an embeddable, of a Collection, and of a Reference or a ScalarReference. */
const MIKRO_ORM_MEMBERS = [
  ['__meta', '__helper'],
  ['loadItems', 'loadCount'],
  ['loadOrFail', 'unwrap'],
];

const MIKRO_ORM_OBJECT: Problem = {
  fault: 'is a MikroORM entity, or a part of one, and so belongs to one EntityManager',
  cure: 'cache plain data instead, such as wrap(entity).toObject(), serialize(entities) or a DTO',
};

// Prisma marks its proxies with nothing but the function that prints them, which spreads `this` and deletes itself.
const PRISMA_PRINTER = /\{\s*\.\.\.this\s*\}[^]*\bdelete\b/;

/** Knows the classes of common libraries by their looks. It imports none of them, and runs no getter of a stranger. */
export const adapterOf: Recogniser = (type) => {
  try {
    for (const recognise of RECOGNISERS) {
      const found = recognise(type);
      if (found !== undefined) return found;
    }
    return undefined;
  } catch {
    return MOVED;
  }
};

/** Whether a class shows by itself, without its database client, that an ORM can save its instances. */
export function isEntityClass(type: Class): boolean {
  return (
    isTypeOrmEntity(type) || isSequelizeModel(type) || isMongooseDocument(type) || isMikroOrmObject(type.prototype)
  );
}

/** Refuses what MikroORM manages. A copy would be in no identity map, so `flush` would not write its changes. */
function mikroOrmObject(type: Class): Problem | undefined {
  return isMikroOrmObject(type.prototype as object) ? MIKRO_ORM_OBJECT : undefined;
}

/** Whether an object, or a prototype, is a MikroORM entity or a part of one. No getter runs. */
export function isMikroOrmObject(object: object): boolean {
  return MIKRO_ORM_MEMBERS.some((names) => names.every((name) => name in object));
}

/** The fields of a row that `$extends` has wrapped in a proxy, the computed ones too. `undefined` for any other proxy. */
export function dataOfPrismaResult(proxy: object): Fields | undefined {
  const printer = ownValue(proxy, inspect.custom);
  if (typeof printer !== 'function' || !PRISMA_PRINTER.test(sourceOf(printer))) return undefined;
  return Object.fromEntries(Object.entries(proxy));
}
