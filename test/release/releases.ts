import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { mkdir, mkdtemp, rename, rm } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { promisify } from 'node:util';
import type * as present from 'nestjs-cache-guard';

const run = promisify(execFile);
const PROJECT = 'libs/cache-guard/tsconfig.lib.json';
const COMPILER = resolve('node_modules/typescript/bin/tsc');

/** The package's exports, of a release or of the present code. */
export type Library = typeof present;

/** A published version, and the commit that it was built from. */
export interface Release {
  version: string;
  commit: string;
}

/**
 * The releases that may share a Redis with the present code. To test another, add it here.
 * They run on the present node_modules, so a package that one of them imports must stay a dev dependency.
 */
export const RELEASES: Release[] = [
  { version: '0.1.0', commit: '074638b2aece447bbadad6e7a5f8c4479bf211e3' },
  { version: '0.2.0', commit: '484a7caa715f0774c0234ac480fb4bcb8c571074' },
];

/** Imports a release, which is built from the repository's history on first use. */
export async function importRelease(release: Release): Promise<Library> {
  // Inside the project, so that the release finds node_modules.
  const folder = resolve('build', `release-${release.commit}`);
  if (!existsSync(folder)) await install(release, folder);
  return import(join(folder, 'dist/esm/index.js'));
}

/** Builds in a folder of its own and then renames it, so that no other jest worker sees half a build. */
async function install(release: Release, folder: string): Promise<void> {
  await requireCommit(release);
  await mkdir('build', { recursive: true });
  const draft = await mkdtemp(`${folder}-`);
  try {
    await build(release, draft);
    await rename(draft, folder).catch((error) => {
      if (!existsSync(folder)) throw error; // Otherwise another worker was faster.
    });
  } finally {
    await rm(draft, { recursive: true, force: true });
  }
}

async function requireCommit({ version, commit }: Release): Promise<void> {
  await run('git', ['cat-file', '-e', `${commit}^{commit}`]).catch((cause) => {
    const cure = 'These tests need git and the whole history. In a shallow clone, run "git fetch --unshallow".';
    throw new Error(`Release ${version} is commit ${commit}, which is not in this repository. ${cure}`, { cause });
  });
}

async function build({ commit }: Release, cwd: string): Promise<void> {
  await run('git', ['archive', '--output', join(cwd, 'source.tar'), commit, 'package.json', 'tsconfig.json', 'libs']);
  await run('tar', ['-xf', 'source.tar'], { cwd });
  await run(process.execPath, [COMPILER, '-p', PROJECT, '--noCheck', '--noResolve', '--declaration', 'false'], { cwd });
}
