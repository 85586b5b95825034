import assert from 'node:assert/strict';
import { cpSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { PostgresServer } from '../../tools/postgres/postgres-server.js';
import { RedisProcess } from '../../tools/redis/redis-process.js';
import { typeErrors } from '../support/type-errors.js';
import { type App, checksOf, manifestOf, TSCONFIG } from './apps.js';
import { INSTALL, NODE, run } from './shell.js';

const JEST_GLOBALS = 'data:text/javascript,import { test } from "node:test"; globalThis.test = test;';

const readJson = (path: string): any => JSON.parse(readFileSync(path, 'utf8'));
const library = readJson('package.json');

/** The names of all that a package depends on, at any depth, as this checkout has it. Peers are left out. */
const dependenciesOf = ({ dependencies = {} }): string[] =>
  Object.keys(dependencies).flatMap((name) => [name, ...dependenciesOf(readJson(`node_modules/${name}/package.json`))]);

/** Makes the app in `directory`, adds the library from `source`, and runs the checks there. */
export async function tryApp(app: App, directory: string, source: string): Promise<void> {
  mkdirSync(directory);
  writeFileSync(join(directory, 'package.json'), JSON.stringify(manifestOf(app)));
  writeFileSync(join(directory, 'tsconfig.json'), JSON.stringify(TSCONFIG));
  for (const file of checksOf(app)) cpSync(join('test/compat/checks', file), join(directory, 'src', file));

  await install(app, directory, source);
  // Other packages' declarations have faults of their own.
  const errors = await typeErrors(directory, `node_modules/${library.name}/`);
  assert.deepEqual(errors, [], `The app does not type-check:\n${errors.join('')}`);
  // Node takes the ESM build even from CommonJS, and jest the CommonJS one.
  const compiled = checksOf(app).map((file) => `dist/${file.replace(/ts$/, 'js')}`);
  for (const file of compiled) {
    await runChecks(app, directory, ['--import', JEST_GLOBALS, file], file.includes('postgres'));
  }
  if (app.nest < 12) {
    await runChecks(app, directory, ['node_modules/jest/bin/jest.js', '--runInBand'], app.terminus !== undefined);
  }
}

async function install(app: App, directory: string, source: string): Promise<void> {
  const installed = (): string[] =>
    Object.keys(readJson(join(directory, 'package-lock.json')).packages).map((path) =>
      path.split('node_modules/').pop()!,
    );
  await run(directory, INSTALL);
  assert.match(await run(directory, [NODE, '--version']), new RegExp(`^v${app.node}\\.`));
  const before = installed();
  await run(directory, [...INSTALL, source]);

  const allowed = [...before, library.name, ...dependenciesOf(library)];
  const extra = installed().filter((name) => !allowed.includes(name));
  assert.deepEqual(extra, [], `The library brought more than its dependencies: ${extra.join(', ')}`);
  // Their absence is what shows that the main entry and /testing load none of them.
  const optionalPeers = installed().filter((name) => name in library.peerDependenciesMeta);
  assert.equal(optionalPeers.length > 0, app.terminus !== undefined, 'The optional peers are not as the app asks.');
}

async function runChecks(app: App, directory: string, args: string[], needsPostgres: boolean): Promise<void> {
  const redis = await RedisProcess.start();
  const postgres = needsPostgres ? await PostgresServer.start() : undefined;
  try {
    const env = { REDIS_URL: redis.url, DATABASE_URL: postgres?.url, TERMINUS_VERSION: app.terminus };
    await run(directory, [NODE, ...args], env);
  } finally {
    await Promise.all([redis.stop(), postgres?.stop()]);
  }
}
