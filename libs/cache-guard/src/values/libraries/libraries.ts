import type { Recogniser } from '../classes/classes.js';
import { decimal } from './decimal.js';
import { mikroOrmObject } from './mikro-orm.js';
import { moment } from './moment.js';
import { mongooseDocument } from './mongoose.js';
import { objectId } from './object-id.js';
import { sequelizeModel } from './sequelize.js';

const RECOGNISERS = [objectId, decimal, moment, mongooseDocument, sequelizeModel, mikroOrmObject];

/** Knows the classes of common libraries by their looks. It imports none of them, and runs no getter of a stranger. */
export const adapterOf: Recogniser = (type) => {
  for (const recognise of RECOGNISERS) {
    const found = recognise(type);
    if (found !== undefined) return found;
  }
  return undefined;
};
