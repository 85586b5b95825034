import { describe, expect, it } from '@jest/globals';
import { migrationSql } from 'nestjs-cache-guard/postgres';
import { until } from '../support/until.js';
import { NO_POLLING, PRODUCTS, useShop } from './shop.js';

const shop = useShop();
const migration = () => migrationSql({ namespace: shop.namespace, tables: { products: PRODUCTS } });
const reprice = () => shop.sql('UPDATE products SET price = 101');

describe('after a migration tool has dropped the table of records', () => {
  it('writes succeed, and installing again clears what they changed', async () => {
    const a = await shop.start(NO_POLLING);
    await a.price(1);
    await shop.sql(`DROP TABLE ${await shop.changes()}`);
    await reprice();
    await expect(a.service.sync()).rejects.toThrow('does not exist');
    await expect(shop.start({ install: false })).rejects.toThrow(/_changes does not exist/);
    expect(await (await shop.start()).price(1)).toBe(101);
  });

  it('down still removes the triggers', async () => {
    await shop.sql(migration().up);
    await shop.sql(`DROP TABLE ${await shop.changes()}; ${migration().down}`);
    expect(await shop.sql(`SELECT tgname FROM pg_trigger WHERE tgname LIKE 'cache_guard%'`)).toEqual([]);
  });
});

it('an installation gives way to a transaction that it would deadlock with', async () => {
  const writer = await shop.connect();
  await writer.query('BEGIN; INSERT INTO categories VALUES (3)');
  const starting = shop.start({ tables: { products: PRODUCTS, categories: { columns: [], tags: ['all'] } } });
  starting.catch(() => undefined);
  await until(async () => (await shop.sql('SELECT FROM pg_locks WHERE NOT granted')).length > 0);
  await writer.query('INSERT INTO products VALUES (3, 3); COMMIT');
  expect((await starting).service.stats().state).toBe('up');
});

it("a column's new type does not make a session's writes clear the cache", async () => {
  await shop.sql(`CREATE TABLE events (kind integer, id integer) PARTITION BY LIST (kind);
    CREATE TABLE rest PARTITION OF events DEFAULT`);
  const a = await shop.start({ tables: { events: { columns: ['id'], tags: (row) => `row:${row.id}` } } });
  const writer = await shop.connect();
  await writer.query('INSERT INTO events VALUES (1, 1)');
  await shop.sql('ALTER TABLE events ALTER id TYPE bigint');
  await writer.query('INSERT INTO events VALUES (1, 2)');
  expect(await a.invalidated()).toEqual(['row:1', 'row:2']);
});

it('a row has the values of a query also where a cast to text gives others', async () => {
  await shop.sql('CREATE TABLE things (code char(5), host inet, span interval, ratio float8, empty text)');
  const seen: unknown[] = [];
  const columns = ['code', 'host', 'span', 'ratio', 'empty'];
  const a = await shop.start({ ...NO_POLLING, tables: { things: { columns, tags: (row) => (seen.push(row), []) } } });
  const writer = await shop.connect();
  await writer.query(`SET IntervalStyle = iso_8601; SET extra_float_digits = 0;
    INSERT INTO things VALUES ('ab', '10.0.0.1', '1 day', 1 / 3::float8, '')`);
  await a.service.sync();
  expect(seen).toEqual(await shop.sql('SELECT * FROM things'));
});

describe('a change whose rows are not known', () => {
  const filter = { capacity: 100, errorRate: 1e-9, source: () => [1, 2] };
  const products = { ...PRODUCTS, addTo: { bloom: 'ids', id: (row: any) => row.id } };

  it.each([
    ['TRUNCATE', 'TRUNCATE rates'],
    ['a large statement', 'INSERT INTO rates SELECT generate_series(1, 100001)'],
    ['a backlog', 'INSERT INTO rates SELECT generate_series(1, 60000); COMMIT; UPDATE rates SET id = -id'],
  ])('costs a table with fixed tags only those, after %s', async (_, sql) => {
    await shop.sql('CREATE TABLE rates (id integer)');
    const a = await shop.start({ ...NO_POLLING, tables: { products, rates: { columns: ['id'], tags: ['rates'] } } });
    const ids = await a.cache.createBloomFilter('ids', filter);
    await shop.sql(sql);
    expect([await a.invalidated(), await ids.mightContain(3), await a.invalidated()]).toEqual([['rates'], false, []]);
  });

  it('is logged with its table, and TRUNCATE leaves the filter standing', async () => {
    const a = await shop.start({ ...NO_POLLING, tables: { products } });
    const ids = await a.cache.createBloomFilter('ids', filter);
    await shop.sql('TRUNCATE products; INSERT INTO products VALUES (3)');
    expect([await a.invalidated(), await ids.mightContain(3), await ids.mightContain(4)]).toEqual([
      'everything',
      true,
      false,
    ]);
    expect(a.logs).toEqual([expect.stringMatching(/whole cache.*"products"/)]);
  });

  it.each([
    ['TRUNCATE', 'TRUNCATE products'],
    ['a backlog', 'INSERT INTO products SELECT generate_series(3, 60000); COMMIT; UPDATE products SET id = -id'],
  ])('is not sent again by an instance that was cut off from Redis during %s', async (_, sql) => {
    const link = await shop.link('redis');
    const [a, b] = [await shop.start(NO_POLLING), await shop.start(NO_POLLING, { options: { redis: link.url } })];
    link.cut();
    await shop.sql(sql);
    expect(await a.invalidated()).toBe('everything');
    await shop.sql('INSERT INTO products VALUES (0, 1)');
    expect(await b.invalidated()).toBe('everything');
    link.heal();
    await until(() => b.cache.stats().redis === 'up' && b.cache.stats().outbox === 0);
    expect(await a.invalidated()).toEqual(['category:1', 'product:0']);
  });
});
