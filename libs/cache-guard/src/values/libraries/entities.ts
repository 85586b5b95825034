import type { Class } from '../classes/types.js';
import { isMikroOrmObject } from './mikro-orm.js';
import { isMongooseDocument } from './mongoose.js';
import { isSequelizeModel } from './sequelize.js';
import { isTypeOrmEntity } from './typeorm.js';

/** Whether a class shows by itself, without its database client, that an ORM can save its instances. */
export function isEntityClass(type: Class): boolean {
  return (
    isTypeOrmEntity(type) || isSequelizeModel(type) || isMongooseDocument(type) || isMikroOrmObject(type.prototype)
  );
}
