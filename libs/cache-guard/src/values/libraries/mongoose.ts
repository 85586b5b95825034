import { isLiteral, type Class } from '../../support/objects.js';
import {
  mapFields,
  ownFields,
  untestedVersion,
  withFields,
  type Adapter,
  type Fields,
  type Problem,
} from '../classes/adapters.js';

/** The parts of a Mongoose schema that the cache reads. */
interface MongooseSchema {
  readonly paths: Record<string, { readonly instance: string; readonly selected?: boolean }>;
  readonly childSchemas: readonly { readonly schema: MongooseSchema }[];
  readonly s: { readonly hooks: Record<'_pres' | '_posts', Map<string, { readonly fn: { name: string } }[]>> };
}

/** A Mongoose model. */
interface Model extends Class<object> {
  readonly modelName: string;
  readonly schema: MongooseSchema;
  readonly collection: { readonly name: string };
  readonly db: { readonly name?: string; readonly models: Record<string, Model> };
  readonly base: {
    readonly version?: string;
    readonly Document: Class<{ $__init(values: Fields, options: object): void }>;
  };
}

/** A Mongoose document or subdocument. */
interface Document {
  $isNew: boolean;
  _doc: Fields;
  $locals: Fields;
  $$populatedVirtuals?: Fields;
  readonly $isSubdocument?: boolean;
  readonly $__: {
    selected?: Fields;
    locals?: Fields;
    shardval?: Fields;
    validationError?: unknown;
    wasPopulated?: { value: unknown };
    populated?: Record<string, { value: unknown; options?: Fields }>;
    activePaths: { paths: Record<string, string> } & Record<string, (path: string) => void>;
  };
  $getAllSubdocs(): Document[];
  toObject(options: object): Fields;
}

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

const MODEL_KEY = 'mongoose#PopulateOptions#Model';
const isModelKey = (key: PropertyKey): boolean => typeof key === 'symbol' && key.description === MODEL_KEY;

/** What a document or a subdocument has beside its values. Whatever is as usual is left out. */
interface Marks {
  isNew?: true;
  locals?: Fields;
  virtuals?: Fields;
  /** Its shard key as it was loaded, by which `save` finds it. */
  shard?: Fields;
  /** The paths that are changed or were filled with their defaults, which `save` would write. */
  unsaved?: [path: string, state: string][];
  populated?: [path: string, ids: unknown, model: string | undefined, isLean: boolean][];
  /** Its id in the document that it populates. */
  populates?: unknown;
}

/** All that makes a document what it is. */
interface State {
  readonly values: Fields;
  readonly selected?: Fields;
  /** Those of the document, then of each subdocument. */
  readonly marks: Marks[];
}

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

function hasInitHooks(schema: MongooseSchema): boolean {
  return withChildren(schema)
    .flatMap(({ s: { hooks } }) => [...(hooks._pres.get('init') ?? []), ...(hooks._posts.get('init') ?? [])])
    .some(({ fn }) => !BUILT_IN_HOOKS.includes(fn.name));
}

function pathsOf(schema: MongooseSchema): string[] {
  return withChildren(schema).flatMap(({ paths }) =>
    Object.entries(paths).map(([path, { instance, selected }]) => `${path}:${instance}:${selected}`),
  );
}

/** A schema may contain itself. */
function withChildren(schema: MongooseSchema): MongooseSchema[] {
  const all = new Set([schema]);
  for (const each of all) for (const child of each.childSchemas) all.add(child.schema);
  return [...all];
}

/** Reads a document past its getters and its `toObject` options. */
function stateOf(document: Document): State {
  const marks = [document, ...document.$getAllSubdocs()].map(marksOf);
  return { values: plain(document._doc) as Fields, selected: document.$__.selected, marks };
}

/** Makes a document as a query does, but without the "init" hooks, which have had their effect on the values. */
function hydrate(model: Model, { values, selected, marks }: State): Document {
  const options = { skipId: true, isNew: false, willInit: true, defaults: false };
  const document: Document = Reflect.construct(model, [undefined, selected, options]);
  // Before the values are cast, or a populated path would be cast to its ids.
  markPopulated(document, marks[0]!, model);
  // A copy, since casting may change what it is given.
  model.base.Document.prototype.$__init.call(document, plain(values) as Fields, {});
  refillDocument(document, values);
  [document, ...document.$getAllSubdocs()].forEach((each, index) => mark(each, marks[index]!, model));
  return document;
}

function marksOf({ $isNew, $__, $$populatedVirtuals }: Document): Marks {
  const unsaved = Object.entries($__.activePaths.paths).filter(([, how]) => how === 'modify' || how === 'default');
  const marks: Marks = {};
  if ($isNew) marks.isNew = true;
  if (Object.keys($__.locals ?? {}).length > 0) marks.locals = $__.locals;
  if ($$populatedVirtuals) marks.virtuals = plain($$populatedVirtuals) as Fields;
  if ($__.shardval) marks.shard = $__.shardval;
  if (unsaved.length > 0) marks.unsaved = unsaved;
  if ($__.wasPopulated) marks.populates = $__.wasPopulated.value;
  for (const [path, { value, options = {} }] of Object.entries($__.populated ?? {})) {
    const model = Reflect.get(options, Object.getOwnPropertySymbols(options).find(isModelKey) ?? 'model');
    const isLean = Boolean((options.options as Fields | undefined)?.lean);
    (marks.populated ??= []).push([path, plain(value), model?.modelName, isLean]);
  }
  return marks;
}

function mark(document: Document, marks: Marks, model: Model): void {
  const { activePaths } = document.$__;
  for (const [path, how] of marks.unsaved ?? []) activePaths[how === 'modify' ? how : 'default']!(path);
  document.$isNew = marks.isNew ?? false;
  if (marks.locals) document.$locals = marks.locals;
  if (marks.virtuals) document.$$populatedVirtuals = marks.virtuals;
  if (marks.shard) document.$__.shardval = marks.shard;
  if ('populates' in marks) document.$__.wasPopulated = { value: marks.populates };
  markPopulated(document, marks, model);
}

function markPopulated(document: Document, { populated = [] }: Marks, { db }: Model): void {
  for (const [path, value, name, lean] of populated) {
    const model = db.models[name!];
    // Mongoose looks the model up under a symbol that it keeps to itself.
    const get = (own: object, key: PropertyKey): unknown => (isModelKey(key) ? model : Reflect.get(own, key));
    const options = new Proxy({ path, model, options: { lean } }, { get }) as Fields;
    (document.$__.populated ??= {})[path] = { value, options };
  }
}

/** Values as the driver would give them, except that a populating document stays one. */
function plain(value: unknown): unknown {
  if (typeof value !== 'object' || value === null) return value;
  const marked = value as Document & { $isMongooseMap?: true; isMongooseBuffer?: true; toObject(): unknown };
  if (marked.$isSubdocument) return plain(marked._doc);
  if (marked.isMongooseBuffer) return marked.toObject();
  if (marked.$isMongooseMap) return plain(Object.fromEntries(Map.prototype.entries.call(value)));
  // Mongoose's arrays are proxies, which apply the schema's getters to their items.
  if (Array.isArray(value)) return Array.from(Reflect.get(value, '__array') ?? value, plain);
  return isLiteral(value) ? mapFields(value, plain) : value;
}

/**
 * Keeps the subdocuments, arrays, maps and buffers that casting made, and puts exactly the stored values in them.
 * Casting alone would add defaults, change the order, and make documents of the rows that `populate` gave with `lean`.
 */
function refill(cast: unknown, values: unknown): unknown {
  const made = cast as (Document & { __array?: unknown[]; isMongooseBuffer?: true }) | undefined;
  if (made?.isMongooseBuffer) return made;
  if (Array.isArray(values) && Array.isArray(made)) {
    const items = made.__array ?? made;
    values.forEach((value, index) => (items[index] = refill(items[index], value)));
    return made;
  }
  if (!isLiteral(values)) return values;
  if (made instanceof Map) {
    const { get, set } = Map.prototype;
    for (const [key, value] of Object.entries(values)) set.call(made, key, refill(get.call(made, key), value));
    return made;
  }
  if (made?.$isSubdocument) return refillDocument(made, values);
  if (!isLiteral(cast)) return values;
  return Object.fromEntries(Object.entries(values).map(([key, value]) => [key, refill(cast[key], value)]));
}

/** Gives a document that was cast from these values exactly these values. */
function refillDocument(document: Document, values: Fields): Document {
  document._doc = refill(document._doc, values) as Fields;
  document.$__.validationError = undefined;
  return document;
}
