import { cpSync, existsSync, mkdirSync, mkdtempSync, readdirSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { afterEach, beforeEach, describe, expect, it } from '@jest/globals';
import { RedisProcess } from '../../tools/redis/redis-process.js';
import { until } from '../support/until.js';
import { runNode } from './demo-process.js';

// The compiled one, since it forks a program that lies beside it.
const { PostgresProcess }: typeof import('../../tools/postgres/postgres-process.js') = await import(
  resolve('build/tools/postgres/postgres-process.js')
);

// Neither the lab, the tools nor a built library: the demo must need none of them.
const COPIED = ['apps/demo', 'libs', 'nest-cli.json', 'package.json', 'tsconfig.json'];
const TIMEOUT_MS = 240_000;

let workspace: string;
let stops: (() => Promise<unknown>)[];

beforeEach(() => {
  stops = [];
  workspace = mkdtempSync(join(tmpdir(), 'nest-cli-'));
  for (const path of COPIED) cpSync(path, join(workspace, path), { recursive: true });
  symlinkSync(resolve('node_modules'), join(workspace, 'node_modules'));
});

afterEach(async () => {
  for (const stop of stops.reverse()) await stop();
  rmSync(workspace, { recursive: true });
});

function nest(command: string, env: Record<string, string> = {}) {
  const running = runNode(['node_modules/@nestjs/cli/bin/nest.js', command], { NO_COLOR: '1', ...env }, workspace);
  const ended = () => running.child.exitCode !== null || running.child.signalCode !== null;
  /** Presses Ctrl-C, and resolves when the app has ended too. */
  const interrupt = () => (ended() || process.kill(-running.child.pid!, 'SIGINT'), running.closed);
  stops.push(interrupt);
  return Object.assign(running, { ended, interrupt });
}

describe('nest build', () => {
  const MAIN = 'build/nest/apps/demo/src/main.js';

  it(
    "builds an app that asks for DATABASE_URL, and leaves the library's dist/ alone",
    async () => {
      mkdirSync(join(workspace, 'dist'));
      writeFileSync(join(workspace, 'dist/published.js'), '');

      const build = nest('build');
      expect([await build.closed, build.output]).toEqual([0, expect.any(String)]);
      expect(readdirSync(join(workspace, 'dist'))).toEqual(['published.js']);

      const app = runNode([MAIN], {}, workspace);
      expect([await app.closed, app.output]).toEqual([1, expect.stringContaining('DATABASE_URL must be set')]);
    },
    TIMEOUT_MS,
  );

  it(
    'fails on a type error in the demo',
    async () => {
      writeFileSync(join(workspace, 'apps/demo/src/mistake.ts'), "export const port: number = 'eighty';\n");

      const build = nest('build');
      expect([await build.closed, build.output]).toEqual([1, expect.stringMatching(/mistake\.ts.*TS2322/)]);
      expect(existsSync(join(workspace, MAIN))).toBe(false);
    },
    TIMEOUT_MS,
  );
});

describe('nest start', () => {
  it(
    'serves products from DATABASE_URL through REDIS_URL, with no dashboard, until Ctrl-C',
    async () => {
      const postgres = new PostgresProcess();
      stops.push(() => postgres.stop());
      const redis = await RedisProcess.start();
      stops.push(() => redis.stop());
      const app = nest('start', { DATABASE_URL: (await postgres.listen()).url, REDIS_URL: redis.url });

      await until(() => app.output.includes('Listening at') || app.ended(), TIMEOUT_MS);
      expect(app.output).toContain('Listening at');
      const url = /Listening at (http:[\d/.:]+)/.exec(app.output)![1];
      const get = (path: string) => fetch(url + path);
      await until(async () => (await get('/health/ready')).ok);

      expect(await (await get('/products/4242')).json()).toMatchObject({ id: 4242, name: expect.any(String) });
      await until(async () => (await get('/products/4242')).headers.get('x-cache') === 'HIT');
      await until(async () => /"redis":"up"/.test(await (await get('/health')).text()));
      expect(await (await get('/metrics')).text()).toMatch(/^cache_guard_/m);
      expect((await get('/products?page=0')).status).toBe(400);
      expect((await get('/dashboard/drills')).status).toBe(404);

      await app.interrupt();
      await expect(get('/health')).rejects.toThrow();
    },
    TIMEOUT_MS,
  );
});
