import { execFile } from 'node:child_process';
import { resolve } from 'node:path';
import { promisify } from 'node:util';

/** Compiles the project in `folder`. Returns the errors in its own files, and in imported ones whose path holds `part`. */
export async function typeErrors(folder: string, part = ''): Promise<string[]> {
  const args = [resolve('build/test/support/type-check.js'), part];
  return JSON.parse((await promisify(execFile)(process.execPath, args, { cwd: folder })).stdout);
}
