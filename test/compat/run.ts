// `npm run compat [-- <part of a name>]`: installs the packed library in small apps outside the checkout and runs it.
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { APPS, nameOf } from './apps.js';
import { lintPackage, pack } from './package.js';
import { tryApp } from './trial.js';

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
try {
  const sources = await pack(workspace);
  await report('contents, publint, arethetypeswrong', () => lintPackage(sources.tarball));
  for (const app of apps) await report(nameOf(app), () => tryApp(app, join(workspace, nameOf(app)), sources[app.from]));
} finally {
  if (process.exitCode) console.error(`The apps are kept in ${workspace}`);
  else rmSync(workspace, { recursive: true, force: true });
}
