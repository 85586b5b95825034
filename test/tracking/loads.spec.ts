import { once } from 'node:events';
import { describe, expect, it } from '@jest/globals';
import { Controller, Get, Injectable, Post, UseInterceptors } from '@nestjs/common';
import DataLoader from 'dataloader';
import { Cacheable, CacheEvict, CacheGuardInterceptor, CachePut } from 'nestjs-cache-guard';
import pg from 'pg';
import postgres from 'postgres';
import { WriteDetector } from '../../libs/cache-guard/src/postgres/app-statements.js';
import { gate, serve } from '../nest/harness.js';
import { NO_POLLING, useShop } from '../postgres/shop.js';
import { until } from '../support/until.js';

const shop = useShop();
const TRACKED = { tables: undefined, track: ['products'], ...NO_POLLING };
const setPrice = (id: number, price: number) => shop.sql('UPDATE products SET price = $2 WHERE id = $1', [id, price]);
const categories = () => shop.sql('SELECT id FROM categories');

describe('a tracked load', () => {
  it('goes with its row and no other, on every instance, and so does what was built from it', async () => {
    const [one, two] = [await shop.start(TRACKED), await shop.start(TRACKED)];
    const price = (id: number) => one.cache.getOrLoad(`price:${id}`, () => shop.price(id));
    await Promise.all([1, 2, 3].map((id) => one.cache.getOrLoad(`page:${id}`, () => price(id))));
    const pages = () => two.cache.getMany(['page:1', 'page:2', 'page:3']);
    await until(async () => (await pages()).every(Boolean));
    await shop.sql('UPDATE products SET price = 101 WHERE id = 1; INSERT INTO products VALUES (3, 1, 300)');
    expect(await pages()).toEqual([undefined, 200, undefined]);
  });

  it('is not stored if its row changes before it ends', async () => {
    const { cache, service } = await shop.start(TRACKED);
    const outsider = await shop.start(TRACKED);
    await cache.getOrLoad('price', async () => {
      const price = await shop.price(1);
      await outsider.cache.getOrLoad('write', () => setPrice(1, 101));
      await service.sync();
      return price;
    });
    expect(await cache.get('price')).toBeUndefined();
  });

  it('tracks each entry of a batch, and widens a large one to its table', async () => {
    const { cache } = await shop.start(TRACKED);
    const load = async (ids: number[]) =>
      new Map(
        (await shop.sql('SELECT id, price FROM products WHERE id = ANY($1)', [ids])).map((row) => [row.id, row.price]),
      );
    const prices = (ids: number[]) => cache.getOrLoadMany(ids, load, { key: (id) => `price:${id}` });
    const many = Array.from({ length: 1000 }, (_, index) => index + 2);
    await Promise.all([prices([1]), prices(many)]);
    await setPrice(2, 201);
    expect([await cache.get('price:1'), (await prices(many))[0]]).toEqual([100, 201]);
    await until(async () => (await cache.inspect('price:2'))[0]!.inRedis);
  });

  it('is returned uncached, with what was built from it, if it reads a table that is not tracked', async () => {
    const { cache, logs } = await shop.start(TRACKED);
    for (let round = 0; round < 2; round++)
      await cache.getOrLoad('page:1', () => cache.getOrLoad('list:1', categories));
    expect(cache.stats().unstorable.untracked).toBe(4);
    expect(logs).toEqual(
      ['list', 'page'].map((name) => expect.stringMatching(`"${name}" is not cached: .*categories`)),
    );
  });

  it('is stored all the same with tags of its own, with track: false, or with no SQL', async () => {
    const { cache, logs } = await shop.start(TRACKED);
    await cache.getOrLoad('page', () => cache.getOrLoad('tags', categories, { tags: ['categories'] }));
    await cache.getOrLoad('added', () => (cache.addTags('categories'), categories()));
    await cache.getOrLoad('off', () => shop.price(1), { track: false });
    await cache.getOrLoad('none', () => 1);
    await setPrice(1, 101);
    expect(await cache.getMany(['page', 'tags', 'added', 'off', 'none'])).not.toContain(undefined);
    expect(logs).toEqual([]);
  });

  it('passes its rows to the loader that catches its error', async () => {
    const { cache } = await shop.start(TRACKED);
    const found = async () => ((await shop.price(3)) === 'none' ? Promise.reject(new Error('no row')) : 'found');
    const page = () => cache.getOrLoad('page', () => cache.getOrLoad('row', found).catch(() => 'empty'));
    expect([await page(), await cache.get('page')]).toEqual(['empty', 'empty']);
    await shop.sql('INSERT INTO products VALUES (3, 1, 300)');
    expect(await page()).toBe('found');
  });

  it.each(['pg', 'postgres'])('is untracked on another database with the same table, through %s', async (driver) => {
    const { cache, logs } = await shop.start(TRACKED);
    const admin = await shop.connect(shop.postgres.url);
    await admin.query('CREATE TABLE IF NOT EXISTS products (id integer PRIMARY KEY, price integer)');
    const sql = postgres(shop.postgres.url);
    shop.onEnd(() => sql.end());
    const select = 'SELECT count(*) FROM products';
    await cache.getOrLoad('price', async () =>
      driver === 'pg' ? (await admin.query(select)).rows : [...(await sql.unsafe(select))],
    );
    expect(logs).toEqual([expect.stringContaining('another database')]);
  });

  it('asks nothing of a connection that it has stopped holding, when the catalog was slow', async () => {
    const { cache, logs, watcher } = await shop.start(TRACKED);
    const client = await shop.connect();
    const { pid } = (await client.query('SELECT pg_backend_pid() AS pid')).rows[0];
    const select = 'SELECT price FROM products WHERE id = 1';
    const held = await watcher.connection.pool.connect();
    await cache.getOrLoad('late', async () => (await client.query(select)).rows, { timeout: '1s' });
    held.release();
    await cache.getOrLoad('next', () => shop.price(1));
    expect(logs).toEqual([expect.stringContaining('could not be read in time')]);
    expect(await shop.sql('SELECT query FROM pg_stat_activity WHERE pid = $1', [pid])).toEqual([{ query: select }]);
  });

  it('is untracked if it reads through a stream', async () => {
    const { cache, logs } = await shop.start(TRACKED);
    const client = await shop.connect();
    const stream = () =>
      new Promise((end) => client.query(new pg.Query('SELECT * FROM products')).on('end', () => end(1)));
    await cache.getOrLoad('all', stream);
    expect(logs).toEqual([expect.stringContaining('a cursor or a stream')]);
  });

  it('is untracked if the text of its statement is not shown', async () => {
    const { cache, logs } = await shop.start(TRACKED);
    const [client, sql] = [await shop.connect(), postgres(shop.url()) as any];
    shop.onEnd(() => sql.end());
    await client.query({ name: 'all', text: 'SELECT price FROM products' });
    await cache.getOrLoad('named', async () => (await client.query({ name: 'all' } as never)).rowCount);
    await cache.getOrLoad('batch', async () => (await sql.batch([sql`SELECT price FROM products`])).length);
    expect(await cache.getMany(['named', 'batch'])).toEqual([undefined, undefined]);
    expect(logs.join()).toContain('does not show the text');
  });

  it('keeps its transaction whole where its role may not ask which database it is on', async () => {
    const { cache, logs } = await shop.start(TRACKED);
    await (
      await shop.connect(shop.url('postgres'))
    ).query(`GRANT SELECT ON products TO other;
      REVOKE EXECUTE ON FUNCTION pg_control_system FROM PUBLIC; GRANT EXECUTE ON FUNCTION pg_control_system TO app`);
    const client = await shop.connect(shop.url('other'));
    const commit = await cache.getOrLoad('price', async () => {
      for (const text of ['BEGIN', 'SELECT price FROM products']) await client.query(text);
      return (await client.query('COMMIT')).command;
    });
    expect([commit, logs]).toEqual(['COMMIT', [expect.stringContaining('did not say which database')]]);
  });

  it('is stored if it ends with the poll that its nested read has waited for', async () => {
    const { cache, logs } = await shop.start(TRACKED, { options: { redis: undefined } });
    const price = () => cache.getOrLoad('price', () => shop.price(1));
    await price();
    const [begun, written] = [gate(), gate()];
    const page = cache.getOrLoad('page', () => (begun.open(), written.opened.then(price)));
    await begun.opened;
    await setPrice(2, 201);
    written.open();
    expect([await page, await cache.get('page'), logs]).toEqual([100, 100, []]);
  });

  it('does not store the result of @CachePut, whose write it cannot follow', async () => {
    @Injectable()
    class Prices {
      @CachePut({ key: 'price' })
      async raise() {
        await setPrice(1, 101);
        return 101;
      }
    }
    const { cache, module } = await shop.start(TRACKED, { providers: [Prices] });
    await module.get(Prices).raise();
    await setPrice(1, 102);
    expect(await cache.getOrLoad('price', () => shop.price(1))).toBe(102);
  });
});

describe('callers that are merged into one statement', () => {
  const loadPrices = async (ids: readonly number[]) => {
    const rows = await shop.sql('SELECT id, price FROM products WHERE id = ANY($1)', [ids]);
    return ids.map((id) => rows.find((row) => row.id === id).price);
  };

  it('are tracked by a DataLoader that the load has made', async () => {
    const { cache } = await shop.start(TRACKED);
    const read = () => cache.getOrLoad('prices', () => new DataLoader(loadPrices).loadMany([1, 2]));
    expect([await read(), await cache.get('prices')]).toEqual([
      [100, 200],
      [100, 200],
    ]);
    await setPrice(2, 201);
    expect(await read()).toEqual([100, 201]);
  });

  it.each(['before', 'after'])('are not cached if their DataLoader got the row %s start-up', async (when) => {
    const loader = new DataLoader(loadPrices);
    if (when === 'before') await loader.load(1);
    const { cache, logs } = await shop.start(TRACKED);
    if (when === 'after') await loader.load(1);
    await cache.getOrLoad('price', () => loader.load(1));
    expect(await cache.get('price')).toBeUndefined();
    expect(logs).toEqual([expect.stringContaining('DataLoader')]);
  });

  it("are not cached if they wait for another caller's statement in any other way", async () => {
    const { cache, logs } = await shop.start(TRACKED, { options: { redis: undefined } });
    let shared: Promise<unknown> | undefined;
    await Promise.all(['first', 'second'].map((key) => cache.getOrLoad(key, () => (shared ??= shop.price(1)))));
    expect(await cache.getMany(['first', 'second'])).toEqual([100, undefined]);
    expect(logs).toEqual([expect.stringContaining("another caller's statement")]);
  });
});

describe('a statement outside a load', () => {
  it('counts as a write only if it may be one', async () => {
    await shop.sql(`CREATE FUNCTION reprice() RETURNS void LANGUAGE sql AS 'UPDATE products SET price = 1';
      CREATE FUNCTION cheapest() RETURNS integer STABLE LANGUAGE sql AS 'SELECT min(price) FROM products'`);
    const writes = new WriteDetector((await shop.start(TRACKED)).watcher.connection);
    await writes.learn();
    const reads = [
      'SELECT COUNT(DISTINCT("id")), cheapest(), pg_catalog.date_trunc(\'day\', now()) FROM products',
      'WITH RECURSIVE tree(id) AS (VALUES (1)) SELECT row_number() OVER (ORDER BY id), id::varchar(9) FROM tree',
      `SELECT 1 FROM products AS p(a) WHERE secret = 'it''s reprice(); DELETE' -- reprice()`,
      'WITH a AS (SELECT "update", updated_at FROM b) SELECT * FROM a',
      'SELECT * FROM products FOR UPDATE',
      'BEGIN; SET LOCAL role = app;',
    ];
    const others = [
      'SELECT reprice()',
      'SELECT * FROM public."reprice" ()',
      `SELECT E'\\'', reprice(), ''`,
      `SELECT /* it's */ reprice(), ''`,
      `SELECT $$it's$$, reprice(), ''`,
      `WITH a AS (SELECT $q$it's$q$) UPDATE products SET secret = ''`,
      'SELECT made_just_now(1)',
      'SELECT DISTINCT ON (id) reprice() FROM products',
      'SELECT reprice/* now */()',
      // As read with standard_conforming_strings = off.
      `SELECT 'it\\'s', reprice(), ''`,
      'WITH gone AS (DELETE FROM products RETURNING id) SELECT * FROM gone',
      'EXPLAIN ANALYZE UPDATE products SET price = 1',
      'SELECT 1; TRUNCATE products',
      'CALL anything',
      '',
    ];
    expect([...reads, ...others].filter((text) => writes.isWriteOrCallsWriter(text))).toEqual(others);
    expect(writes.isWriteOrCallsWriter(`UPDATE products SET secret = E'${'\\n'.repeat(10_000_000)}'`)).toBe(true);
  });
});

describe.each([
  ['track', TRACKED, {}],
  ['tables', NO_POLLING, { tags: ['product:1'] }],
])('code reads its own write under %s', (_name, options, policy) => {
  @Injectable()
  class Prices {
    @Cacheable(policy)
    one() {
      return shop.price(1);
    }

    @CacheEvict({ key: 'other' })
    async set(price: number) {
      await setPrice(1, price);
    }
  }

  it('in a job, after a statement, a transaction or a decorated method', async () => {
    const { module, clock } = await shop.start(options, { providers: [Prices] });
    const [prices, client] = [module.get(Prices), await shop.connect()];
    await shop.sql(`CREATE FUNCTION reprice(p integer) RETURNS void LANGUAGE sql AS 'UPDATE products SET price = p'`);
    const writes = [
      (price: number) => setPrice(1, price),
      (price: number) => prices.set(price),
      (price: number) => once(client.query(new pg.Query(`UPDATE products SET price = ${price}`)), 'end'),
      (price: number) => shop.sql('SELECT reprice($1)', [price]),
      async (price: number) => {
        for (const text of ['BEGIN', `UPDATE products SET price = ${price}`, 'COMMIT']) await client.query(text);
      },
    ];
    let price = 0;
    // First the reads wait, and then, as the instance is serving readers, the writes.
    for (const pause of ['2s', 0] as const) {
      for (const write of writes) {
        await prices.one();
        await clock.advance(pause);
        await write(++price);
        expect(await prices.one()).toBe(price);
      }
    }
  });

  it('in a request, and its routes follow', async () => {
    @Controller()
    class Shop {
      constructor(private readonly prices: Prices) {}

      @Post()
      async raise() {
        await setPrice(1, Number(await this.prices.one()) + 1);
        return { price: await this.prices.one() };
      }

      @Get()
      @UseInterceptors(CacheGuardInterceptor)
      async read() {
        return { price: await this.prices.one() };
      }
    }
    const app = await serve('express', shop.setup(options, { controllers: [Shop], providers: [Prices] }));
    for (const price of [101, 102, 103]) {
      expect((await app.call('POST', '/')).body).toEqual({ price });
      const [miss, hit] = [await app.get('/'), await app.get('/')];
      expect([miss.body, hit.body, hit.cache]).toEqual([{ price }, { price }, 'HIT']);
    }
  });
});
