import assert from 'node:assert/strict';
import { cpSync, mkdirSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { MariaDbServer } from '../../tools/mariadb/mariadb-server.js';
import { PostgresServer } from '../../tools/postgres/postgres-server.js';
import { RedisProcess } from '../../tools/redis/redis-process.js';
import { examplesIn } from '../docs/markdown.js';
import { TSCONFIG } from './apps.js';
import { manifestOf, type OrmApp } from './orm-apps.js';
import { INSTALL, NODE, run } from './shell.js';

/** Makes the app in `directory`, adds the library from `tarball`, and runs the checks and the examples there. */
export async function tryOrmApp(app: OrmApp, directory: string, tarball: string): Promise<void> {
  cpSync(new URL('./orms', import.meta.url), join(directory, 'dist'), { recursive: true });
  writeFileSync(join(directory, 'package.json'), JSON.stringify(manifestOf(app)));
  await run(directory, [...INSTALL, tarball]);
  assert.match(await run(directory, [NODE, '--version']), new RegExp(`^v${app.node}\\.`));
  await compileExamples(app, directory);

  const redis = await RedisProcess.start();
  const postgres = await PostgresServer.start();
  const mariaDb = await MariaDbServer.start();
  try {
    const env = { REDIS_URL: redis.url, DATABASE_URL: postgres.url, MARIADB_URL: mariaDb.url };
    const node = [NODE, '--test-reporter=spec', '--test-force-exit'];
    await run(directory, [...node, 'dist/main.js', ...app.libraries], env);
  } finally {
    await Promise.all([redis.stop(), postgres.stop(), mariaDb.stop()]);
  }
}

async function compileExamples({ examples, checksTypes }: OrmApp, directory: string): Promise<void> {
  mkdirSync(join(directory, 'src/examples'), { recursive: true });
  writeFileSync(join(directory, 'src/examples/typeorm.ts'), examplesIn('docs/orms.md')[0]!);
  for (const name of examples) cpSync(`test/compat/examples/${name}.ts`, join(directory, `src/examples/${name}.ts`));
  // As in a new Nest app. The other apps check the library's own declarations.
  const options = { ...TSCONFIG.compilerOptions, strictPropertyInitialization: false, skipLibCheck: true };
  writeFileSync(join(directory, 'tsconfig.json'), JSON.stringify({ compilerOptions: options, include: ['src'] }));
  const tsc = [NODE, resolve('node_modules/typescript/bin/tsc'), '--pretty', 'false'];
  await run(directory, checksTypes ? tsc : [...tsc, '--noCheck', '--noResolve']);
}
