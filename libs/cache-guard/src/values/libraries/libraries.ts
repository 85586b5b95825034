import type { Recogniser } from '../classes/classes.js';
import type { Problem } from '../encode/unkeepable.js';
import { bigNumber } from './big-number.js';
import { decimal } from './decimal.js';
import { mikroOrmObject } from './mikro-orm.js';
import { moment } from './moment.js';
import { mongooseDocument } from './mongoose.js';
import { objectId } from './object-id.js';
import { sequelizeModel } from './sequelize.js';
import { temporal } from './temporal.js';

const RECOGNISERS = [objectId, decimal, bigNumber, moment, temporal, mongooseDocument, sequelizeModel, mikroOrmObject];

const MOVED: Problem = {
  fault: "is of a library's class whose internals are not where the cache expects them",
  cure: 'use a supported version of that library, or plain data',
};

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
