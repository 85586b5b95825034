import type { Fields } from '../classes/adapter.js';
import type { Class } from '../classes/types.js';

/** The parts of a Mongoose schema that the cache reads. */
export interface Schema {
  readonly paths: Record<string, { readonly instance: string; readonly selected?: boolean }>;
  readonly childSchemas: readonly { readonly schema: Schema }[];
  readonly s: { readonly hooks: Record<'_pres' | '_posts', Map<string, { readonly fn: { name: string } }[]>> };
}

/** A Mongoose model. */
export interface Model extends Class<object> {
  readonly modelName: string;
  readonly schema: Schema;
  readonly collection: { readonly name: string };
  readonly db: { readonly name?: string; readonly models: Record<string, Model> };
  readonly base: {
    readonly version?: string;
    readonly Document: Class<{ $__init(values: Fields, options: object): void }>;
  };
}

/** A Mongoose document or subdocument. */
export interface Document {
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
