import type { Fields } from '../classes/adapter.js';
import type { Document, Model } from './mongoose-types.js';
import { plain, refillDocument } from './mongoose-values.js';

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

const MODEL_KEY = 'mongoose#PopulateOptions#Model';
const isModelKey = (key: PropertyKey): boolean => typeof key === 'symbol' && key.description === MODEL_KEY;

/** Reads a document past its getters and its `toObject` options. */
export function stateOf(document: Document): State {
  const marks = [document, ...document.$getAllSubdocs()].map(marksOf);
  return { values: plain(document._doc) as Fields, selected: document.$__.selected, marks };
}

/** Makes a document as a query does, but without the "init" hooks, which have had their effect on the values. */
export function hydrate(model: Model, { values, selected, marks }: State): Document {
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
