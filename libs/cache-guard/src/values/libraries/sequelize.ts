import { isLiteral, lineageOf, type Class } from '../../support/objects.js';
import {
  hasMembers,
  mapFields,
  ownFields,
  untestedVersion,
  withFields,
  type Adapter,
  type Fields,
  type Problem,
} from '../classes/adapters.js';

/** A Sequelize connection, with its models by name. */
interface Sequelize {
  readonly constructor: { readonly version?: string };
  readonly config: { readonly database?: string };
  readonly models: Record<string, ModelClass>;
}

/** A model, or the subclass that its `scope` or `schema` derives. */
interface ModelClass extends Class<object> {
  readonly sequelize: Sequelize;
  readonly rawAttributes: object;
  readonly associations: Record<string, unknown>;
  readonly _scope?: object;
  readonly _schema?: string | null;
  readonly _schemaDelimiter?: string;
  getTableName(): unknown;
  scope(scope: unknown): ModelClass;
  schema(name: unknown, delimiter: unknown): ModelClass;
}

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
  return lineageOf(type.prototype as object).findLast((each) =>
    hasMembers(each, 'getDataValue', 'setDataValue', 'save', 'reload'),
  );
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

/** The model that was defined, for one that may be derived from it. */
function definedModelOf(type: ModelClass): ModelClass {
  const lineage = lineageOf(type.prototype as object) as ModelClass[];
  // A model may be named `Model` or `Object`, like its base classes, which have no connection.
  return lineage.findLast((each) => each.name === type.name && each.sequelize !== undefined)!;
}

/** Whether `scope` or `schema` made this model. */
function isDerived(type: ModelClass): boolean {
  return definedModelOf(type) !== type;
}

/**
 * Turns the options that an instance was found with into data and back, since its `toJSON` and `reload` go by them.
 * Models, associations and operators are kept by name.
 */
class PortableOptions {
  // The rows of one query share their includes, and go on sharing them.
  private readonly packed = new WeakMap<object, unknown>();
  private readonly unpacked = new WeakMap<object, unknown>();

  constructor(
    private readonly sequelize: Sequelize,
    private readonly base: Class,
  ) {}

  pack(value: unknown): unknown {
    return once(this.packed, value, (part) => {
      if (Array.isArray(part)) return part.map((item) => this.pack(item));
      if (typeof part === 'function') return part.prototype instanceof this.base ? this.packModel(part as never) : part;
      if (isLiteral(part)) return this.packLiteral(part);
      const { source, as } = part as { source?: ModelClass; as: string };
      return source?.associations?.[as] === part ? { $association: [source.name, as] } : part;
    });
  }

  unpack(value: unknown): unknown {
    return once(this.unpacked, value, (part) => {
      if (Array.isArray(part)) return part.map((item) => this.unpack(item));
      if (!isLiteral(part)) return part;
      const { $model, $association, $operators, ...fields } = mapFields(part, (field) => this.unpack(field));
      if ($model) return this.unpackModel($model as string, fields);
      if ($association) return this.unpackAssociation($association as [string, string]);
      for (const [name, operand] of Object.entries($operators ?? {})) Reflect.set(fields, Symbol.for(name), operand);
      return fields;
    });
  }

  private packLiteral(options: Fields): Fields {
    // The parent of an include leads up to the whole query, and Sequelize sets it anew for the next one.
    const entries = Object.entries(options).filter(([key]) => key !== 'parent' || typeof options.model !== 'function');
    const operators = Object.getOwnPropertySymbols(options).map((key) => [key.description, Reflect.get(options, key)]);
    if (operators.length > 0) entries.push(['$operators', Object.fromEntries(operators)]);
    return mapFields(Object.fromEntries(entries), (field) => this.pack(field));
  }

  private packModel(model: ModelClass): Fields {
    if (!isDerived(model)) return { $model: model.name };
    const schema = model._schema === definedModelOf(model)._schema ? null : [model._schema, model._schemaDelimiter];
    return { $model: model.name, scope: this.pack(model._scope), schema };
  }

  private unpackModel(name: string, { scope, schema }: Fields): ModelClass {
    const model = this.sequelize.models[name];
    if (model === undefined) throw new RangeError('A stored model is not defined here.');
    const placed = Array.isArray(schema) ? model.schema(schema[0], schema[1]) : model;
    return scope ? placed.scope(scope) : placed;
  }

  private unpackAssociation([model, name]: [string, string]): unknown {
    const association = this.unpackModel(model, {}).associations[name];
    if (association === undefined) throw new RangeError('A stored association is not defined here.');
    return association;
  }
}

function once(results: WeakMap<object, unknown>, value: unknown, make: (part: object) => unknown): unknown {
  if (Object(value) !== value) return value;
  if (!results.has(value as object)) results.set(value as object, make(value as object));
  return results.get(value as object);
}
