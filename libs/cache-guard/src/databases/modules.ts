import { createRequire } from 'node:module';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';

/** The files that `require` has refused. Jest would parse them again for each app that starts. */
const importOnly = new Set<string>();

/** The files of the loaded CommonJS modules, which are also what an `import` of such a package gives. */
export function loadedFiles(): string[] {
  // A bundler may have removed `createRequire`. Its bundle has no modules to find.
  const load: NodeRequire | undefined = createRequire(process.execPath);
  return Object.keys(load?.cache ?? {});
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
