import { resolve } from 'node:path';
import { describe, expect, it } from '@jest/globals';
import { migrationSql } from 'nestjs-cache-guard/postgres';
import pg from 'pg';
import { parseRecord, rowChangeOf } from '../../libs/cache-guard/src/postgres/relay/record.js';
import { keyOf } from '../../libs/cache-guard/src/postgres/schema/trigger-function.js';
import { tableTag, tagsOfChange } from '../../libs/cache-guard/src/postgres/track/tags.js';
import { NO_POLLING, PRODUCTS, useShop } from './shop.js';

const shop = useShop();
const TRACK = { ...NO_POLLING, track: true, tables: {} };
const table = '"public"."products"';
const hashed = (text: string) => keyOf('hashed', text);

/** What the statement records, as tracking takes it. */
async function changesOf(sql: string, session?: pg.Client) {
  const client = session ?? (await shop.connect());
  const { name } = (await client.query(`SELECT relname AS name FROM pg_class WHERE relname ~ '2_.*_changes$'`)).rows[0];
  await client.query(`BEGIN; ${sql}`);
  const text = `SELECT * FROM ${name} WHERE xid = pg_current_xact_id()`;
  const { rows } = await client.query({ text, rowMode: 'array' });
  await client.query('COMMIT');
  return rows.map((row) => rowChangeOf(parseRecord(row as any)));
}

describe('a record of a tracked table', () => {
  it('has the keys of the old and the new row and the changed columns, and gives the tags', async () => {
    const a = await shop.start(TRACK);
    const changes = await changesOf(`INSERT INTO products VALUES (3, NULL, 1, 'hush');
      UPDATE products SET category_id = 1, price = 2 WHERE id = 2; UPDATE products SET price = price;
      UPDATE products SET secret = NULL WHERE id = 1; DELETE FROM products WHERE id = 1; TRUNCATE products`);
    const one = { id: '1', category_id: '1' };
    expect(changes).toEqual([
      { table, kind: 'insert', new: { id: '3', category_id: null } },
      {
        table,
        kind: 'update',
        old: { id: '2', category_id: '2' },
        new: { id: '2', category_id: '1' },
        changed: ['category_id', 'price'],
      },
      { table, kind: 'update', old: one, new: one, changed: ['secret'] },
      { table, kind: 'delete', old: one },
      { table, kind: 'unknown' },
    ]);
    expect(JSON.stringify(await shop.records())).not.toContain('hush');
    expect(await a.invalidated()).toEqual([...new Set(changes.flatMap((change) => tagsOfChange(change!)))].sort());
  });

  it('has a hash of the canonical text for every key but integers and booleans', async () => {
    await shop.sql(`CREATE EXTENSION citext; CREATE TYPE mood AS ENUM ('Glad'); CREATE DOMAIN inner_sum AS numeric;
      CREATE DOMAIN sum AS inner_sum; CREATE TABLE things (
        big bigint, flag boolean, amount sum, code char(5), mail citext, id uuid, day date, mood mood, token text,
        ratio float8, included integer);
      CREATE INDEX ON things (big, flag, amount, code, mail, id, day, mood, token, ratio) INCLUDE (included)`);
    const a = await shop.start(TRACK);
    const id = 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11';
    const [change] = await changesOf(`SET LOCAL DateStyle = German; INSERT INTO things VALUES
      (9007199254740993, true, 20.00, 'ab', 'Me@X', upper('${id}')::uuid, '2020-01-02', 'Glad', repeat('é', 9000), 1, 1)`);
    const texts = {
      amount: '20',
      code: 'ab',
      mail: 'me@x',
      id,
      day: '2020-01-02',
      mood: 'Glad',
      token: 'é'.repeat(9000),
    };
    const keys = Object.fromEntries(Object.entries(texts).map(([name, text]) => [name, hashed(text)]));
    expect(change!.new).toEqual({ big: '9007199254740993', flag: 't', ...keys });
    expect(Object.fromEntries(a.watcher.recording('"public"."things"')!.keys)).toEqual({
      big: 'plain',
      flag: 'plain',
      ...Object.fromEntries(Object.keys(texts).map((name) => [name, 'hashed'])),
    });
  });

  it('names a column whose value is equal but reads differently, or has no equality', async () => {
    await shop.sql(`CREATE COLLATION loose (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
      CREATE TABLE things (doc json, tree jsonb, amount numeric, word text COLLATE loose, list integer[], spot point);
      INSERT INTO things VALUES ('{"a":"\\u0000"}', NULL, 1.0, 'a', '{1}', '(1,2)')`);
    await shop.start(TRACK);
    const values = {
      doc: '{"a": "\\u0000"}',
      tree: 'null',
      amount: '1.00',
      word: 'A',
      list: '[2:2]={1}',
      spot: '(1,3)',
    };
    const updates = Object.entries(values).map(([name, value]) => `UPDATE things SET ${name} = '${value}'`);
    expect((await changesOf(updates.join(';'))).map((change) => change!.changed)).toEqual(
      Object.keys(values).map((name) => [name]),
    );
  });

  it('follows columns that are added, dropped, renamed or given another type, in a session that was open', async () => {
    await shop.sql('ALTER TABLE products DROP CONSTRAINT products_category_id_fkey; CREATE INDEX ON products (price)');
    await shop.start(TRACK);
    const writer = await shop.connect();
    const after = async (alter: string, set: string) => {
      await shop.sql(`ALTER TABLE products ${alter}`);
      const [change] = await changesOf(`UPDATE products SET ${set} WHERE id = 1`, writer);
      return [change!.changed, change!.new];
    };
    expect(await after('OWNER TO app', 'price = 1')).toEqual([['price'], { id: '1', price: '1' }]);
    expect(await after('ADD doc json', `doc = '1', price = 2`)).toEqual([['price', 'doc'], { id: '1', price: '2' }]);
    expect(await after('DROP secret', `doc = '2'`)).toEqual([['doc'], { id: '1', price: '2' }]);
    expect(await after('RENAME doc TO secret', `secret = ' 2'`)).toEqual([['secret'], { id: '1', price: '2' }]);
    expect(await after('ALTER price TYPE numeric', 'price = 2.0')).toEqual([
      ['price'],
      { id: '1', price: hashed('2') },
    ]);
    expect(await changesOf('INSERT INTO products VALUES (3); DELETE FROM products WHERE id = 3', writer)).toEqual([
      { table, kind: 'insert', new: { id: '3', price: null } },
      { table, kind: 'delete', old: { id: '3', price: null } },
    ]);
  });

  it('is of the root for a partition, and of unknown rows past some thousands', async () => {
    await shop.sql(`CREATE TABLE events (id integer PRIMARY KEY, note text) PARTITION BY LIST (id);
      CREATE TABLE rest (note text, id integer NOT NULL); ALTER TABLE events ATTACH PARTITION rest DEFAULT`);
    const a = await shop.start({ ...TRACK, track: ['rest'] });
    const events = '"public"."events"';
    expect(await changesOf('INSERT INTO rest (id) VALUES (0)')).toEqual([
      { table: events, kind: 'insert', new: { id: '0' } },
    ]);
    await a.invalidated();
    expect(await changesOf('INSERT INTO events SELECT generate_series(1, 6000)')).toHaveLength(5001);
    expect(await a.invalidated()).toContain(tableTag(events));
  });
});

describe('track', () => {
  it.each([
    [true, ['categories', 'products']],
    ['true', ['categories', 'products']],
    [
      ['products', 'audit.log'],
      ['log', 'products'],
    ],
    [{ except: ['categories'] }, ['products']],
  ])('of %j is %j, and never a table of the module', async (track, expected) => {
    await shop.sql('CREATE SCHEMA audit; CREATE TABLE audit.log (id integer)');
    await shop.sql(migrationSql({ namespace: 'another', tables: { products: PRODUCTS } }).up);
    await shop.sql(migrationSql({ namespace: shop.namespace, track }).up);
    const { watcher } = await shop.start({ ...TRACK, track, install: false });
    const tables = await shop.sql(`SELECT DISTINCT relname, format('"%s"."%s"', relnamespace::regnamespace, relname)
      FROM pg_trigger JOIN pg_class ON pg_class.oid = tgrelid WHERE NOT tgisinternal ORDER BY 1`);
    expect(tables.map(({ relname }) => relname)).toEqual(expected);
    expect(tables.filter(({ format }) => !watcher.recording(format))).toEqual([]);
  });

  it("leaves out a table on which the role may not put triggers, and says that it isn't recorded", async () => {
    await (await shop.connect(shop.url('postgres'))).query('CREATE TABLE theirs (id integer)');
    const { watcher } = await shop.start(TRACK);
    expect([watcher.recording('"public"."theirs"'), watcher.recording(table)?.keys.size]).toEqual([undefined, 2]);
  });
});

describe('ignore', () => {
  it.each([
    ['a tracked table', { ...TRACK, tables: { products: { ignore: ['secret'] } } }, `${tableTag(table)}:update:price`],
    ['a table with tags', { ...NO_POLLING, tables: { products: { ...PRODUCTS, ignore: ['secret'] } } }, 'product:1'],
  ])('keeps a column of %s from being recorded', async (_, options, tag) => {
    const a = await shop.start(options);
    await shop.sql(`UPDATE products SET secret = 'new'; UPDATE products SET secret = 'new'`);
    expect([await shop.records(), await a.invalidated()]).toEqual([[], []]);
    await shop.sql(`UPDATE products SET secret = NULL, price = 1`);
    const tags = await a.invalidated();
    expect(tags).toContain(tag);
    expect(String(tags)).not.toContain('secret');
  });
});

it('on PostgreSQL 18, a virtual column is worked out, and counts as changed by any update', async () => {
  // The compiled one, since it forks a program that lies beside it.
  const { PostgresProcess } = await import(resolve('build/tools/postgres/postgres-process.js'));
  const server = new PostgresProcess();
  shop.onEnd(() => server.stop());
  const { url } = await server.listen();
  const client = await shop.connect(url);
  await client.query(`CREATE TABLE lines (id integer PRIMARY KEY, count integer, share integer
    GENERATED ALWAYS AS (12 / count) VIRTUAL); CREATE TABLE others (LIKE lines INCLUDING ALL)`);
  const tables = { lines: { columns: ['share'], tags: (row: any) => `share:${row.share}` } };
  const a = await shop.start({ ...NO_POLLING, connection: url, track: ['others'], tables });
  await client.query('INSERT INTO lines VALUES (1, 2); UPDATE lines SET count = 3');
  expect(await a.invalidated()).toEqual(['share:4', 'share:6']);
  await client.query('INSERT INTO lines VALUES (2, 0)');
  expect(await a.invalidated()).toBe('everything');
  const changes = await changesOf('INSERT INTO others VALUES (1, 2); UPDATE others SET count = 3', client);
  expect(changes[1]!.changed).toEqual(['count', 'share']);
}, 90_000);
