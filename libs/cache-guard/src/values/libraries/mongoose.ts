import { ownFields, withFields, type Adapter, type Fields } from '../classes/adapter.js';
import type { Class } from '../classes/types.js';
import type { Problem } from '../encode/unkeepable.js';
import { hydrate, stateOf } from './mongoose-state.js';
import type { Document, Model, Schema } from './mongoose-types.js';
import { untestedVersion } from './versions.js';

const INTERNALS = ['$__', '_doc', '$isNew', '$$populatedVirtuals'];
const BUILT_IN_HOOKS = ['shardingPluginPostInit', 'virtualPreInit'];

const SUBDOCUMENT: Problem = {
  fault: 'is a Mongoose subdocument apart from its document',
  cure: 'return the whole document, or call toObject() on it',
};
const INIT_HOOKS: Problem = {
  fault: 'is a Mongoose document whose subdocuments have "init" hooks, which would run again on each copy',
  cure: 'call toObject() on it, or query with lean()',
};

/** Whether the instances of a class are Mongoose documents or subdocuments, going by their public methods. */
export function isMongooseDocument(type: Class): boolean {
  return ['markModified', 'modifiedPaths', 'depopulate'].every((name) => name in type.prototype);
}

/** A Mongoose document, with its subdocuments and the documents that populate it. */
export function mongooseDocument(type: Class): Adapter<Document> | Problem | undefined {
  if (!isMongooseDocument(type)) return undefined;
  const model = type as Model;
  if (!model.modelName) return SUBDOCUMENT;
  const problem = untestedVersion('Mongoose', model.base.version, [8, 9], INIT_HOOKS.cure);
  if (problem) return problem;
  if (model.schema.childSchemas.some(({ schema }) => hasInitHooks(schema))) return INIT_HOOKS;
  return {
    library: 'mongoose',
    type,
    // A schema's methods are copied to the model, so none of these classes is the user's.
    covers: type,
    identity: JSON.stringify([model.db.name, model.collection.name, model.modelName]),
    fields: () => ['$state'],
    // A document keeps, and sends, even the values that its schema does not have or would not select.
    traits: () => pathsOf(model.schema),
    split: (document) => Object.assign(ownFields(document, INTERNALS), { $state: stateOf(document) }),
    data: (document) => document.toObject({ virtuals: true, flattenMaps: true, transform: false }),
    join: ({ $state, ...fields }: Fields) => withFields(hydrate(model, $state as never), fields),
  };
}

function hasInitHooks(schema: Schema): boolean {
  return withChildren(schema)
    .flatMap(({ s: { hooks } }) => [...(hooks._pres.get('init') ?? []), ...(hooks._posts.get('init') ?? [])])
    .some(({ fn }) => !BUILT_IN_HOOKS.includes(fn.name));
}

function pathsOf(schema: Schema): string[] {
  return withChildren(schema).flatMap(({ paths }) =>
    Object.entries(paths).map(([path, { instance, selected }]) => `${path}:${instance}:${selected}`),
  );
}

/** A schema may contain itself. */
function withChildren(schema: Schema): Schema[] {
  const all = new Set([schema]);
  for (const each of all) for (const child of each.childSchemas) all.add(child.schema);
  return [...all];
}
