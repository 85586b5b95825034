import assert from 'node:assert/strict';
import { cpSync, existsSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import type { App } from './apps.js';
import { run } from './shell.js';

const SHIPPED =
  /^(dist\/.*(?<!\.spec)\.(js|d\.ts)|(dist\/cjs\/)?package\.json|LICENSE|[A-Z]+\.md|monitoring\/(alerts\.yml|grafana-dashboard\.json))$/;

/** What to hand to `npm install`, for each way of installing. */
export type Sources = Record<App['from'], string>;

/** Commits and packs a copy of the working tree, so that the build leaves the checkout alone. */
export async function pack(workspace: string): Promise<Sources> {
  const copy = join(workspace, 'library');
  const files = await run('.', ['git', 'ls-files', '-z', '--cached', '--others', '--exclude-standard']);
  for (const file of files.split('\0').filter(existsSync)) cpSync(file, join(copy, file));
  keepBuildTools(join(copy, 'package.json'));
  const git = ['git', '-c', 'user.name=compat', '-c', 'user.email=', '-c', 'commit.gpgsign=false'];
  for (const step of [['init'], ['add', '.'], ['commit', '-m', 'Copy']]) await run(copy, [...git, ...step]);

  symlinkSync(resolve('node_modules'), join(copy, 'node_modules'));
  const tarball = (await run(copy, ['npm', 'pack', '--silent'])).trim();
  return { tarball: join(copy, tarball), git: `git+${pathToFileURL(copy)}` };
}

/** An install from git first installs every dev dependency. `npm ci` has tried those, and the build needs few of them. */
function keepBuildTools(path: string): void {
  const { overrides: _, devDependencies, ...manifest } = JSON.parse(readFileSync(path, 'utf8'));
  const needed = Object.entries(devDependencies).filter(
    ([name]) => name === 'typescript' || name.startsWith('@types/') || name in manifest.peerDependencies,
  );
  writeFileSync(path, JSON.stringify({ ...manifest, devDependencies: Object.fromEntries(needed) }));
}

/** Checks what the tarball holds, and how it resolves under each module system. */
export async function lintPackage(tarball: string): Promise<void> {
  const paths = (await run('.', ['tar', '-tzf', tarball])).trim().split('\n');
  const strays = paths.filter((path) => !SHIPPED.test(path.replace('package/', '')));
  assert.deepEqual(strays, [], `The tarball holds more than the library: ${strays.join(', ')}`);
  await run('.', ['node_modules/.bin/publint', 'run', tarball, '--strict']);
  await run('.', ['node_modules/.bin/attw', tarball, '--no-definitely-typed']);
}
