import { createRequire } from 'node:module';
import type { Class } from './types.js';

/** What one decorator of class-transformer recorded. One on the class itself has no `propertyName`. */
export interface TransformerRule {
  readonly table: string;
  readonly propertyName?: string;
  readonly options?: unknown;
  readonly callback?: unknown;
}

type Recorded = { propertyName?: string; options?: unknown; transformFn?: unknown; typeFunction?: unknown };
type Storage = Record<string, Map<Class, Map<unknown, Recorded | Recorded[]>> | undefined>;

const STORAGE_FILE = /class-transformer[\\/]cjs[\\/]storage\.js$/;
const TABLES = ['_excludeMetadatas', '_exposeMetadatas', '_transformMetadatas', '_typeMetadatas'];

/** The `@Exclude`, `@Expose`, `@Transform` and `@Type` rules of these classes. */
export function transformerRulesOf(types: readonly Class[]): TransformerRule[] {
  const rulesIn = (storage: Storage, table: string): TransformerRule[] =>
    types
      .flatMap((type) => [...(storage[table]?.get(type)?.values() ?? [])].flat())
      .map(({ propertyName, options, transformFn, typeFunction }) => {
        return { table, propertyName, options, callback: transformFn ?? typeFunction };
      });
  return storages().flatMap((storage) => TABLES.flatMap((table) => rulesIn(storage, table)));
}

/** Looks among the loaded modules: an import would need the package, and might find another copy than the app's. */
function storages(): Storage[] {
  const { cache = {} } = createRequire(process.execPath);
  return Object.keys(cache)
    .filter((file) => STORAGE_FILE.test(file))
    .flatMap((file) => cache[file]?.exports?.defaultMetadataStorage ?? []);
}
