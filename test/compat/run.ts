// `npm run compat [-- <part of a name>]`: installs the packed library in small apps outside the checkout and runs it.
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { APPS, nameOf } from './apps.js';
import { ORM_APPS } from './orm-apps.js';
import { tryOrmApp } from './orm-trial.js';
import { lintPackage, pack, type Sources } from './package.js';
import { tryApp } from './trial.js';

const APPS_AT_ONCE = 3;

interface Trial {
  name: string;
  run(directory: string, sources: Sources): Promise<void>;
}

// Installing from git takes as long as two other apps, so it starts first.
const TRIALS: Trial[] = [
  ...APPS.toSorted((a, b) => Number(b.from === 'git') - Number(a.from === 'git')).map((app): Trial => ({
    name: nameOf(app),
    run: (directory, sources) => tryApp(app, directory, sources[app.from]),
  })),
  ...ORM_APPS.map((app): Trial => ({
    name: app.name,
    run: (directory, { tarball }) => tryOrmApp(app, directory, tarball),
  })),
];

const wanted = process.argv[2] ?? '';
const queue = TRIALS.filter(({ name }) => name.includes(wanted));
if (queue.length === 0) {
  throw new Error(`No app's name holds "${wanted}". They are: ${TRIALS.map(({ name }) => name).join(', ')}.`);
}

async function report(name: string, check: () => Promise<void>): Promise<void> {
  const startedAt = performance.now();
  try {
    await check();
    console.log(`ok      ${name} (${Math.round((performance.now() - startedAt) / 1000)} s)`);
  } catch (error) {
    console.error(`FAILED  ${name}\n${(error as Error).message}`);
    process.exitCode = 1;
  }
}

const workspace = mkdtempSync(join(tmpdir(), 'cache-guard-compat-'));

try {
  const sources = await pack(workspace);
  const work = async (): Promise<void> => {
    while (queue.length > 0) {
      const { name, run } = queue.shift()!;
      await report(name, () => run(join(workspace, name), sources));
    }
  };
  await Promise.all([
    report('contents, publint, arethetypeswrong', () => lintPackage(sources.tarball)),
    ...Array.from({ length: APPS_AT_ONCE }, work),
  ]);
} finally {
  if (process.exitCode) console.error(`The apps are kept in ${workspace}`);
  else rmSync(workspace, { recursive: true, force: true });
}
