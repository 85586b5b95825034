import { ownFields, withFields, type Adapter, type Fields } from '../classes/adapter.js';
import type { Class } from '../classes/types.js';
import type { Problem } from '../encode/unkeepable.js';
import { ancestry, hasMembers } from './members.js';
import { definedModelOf, isDerived, PortableOptions, type ModelClass } from './sequelize-options.js';
import { untestedVersion } from './versions.js';

interface Instance {
  dataValues: Fields;
  _options: Fields;
}

const STATE = ['dataValues', '_previousDataValues', 'uniqno', '_changed', 'isNewRecord', '_options', '$model'];
// The rest belongs to the query that made the instance, as its transaction does.
const OPTIONS = /^(?:isNewRecord|raw|attributes|include\w*|_schema\w*)$/;

/** Whether a class extends Sequelize's `Model`. */
export function isSequelizeModel(type: Class): boolean {
  return baseOf(type) !== undefined;
}

/** Sequelize's `Model`, by its public methods. A subclass may override them too. */
function baseOf(type: Class): Class | undefined {
  return ancestry(type).findLast((each) => hasMembers(each, 'getDataValue', 'setDataValue', 'save', 'reload'));
}

/** An instance of a Sequelize model, with those that it includes. */
export function sequelizeModel(type: Class): Adapter<Instance> | Problem | undefined {
  const base = baseOf(type);
  if (base === undefined) return undefined;
  const model = definedModelOf(type as ModelClass);
  const { sequelize } = model;
  const problem = untestedVersion('Sequelize', sequelize.constructor.version, [6], 'call get({ plain: true }) on it');
  if (problem) return problem;
  const portable = new PortableOptions(sequelize, base);
  return {
    library: 'sequelize',
    type: model,
    covers: base,
    identity: JSON.stringify([sequelize.config.database, String(model.getTableName())]),
    // The row of a join table is a field that is named after its model.
    fields: () => [...STATE, ...Object.keys(model.associations), ...Object.keys(sequelize.models)],
    // `toJSON` sends every value that it finds, so one that another deploy mapped and hid must not get here.
    traits: () => Object.keys(model.rawAttributes),
    split(instance) {
      const fields = ownFields(instance);
      const options = Object.entries(instance._options).filter(([name]) => OPTIONS.test(name));
      fields._options = portable.pack(Object.fromEntries(options));
      if (isDerived(instance.constructor as ModelClass)) fields.$model = portable.pack(instance.constructor);
      return fields;
    },
    data: (instance) => ({ ...ownFields(instance, STATE), ...instance.dataValues }),
    blank: () => Object.create(model.prototype),
    join({ $model, ...fields }, instance) {
      if ($model) Object.setPrototypeOf(instance, (portable.unpack($model) as ModelClass).prototype);
      fields._options = portable.unpack(fields._options);
      return withFields(instance, fields);
    },
  };
}
