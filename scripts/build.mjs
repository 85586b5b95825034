// Builds the package into dist/. With --programs it only transpiles what the apps, the tools and the tests' child
// processes need: the library into dist/esm and themselves into build/.
import { execFileSync } from 'node:child_process';
import { rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';

const compiler = createRequire(import.meta.url).resolve('typescript/bin/tsc');
const tsc = (...args) => execFileSync(process.execPath, [compiler, '-p', ...args], { stdio: 'inherit' });

if (process.argv.includes('--programs')) {
  tsc('libs/cache-guard/tsconfig.lib.json', '--noCheck', '--noResolve', '--declaration', 'false');
  tsc('tsconfig.programs.json');
} else {
  rmSync('dist', { recursive: true, force: true });
  tsc('libs/cache-guard/tsconfig.lib.json');
  tsc('libs/cache-guard/tsconfig.cjs.json', '--noCheck');
  writeFileSync('dist/cjs/package.json', '{ "type": "commonjs" }\n');
}
