import { readFileSync } from 'node:fs';
import { loadedModules, type Class } from '../../support/objects.js';
import { digest } from '../digest.js';
import type { Problem } from './adapters.js';

/** What one decorator of class-transformer recorded. One on the class itself has no `propertyName`. */
interface TransformerRule {
  readonly table: string;
  readonly propertyName?: string;
  readonly options?: unknown;
  readonly callback?: unknown;
}

type Recorded = { propertyName?: string; options?: unknown; transformFn?: unknown; typeFunction?: unknown };
type Storage = Record<string, Map<Class, Map<unknown, Recorded | Recorded[]>> | undefined>;
type Decorator = (setting: unknown) => PropertyDecorator;

/** What is used of the exports of the package's files. */
type Exports = Partial<Record<'Exclude' | 'Expose' | 'Transform' | 'Type', Decorator>> & {
  defaultMetadataStorage?: Storage;
};

const PACKAGE_FILE = /[\\/]class-transformer[\\/]/;
/** A public method that hardly any app calls. The brackets keep this pattern from matching itself in a bundle. */
const IN_BUNDLE = /\bplainTo[C]lassFromExist\b/;
const TABLES = ['_excludeMetadatas', '_exposeMetadatas', '_transformMetadatas', '_typeMetadatas'];

const UNREADABLE: Problem = {
  fault: 'is an instance of a class, whose @Exclude rules cannot be read in this version of class-transformer',
  cure: 'use a version that nestjs-cache-guard supports, or plain data',
};

/** For the `Exclude` of each copy of the package, whether its rules can be read. */
const probed = new WeakMap<Decorator, boolean>();
let bundleRules: TransformerRule[] | undefined;

/** The `@Exclude`, `@Expose`, `@Transform` and `@Type` rules of these classes. */
export function transformerRulesOf(types: readonly Class[]): TransformerRule[] {
  const storages = new Set(
    packageExports().flatMap(({ defaultMetadataStorage: storage }) => (storage ? [storage] : [])),
  );
  const rulesIn = (storage: Storage, table: string): TransformerRule[] =>
    types
      .flatMap((type) => [...(storage[table]?.get(type)?.values() ?? [])].flat())
      .map(({ propertyName, options, transformFn, typeFunction }) => {
        return { table, propertyName, options, callback: transformFn ?? typeFunction };
      });
  if (storages.size === 0) return (bundleRules ??= rulesOfBundle());
  return [...storages].flatMap((storage) => TABLES.flatMap((table) => rulesIn(storage, table)));
}

/** Set if the app has loaded a class-transformer whose rules cannot be read, so that a changed one would go unseen. */
export function transformerProblem(): Problem | undefined {
  const indexes = packageExports().filter((file) => file.Exclude && file.Expose) as Required<Exports>[];
  for (const index of indexes) if (!probed.has(index.Exclude)) probed.set(index.Exclude, isReadable(index));
  return indexes.every((index) => probed.get(index.Exclude)) ? undefined : UNREADABLE;
}

/** Gives a class one rule of each kind, and looks for them. */
function isReadable({ Exclude, Expose, Transform, Type }: Required<Exports>): boolean {
  class Probe {}
  const [options, callback] = [{}, (): Class => Probe];
  try {
    for (const rule of [Exclude(options), Expose(options), Transform(callback), Type(callback)])
      rule(Probe.prototype, 'field');
    const rules = transformerRulesOf([Probe]).filter(({ propertyName }) => propertyName === 'field');
    return rules.filter((rule) => rule.options === options || rule.callback === callback).length === TABLES.length;
  } catch {
    return false;
  }
}

/** A copy inside the app's bundle cannot be reached, so the whole bundle stands for the rules of every class. */
function rulesOfBundle(): TransformerRule[] {
  try {
    const main = process.argv[1]!;
    // `node dist/main` leaves the extension out. A bundler may have left no `require` to resolve it with.
    const text = readFileSync(/\.[cm]?js$/.test(main) ? main : `${main}.js`, 'utf8');
    return IN_BUNDLE.test(text) ? [{ table: 'bundle', options: digest(text) }] : [];
  } catch {
    return [];
  }
}

/** Looks among the loaded modules: an import would need the package, and might find another copy than the app's. */
function packageExports(): Exports[] {
  const modules = loadedModules();
  return Object.keys(modules)
    .filter((file) => PACKAGE_FILE.test(file))
    .flatMap((file) => modules[file]?.exports ?? []);
}
