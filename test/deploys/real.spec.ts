import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { afterAll, beforeAll, describe, expect, it } from '@jest/globals';
import pg from 'pg';
import { Child } from '../../tools/child.js';
import { PostgresServer } from '../../tools/postgres/postgres-server.js';
import { RedisProcess } from '../../tools/redis/redis-process.js';
import { command } from '../support/redis-address.js';
import { until } from '../support/until.js';
import { BUNDLERS } from './bundlers.js';
import type { Settings } from './shop.js';
import type { TracedShop } from './traced-main.js';

const SLOW_MS = 180_000;
const TRACERS = ['Sentry', 'OpenTelemetry'] as const;

let postgres: PostgresServer;
let redis: RedisProcess;
let sql: pg.Client;
/** Outside the project, so that a bundle finds no node_modules. */
let folder: string;
beforeAll(async () => {
  [postgres, redis] = await Promise.all([PostgresServer.start(), RedisProcess.start()]);
  folder = await mkdtemp(join(tmpdir(), 'bundles-'));
  await (sql = new pg.Client(postgres.url)).connect();
  await sql.query('CREATE TABLE users (id integer)');
  // As hosted services do. The cache must know this refusal whatever a minifier calls its class.
  await command(redis, 'ACL', 'SETUSER', 'shop', 'on', '>shop', '~*', '&*', '+@all', '-info');
}, SLOW_MS);
afterAll(async () => {
  await sql.end();
  await Promise.all([postgres.stop(), redis.stop(), rm(folder, { recursive: true })]);
});

describe.each([...TRACERS, 'webpack', 'esbuild'] as const)('an app under %s', (way) => {
  const isTraced = way === 'Sentry' || way === 'OpenTelemetry';
  let child: Child<TracedShop>;
  beforeAll(async () => {
    const program = isTraced ? resolve('build/test/deploys/traced-main.js') : await BUNDLERS[way](folder);
    child = new Child(pathToFileURL(program));
    if (isTraced) await child.call('trace', way);
  }, SLOW_MS);
  afterAll(() => child.stop());

  async function start(platform: Settings['platform'], client: Settings['client'], hasPostgresModule: boolean) {
    const [namespace, asShop] = [`${way}-${client}-${hasPostgresModule}`, redis.url.replace('//', '//shop:shop@')];
    const url = await child.call('start', {
      platform,
      client,
      namespace,
      redis: asShop,
      postgres: postgres.url,
      hasPostgresModule,
    });
    await until(async () => (await child.call('stats')).bus === 'up');
    return url;
  }

  async function expectNoRolledBackRow(seesDriver: boolean) {
    expect(await child.call('cachingAroundRollback')).toEqual({ before: true, rolledBack: false, after: seesDriver });
    const warnings = seesDriver ? [] : [expect.stringMatching(/^Nothing is cached.*it is bundled/)];
    expect(await child.call('takeWarnings')).toEqual(warnings);
  }

  if (!isTraced) {
    it('does not start with "track"', async () =>
      expect(await child.call('refusalToTrack', postgres.url)).toMatch(/cannot see the SQL of a bundled app/));

    // Only Drizzle shows a pool of pg.
    describe.each(['drizzle', 'knex', 'postgres.js', 'prisma'] as const)('with only %s', (client) => {
      beforeAll(() => start('express', client, false), SLOW_MS);
      afterAll(() => child.call('stop'));
      it("stops caching at a transaction of a driver that it has not found, and not at the client's own", () =>
        expectNoRolledBackRow(client === 'drizzle'));
    });
  }

  describe.each([
    ['express', 'drizzle'],
    ['fastify', 'knex'],
  ] as const)('on %s with %s', (platform, client) => {
    let url: string;
    beforeAll(async () => void (url = await start(platform, client, true)), SLOW_MS);
    afterAll(() => child.call('stop'));

    const get = async (path: string): Promise<any> => (await fetch(url + path)).json();
    const post = async (path: string) => (await fetch(url + path, { method: 'POST' })).text();
    /** The one body that several requests get. */
    async function cached(path: string) {
      const first = await get(path);
      expect(first).toEqual({ run: expect.any(Number) });
      for (let count = 0; count < 4; count++) expect(await get(path)).toEqual(first);
      return first;
    }

    it('caches behind the interceptor, until a write to the path', async () => {
      const before = await cached('/intercepted?token=s3cr3t');
      await post('/intercepted');
      expect(await cached('/intercepted?token=s3cr3t')).not.toEqual(before);
      await cached('/scoped');
    });

    it('caches routes and instances, until an eviction or a change in the database', async () => {
      const read = async () => [await cached('/user'), await cached('/edge')];
      const [user, page] = await read();
      await post('/users');
      const evicted = await read();
      expect(Math.min(...evicted.map(({ run }) => run))).toBeGreaterThan(Math.max(user.run, page.run));
      await sql.query('INSERT INTO users VALUES (1)');
      await until(async () => (await get('/user')).run > evicted[1].run);
    });

    it('keeps the guard of a cached route', async () => {
      await cached('/guarded/ann');
      expect((await get('/guarded/bob')).statusCode).toBe(403);
    });

    it('has nothing to warn of', async () => expect(await child.call('takeWarnings')).toEqual([]));

    if (isTraced) {
      it('traces requests, with no token in a span of Redis, and makes no span while idle', async () => {
        const spans = await child.call('takeSpans');
        expect(spans.join()).toMatch(/request[._]context/);
        const ofRedis = spans.filter((span) => span.includes('"redis"'));
        expect(ofRedis).not.toEqual([]);
        expect(ofRedis.join()).not.toContain('s3cr3t');

        const scripts = async () =>
          /cmdstat_evalsha:calls=(\d+)/.exec(await command(redis, 'INFO', 'commandstats'))![1];
        const polls = `SELECT max(query_start) AS at FROM pg_stat_activity WHERE application_name = 'nestjs-cache-guard'`;
        const untilChanged = async (read: () => Promise<unknown>) => {
          const before = JSON.stringify(await read());
          await until(async () => JSON.stringify(await read()) !== before);
        };
        const untilBeatAndPoll = () =>
          Promise.all([untilChanged(scripts), untilChanged(async () => (await sql.query(polls)).rows)]);
        await untilBeatAndPoll();
        await child.call('takeSpans');
        await untilBeatAndPoll();
        await untilBeatAndPoll();
        expect(await child.call('takeSpans')).toEqual([]);
      });
    }

    it('caches no row that is rolled back, and goes on caching', () => expectNoRolledBackRow(true));
  });
});
