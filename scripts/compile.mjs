// Strips the types from what the demo and the tests run as programs: the library into dist/esm, the rest into build/.
// It skips a file whose output is newer, and checks nothing: `npm run typecheck` does.
import { mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';

const FOLDERS = { 'libs/cache-guard/src': 'dist/esm', apps: 'build/apps', tools: 'build/tools', test: 'build/test' };

const require = createRequire(import.meta.url);
const compilerOptions = { ...require('../tsconfig.json').compilerOptions, module: 'ESNext' };

const changedAt = (path) => statSync(path, { throwIfNoEntry: false })?.ctimeMs ?? 0;
const configuredAt = changedAt('tsconfig.json');

for (const [from, to] of Object.entries(FOLDERS)) {
  for (const file of readdirSync(from, { recursive: true })) {
    if (!/(?<!\.spec)\.ts$/.test(file)) continue;
    const [fileName, output] = [join(from, file), join(to, file.replace(/ts$/, 'js'))];
    if (changedAt(output) > Math.max(changedAt(fileName), configuredAt)) continue;
    // The compiler is slow to load, so that waits until a file has changed.
    const { transpileModule } = require('typescript');
    mkdirSync(dirname(output), { recursive: true });
    writeFileSync(output, transpileModule(readFileSync(fileName, 'utf8'), { fileName, compilerOptions }).outputText);
  }
}
