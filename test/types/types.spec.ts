import { execFile } from 'node:child_process';
import { createRequire } from 'node:module';
import { fileURLToPath } from 'node:url';
import { expect, it } from '@jest/globals';

const tsc = createRequire(import.meta.url).resolve('typescript/bin/tsc');
const project = fileURLToPath(new URL('tsconfig.json', import.meta.url));

it('checks each option against its method’s own parameters and result', async () => {
  const outcome = await new Promise((resolve) => {
    execFile(process.execPath, [tsc, '-p', project], (error, output) => resolve({ failed: error !== null, output }));
  });
  expect(outcome).toEqual({ failed: false, output: '' });
}, 120_000);
