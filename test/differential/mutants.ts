import { cp, mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { join, resolve } from 'node:path';

/** Replaces the one match of `find` in a file of the compiled library. */
interface Mutation {
  file: string;
  find: RegExp;
  put: string;
}

const PARTS = [
  'package.json',
  'dist/esm',
  'build/tools',
  ...['differential', 'release', 'support'].map((name) => `build/test/${name}`),
];

const driver = (name: string): Mutation => ({
  file: 'databases/drivers/drivers.js',
  find: /(?<=\n {4}watch\(driver, load\) \{)/,
  put: `if (driver.name === '${name}') return;`,
});

/** For each mechanism, the change that takes it out. */
export const MUTATIONS = {
  /** What a load reads from the async context is not recorded. */
  context: { file: 'inputs/async-context.js', find: /this\.probe \?\? this\.loadOf\(\)/, put: 'this.probe' },
  /** A body is kept although its `toJSON` read the context. */
  serialisation: { file: 'inputs/async-context.js', find: / && probe\.recorder\.texts\.size === 0/, put: '' },
  pg: driver('pg'),
  postgres: driver('postgres'),
  mysql2: driver('mysql2'),
  /** An eviction inside a transaction is made at once, and not at its end. */
  'held-evictions': {
    file: 'core/write/invalidator.js',
    find: /transaction\.deferInvalidation\(.*\);/,
    put: 'return this.invalidateNow(changes);',
  },
  /** The end of a job's transaction does not repeat the evictions that were made during it. */
  'repeated-evictions': {
    file: 'core/transactions/session.js',
    find: /hasWritten && this\.isHandedOn(?= \?)/,
    put: 'false',
  },
  /** Code that may write gets cached entities. */
  entities: {
    file: 'core/model/request.js',
    find: /this\.call\.mayWrite && snapshot\.holdsEntities/,
    put: 'false',
  },
  /** An entry is used whichever code made it. */
  code: { file: 'core/tiers/shared-tier.js', find: /this\.lists\.has\(digest\)(?=\);)/, put: 'true' },
  /** A `set` is stored although its key was invalidated since the `get`. */
  'get-set': { file: 'core/tiers/cache-aside.js', find: /(?<=const isLate = ).*;/, put: 'false;' },
  /** A put does not depend on the entries that it read. */
  put: { file: 'core/write/put.js', find: /super\.dependOn\(.*;/, put: '' },
} satisfies Record<string, Mutation>;

/** A mechanism that can be taken out. */
export type Mechanism = keyof typeof MUTATIONS;

/** The text of a mechanism's file without it. Throws if the library has changed so that the mutation no longer fits. */
export async function mutated(mechanism: Mechanism): Promise<string> {
  const { file, find, put } = MUTATIONS[mechanism];
  const code = await readFile(join('dist/esm', file), 'utf8');
  const places = code.split(find).length - 1;
  if (places !== 1) throw new Error(`"${mechanism}" has moved: ${file} holds ${find} ${places} times, not once.`);
  return code.replace(find, put);
}

/** Gives `use` the folder of a temporary copy of the compiled app and library, which lacks one mechanism. */
export async function withMutant<T>(mechanism: Mechanism, use: (root: string) => Promise<T>): Promise<T> {
  // Inside the project, so that the copy finds its node_modules.
  const root = await mkdtemp(resolve('build', 'differential-'));
  try {
    for (const part of PARTS) await cp(part, join(root, part), { recursive: true });
    await writeFile(join(root, 'dist/esm', MUTATIONS[mechanism].file), await mutated(mechanism));
    return await use(root);
  } finally {
    await rm(root, { recursive: true, force: true });
  }
}
