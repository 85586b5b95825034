import { afterAll, beforeAll, describe, expect, it } from '@jest/globals';
import pg from 'pg';
import { editWhileReading } from '../../apps/lab/src/drills/sql-edits.js';
import { PostgresServer } from '../../tools/postgres/postgres-server.js';
import { RedisProcess } from '../../tools/redis/redis-process.js';
import { until } from '../support/until.js';
import { startDemo, type Demo } from './demo-process.js';

const TIMEOUT_MS = 180_000;

let postgres: PostgresServer;
let redis: RedisProcess;
let demo: Demo;

const healthy = () =>
  until(async () => {
    const { status, info } = (await demo.get('/health')).body;
    return status === 'ok' && info.cache.redis === 'up' && info.cache.postgres.state === 'up';
  }, 60_000);

async function start() {
  demo = await startDemo({ DATABASE_URL: postgres.url, REDIS_URL: redis.url });
  await healthy();
}

async function sql(text: string) {
  const client = new pg.Client(postgres.url);
  await client.connect();
  return (await client.query(text).finally(() => client.end())).rows;
}

const cached = (path: string) => until(async () => (await demo.get(path)).cache === 'HIT');
const priceOf = async (id: number) => (await demo.get(`/products/${id}`)).body.priceCents;

beforeAll(async () => {
  postgres = await PostgresServer.start();
  redis = await RedisProcess.start({ persistent: true });
  await start();
}, TIMEOUT_MS);

afterAll(async () => {
  await demo?.stop();
  await Promise.all([postgres?.stop(), redis?.stop()]);
});

describe('the demo on a DATABASE_URL and a REDIS_URL of your own', () => {
  it(
    'follows edits in SQL while it is read, and shows none before its commit',
    async () => {
      const prices = () => sql('SELECT id, price_cents FROM products WHERE id <= 20 ORDER BY id');
      const raises = async () => {
        const before = await prices();
        const edited = await editWhileReading({ urls: [demo.url], databaseUrl: postgres.url, reads: 400 });
        expect(edited).toMatchObject({ answers: 400, errors: 0, edits: 2 });
        return (await prices()).map(({ price_cents }, index) => price_cents - before[index].price_cents);
      };
      // The two sides of the drill get the same edits.
      expect(await raises()).toEqual(await raises());
      // Sooner than `logicalTtl` would do it.
      for (const { id, price_cents } of await prices())
        await until(async () => (await priceOf(id)) === price_cents, 10_000);

      // PGlite has one session, so there an open transaction would hold up the read.
      const editor = new pg.Client(postgres.url);
      await editor.connect();
      try {
        await editor.query('BEGIN; UPDATE products SET price_cents = 1 WHERE id = 730');
        await cached('/products/730');
        expect(await priceOf(730)).toBeGreaterThan(1);
        await editor.query('COMMIT');
        await until(async () => (await priceOf(730)) === 1, 10_000);
      } finally {
        await editor.end();
      }
    },
    TIMEOUT_MS,
  );

  it(
    'keeps its rows and its cache across a restart, and does not seed again',
    async () => {
      const { id } = (await demo.send('POST', '/products', { name: 'Kept', priceCents: 5 })).body;
      await demo.send('PATCH', '/products/700', { priceCents: 7 });
      await demo.send('DELETE', '/products/701');
      await cached('/products/702');

      await demo.stop();
      expect(await sql('SELECT count(*)::integer FROM products')).toEqual([{ count: 10_000 }]);
      await start();

      // STALE if the restart took longer than `logicalTtl`. Either way it is from Redis.
      expect((await demo.get('/products/702')).cache).toMatch(/^(HIT|STALE)$/);
      expect([await priceOf(id), await priceOf(700)]).toEqual([5, 7]);
      expect((await demo.get('/products/701')).status).toBe(404);
      expect((await demo.send('POST', '/products', { name: 'Next', priceCents: 5 })).body.id).toBe(id + 1);
    },
    TIMEOUT_MS,
  );

  it(
    'shows at once what SQL changed while it was stopped',
    async () => {
      for (const path of ['/products/710', '/products/711', '/products?search=%20710']) await cached(path);
      expect((await demo.get('/products/30000')).status).toBe(404);

      await demo.stop();
      await sql('UPDATE products SET price_cents = 1 WHERE id = 710');
      await sql('DELETE FROM products WHERE id = 711');
      await sql(`INSERT INTO products VALUES (30000, 'Oboe', '', 3)`);
      await start();

      expect([await priceOf(710), await priceOf(711), await priceOf(30_000)]).toEqual([1, undefined, 3]);
      expect((await demo.get('/products?search=%20710')).body.items[0]).toMatchObject({ id: 710, priceCents: 1 });
    },
    TIMEOUT_MS,
  );

  it(
    'serves what is cached while both servers are down, and carries on when they are back',
    async () => {
      await cached('/products/720');
      await Promise.all([postgres.kill(), redis.kill()]);
      expect([(await demo.get('/products/720')).status, (await demo.get('/products/721')).status]).toEqual([200, 503]);

      await Promise.all([postgres.restart(), redis.restart()]);
      await healthy();
      expect((await demo.send('PATCH', '/products/720', { priceCents: 2 })).status).toBe(200);
      expect(await priceOf(720)).toBe(2);
      await cached('/products/721');
    },
    TIMEOUT_MS,
  );
});
