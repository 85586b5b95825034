import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { until } from '../support/until.js';

/** Runs Node in a process group of its own, as a terminal would. */
export function runNode(args: string[], env: Record<string, string> = {}, cwd?: string) {
  const child = spawn(process.execPath, args, {
    cwd,
    env: { ...process.env, PORT: '0', DATABASE_URL: '', REDIS_URL: '', ...env },
    detached: true,
  });
  const running = {
    child,
    output: '',
    /** The exit code, once every process that inherited its output has ended too. */
    closed: once(child, 'close').then(([code]) => code as number | null),
  };
  for (const stream of [child.stdout, child.stderr]) stream.on('data', (chunk) => (running.output += chunk));
  return running;
}

/** Runs one of the lab's compiled programs. */
export function run(program: string, args: string[] = [], env: Record<string, string> = {}) {
  return runNode([`build/apps/lab/src/${program}.js`, ...args], env);
}

/** Starts the demo as `npm start` does, and waits until it is ready. */
export async function startDemo(env: Record<string, string> = {}) {
  const running = run('main', [], env);
  const stop = () => (running.child.kill('SIGTERM'), running.closed);
  try {
    await until(() => running.output.includes('Try ') || running.child.exitCode !== null, 90_000);
    const url = /Dashboard +(\S+)\//.exec(running.output)?.[1];
    if (!url) throw new Error(`The demo did not start:\n${running.output}`);
    await until(async () => (await fetch(`${url}/health/ready`)).ok);

    const send = async (method: string, path: string, body?: unknown) => {
      const headers = { 'content-type': 'application/json' };
      const response = await fetch(url + path, { method, headers, body: JSON.stringify(body) });
      const text = await response.text();
      const json = response.headers.get('content-type')?.includes('json');
      return { status: response.status, cache: response.headers.get('x-cache'), body: json ? JSON.parse(text) : text };
    };
    const get = (path: string) => send('GET', path);
    return Object.assign(running, {
      url,
      databaseUrl: /postgres:\S+/.exec(running.output)?.[0] as string,
      redisUrl: /redis:\S+/.exec(running.output)?.[0] as string,
      send,
      get,
      stop,
      queries: async () => Number(/^shop_database_queries_total (\d+)/m.exec((await get('/metrics')).body)?.[1]),
    });
  } catch (error) {
    await stop();
    throw error;
  }
}

/** A demo that is running. */
export type Demo = Awaited<ReturnType<typeof startDemo>>;
