import { execFile } from 'node:child_process';
import { promisify } from 'node:util';

/** An app's own Node. */
export const NODE = 'node_modules/.bin/node';

/** Installs an app's packages. */
export const INSTALL = ['npm', 'install', '--no-audit', '--no-fund', '--prefer-offline'];

// What `npm run` passes down would point a nested npm back at this checkout.
const inherited = Object.entries(process.env).filter(([name]) => !/^npm_(package_|config_local_prefix)/.test(name));

/** Runs a program to its end and returns what it printed. A failure's message holds all of its output. */
export async function run(cwd: string, [program, ...args]: string[], env: object = {}): Promise<string> {
  const options = { cwd, env: { ...Object.fromEntries(inherited), ...env }, timeout: 900_000, maxBuffer: 2 ** 26 };
  try {
    return (await promisify(execFile)(program!, args, options)).stdout;
  } catch (error: any) {
    error.message += error.stdout;
    throw error;
  }
}
