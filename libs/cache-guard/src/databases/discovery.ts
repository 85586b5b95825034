import { createRequire } from 'node:module';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { types } from 'node:util';
import { loadedModules, ownValue } from '../support/objects.js';

// Ways to find the app's database clients and drivers, without importing their packages or running a getter.

/** An object with more fields is a table of data, not a service or a set of options. */
const MOST_FIELDS = 100;
/** The files that `require` has refused. Jest would parse them again for each app that starts. */
const importOnly = new Set<string>();

/** Whether an object has an object in each of these fields of its own. No getter runs. */
export function holds(candidate: unknown, ...keys: string[]): boolean {
  return isObjectLike(candidate) && keys.every((key) => isObjectLike(ownValue(candidate, key)));
}

/** The first of these that {@link holds} the fields. */
export function findHolder<T>(candidates: readonly unknown[], ...keys: string[]): T | undefined {
  return candidates.find((candidate) => holds(candidate, ...keys)) as T | undefined;
}

/** Whether a value is an object or a function. Several clients are functions. */
export function isObjectLike(value: unknown): value is object {
  return Object(value) === value;
}

/** The objects in an object's own fields. No getter runs. */
export function fieldsOf(owner: object): object[] {
  if (types.isProxy(owner) || Array.isArray(owner) || ArrayBuffer.isView(owner)) return [];
  // A module's namespace throws for an export that is not initialised yet.
  const keys = types.isModuleNamespaceObject(owner) ? [] : Object.keys(owner);
  return keys.length > MOST_FIELDS ? [] : keys.map((key) => ownValue(owner, key)).filter(isObjectLike);
}

/** Asks about an object. A proxy may refuse every question, as one does that stands for a part of the current request. */
export function unlessRefused<T>(ask: () => T): T | undefined {
  try {
    return ask();
  } catch {
    return undefined;
  }
}

/** The files of the loaded CommonJS modules. */
export function loadedFiles(): string[] {
  return Object.keys(loadedModules());
}

/** The files that this name stands for in the app's own code. Node does not list the ES modules that it has loaded. */
export function importableFiles(name: string): string[] {
  const files = [process.argv[1], join(process.cwd(), 'index.js')].flatMap((origin) => {
    try {
      return createRequire(origin!).resolve(name);
    } catch {
      return [];
    }
  });
  return [...new Set(files)];
}

/** Loads a CommonJS module. */
export function requireModule(file: string): unknown {
  return createRequire(process.execPath)(file);
}

/** Loads any module. Node can require an ES module, and jest can only import one. */
export async function loadModule(file: string): Promise<object> {
  try {
    if (!importOnly.has(file)) return createRequire(file)(file);
  } catch {
    importOnly.add(file);
  }
  // eslint-disable-next-line no-restricted-syntax -- The file is the app's, and is found as it runs.
  return import(/* webpackIgnore: true */ pathToFileURL(file).href);
}
