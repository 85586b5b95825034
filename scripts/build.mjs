// Builds the package into dist/. Every install runs this, so it leaves the checking of types to `npm run typecheck`.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';

const compiler = createRequire(import.meta.url).resolve('typescript/bin/tsc');

async function tsc(project) {
  const child = spawn(process.execPath, [compiler, '--noCheck', '-p', project], { stdio: 'inherit' });
  const [code] = await once(child, 'exit');
  if (code !== 0) process.exitCode = 1;
}

rmSync('dist', { recursive: true, force: true });
await Promise.all([tsc('libs/cache-guard/tsconfig.lib.json'), tsc('libs/cache-guard/tsconfig.cjs.json')]);
writeFileSync('dist/cjs/package.json', '{ "type": "commonjs" }\n');
