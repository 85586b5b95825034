// `npm run compat [-- <part of a name>]`: installs the packed library in small apps outside the checkout and runs it.
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { APPS, nameOf, type App } from './apps.js';
import { lintPackage, pack, type Sources } from './package.js';
import { tryApp } from './trial.js';

const APPS_AT_ONCE = 3;

const wanted = process.argv[2] ?? '';
const apps = APPS.filter((app) => nameOf(app).includes(wanted));
if (apps.length === 0) throw new Error(`No app's name holds "${wanted}". They are: ${APPS.map(nameOf).join(', ')}.`);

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
const tryOne = (app: App, sources: Sources): Promise<void> =>
  report(nameOf(app), () => tryApp(app, join(workspace, nameOf(app)), sources[app.from]));

try {
  const sources = await pack(workspace);
  // Installing from git takes as long as two other apps, so it starts first.
  const queue = apps.toSorted((a, b) => Number(b.from === 'git') - Number(a.from === 'git'));
  const work = async (): Promise<void> => {
    for (let app; (app = queue.shift());) await tryOne(app, sources);
  };
  await Promise.all([
    report('contents, publint, arethetypeswrong', () => lintPackage(sources.tarball)),
    ...Array.from({ length: APPS_AT_ONCE }, work),
  ]);
} finally {
  if (process.exitCode) console.error(`The apps are kept in ${workspace}`);
  else rmSync(workspace, { recursive: true, force: true });
}
