import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { describe, expect, it } from '@jest/globals';
import { migrationSql } from 'nestjs-cache-guard/postgres';
import { findPostgresBinaries } from '../../tools/postgres/postgres-binaries.js';
import { until } from '../support/until.js';
import { NO_POLLING, PRODUCTS, useShop } from './shop.js';

const shop = useShop();
const { folder } = await findPostgresBinaries();
const products = '"public"."products"';
const up = (options: object = { tables: { products: PRODUCTS } }) =>
  shop.sql(migrationSql({ namespace: shop.namespace, ...options }).up);
/** What an instance does once a second. */
const inspect = async () => shop.sql(`SELECT ${(await shop.changes()).replace(/changes$/, 'inspect')}(NULL)`);

it('a schema change invalidates the tables that it touches, and no others', async () => {
  await shop.sql(`CREATE TYPE mood AS ENUM ('glad'); CREATE SCHEMA early; ALTER ROLE app SET search_path = early, public;
    CREATE TYPE tone AS ENUM ('low'); CREATE DOMAIN tones AS tone[]; ALTER TABLE products ADD tones tones;
    CREATE TABLE events (id integer) PARTITION BY LIST (id); CREATE TABLE one PARTITION OF events FOR VALUES IN (1);
    CREATE TABLE diary (mood mood); CREATE TYPE pair AS (a integer);
    CREATE VIEW cheap AS SELECT id FROM products; CREATE VIEW outer_view AS SELECT id FROM cheap;
    CREATE FUNCTION tax() RETURNS integer LANGUAGE sql AS 'SELECT 1'; CREATE POLICY mine ON products USING (true)`);
  shop.onEnd(() => shop.sql('ALTER ROLE app RESET search_path'));
  const own = (tag: string) => ({ columns: [], tags: [tag] });
  const tables = { 'public.products': own('products'), 'public.events': own('events') };
  const track = ['public.products', 'public.categories', 'public.events'];
  const a = await shop.start({ ...NO_POLLING, schema: 'public', tables, track });
  let signals = 0;
  a.watcher.schemaChanged.subscribe(() => signals++);
  const tracked = ['pg:*', 'pg:categories', 'pg:events', 'pg:products'];
  const ofProducts = ['pg:products', 'products'];
  const cases: [string, string[]][] = [
    ['ALTER TABLE products ALTER price TYPE integer USING price * 100', ofProducts],
    ['ALTER TABLE products ADD stock integer DEFAULT 5', ofProducts],
    ['ALTER TABLE products DROP stock', ofProducts],
    ['ALTER TABLE products RENAME secret TO note', ofProducts],
    ['ALTER POLICY mine ON products USING (price > 0)', ofProducts],
    ['ALTER TABLE products ENABLE ROW LEVEL SECURITY', ofProducts],
    ['ALTER TABLE products DROP CONSTRAINT products_category_id_fkey', ['pg:products']],
    ['CREATE TABLE reviews (id integer REFERENCES products)', []],
    ['ALTER TABLE one ADD UNIQUE (id)', ['pg:events', 'pg:one']],
    ['CREATE UNIQUE INDEX ON products (id, price)', ['pg:products']],
    ['CREATE OR REPLACE VIEW outer_view AS SELECT id FROM cheap LIMIT 1', ['pg:cheap', 'pg:outer_view', ...ofProducts]],
    [`CREATE OR REPLACE FUNCTION public.tax() RETURNS integer LANGUAGE sql AS 'SELECT 2'`, ['pg:*']],
    ['ALTER TYPE pair ADD ATTRIBUTE b integer', tracked],
    [`ALTER TYPE tone RENAME VALUE 'low' TO 'deep'`, ofProducts],
    [
      `ALTER TYPE mood RENAME TO old_mood; CREATE TYPE mood AS ENUM ('glad', 'sad');
       ALTER TABLE diary ALTER mood TYPE mood USING mood::text::mood; DROP TYPE old_mood`,
      ['pg:diary'],
    ],
    [`TRUNCATE ${await shop.changes()}`, [...tracked, 'events', 'products']],
    ['CREATE TABLE two PARTITION OF events FOR VALUES IN (2)', []],
    ['TRUNCATE two', ['events', 'pg:events']],
    [
      'CREATE TABLE three AS SELECT 3 AS id; ALTER TABLE events ATTACH PARTITION three FOR VALUES IN (3)',
      ['events', 'pg:events'],
    ],
    ['DROP TABLE one', ['events', 'pg:events', 'pg:one']],
    ['CREATE TABLE early.categories (id integer)', ['pg:categories']],
    // These may have been read and then replaced since the last look.
    [`CREATE FUNCTION fee() RETURNS integer LANGUAGE sql AS 'SELECT 1'`, ['pg:*']],
    ['CREATE VIEW dear AS SELECT id FROM products', ['pg:dear']],
  ];
  const session = await shop.connect();
  await session.query('SET search_path = public');
  const after = async (sql: string) => {
    signals = 0;
    await session.query(sql);
    await inspect();
    const tags = (await a.invalidated()) as string[];
    return [sql, tags.map((tag) => tag.replace('public.', '')).sort(), signals > 0];
  };
  const harmless = [
    `VACUUM FULL products, events, ${await shop.changes()}`,
    'ANALYZE',
    'GRANT SELECT ON ALL TABLES IN SCHEMA public TO other',
    'CREATE TEMPORARY TABLE scratch (id integer)',
    `CREATE FUNCTION pg_temp.one() RETURNS integer LANGUAGE sql AS 'SELECT 1'; CREATE DOMAIN pg_temp.small AS integer`,
    'DISCARD TEMP',
    `CREATE OR REPLACE FUNCTION tax() RETURNS integer LANGUAGE sql AS 'SELECT 1'`,
  ];
  const seen = [];
  for (const sql of [...harmless, ...cases.map(([sql]) => sql)]) seen.push(await after(sql));
  expect(seen).toEqual([
    ...harmless.map((sql) => [sql, [], sql.startsWith('VACUUM')]),
    ...cases.map(([sql, tags]) => [sql, tags.toSorted(), true]),
  ]);
});

it.each(['TRUNCATE rest', 'DROP TABLE rest'])('%s is noticed for a partition that is a moment old', async (sql) => {
  await shop.sql('CREATE TABLE events (id integer) PARTITION BY LIST (id)');
  const a = await shop.start({ ...NO_POLLING, tables: { events: { columns: [], tags: ['events'] } } });
  await shop.sql('CREATE TABLE rest PARTITION OF events DEFAULT; INSERT INTO events VALUES (1)');
  await a.service.sync();
  await a.invalidated();
  await shop.sql(sql);
  await inspect();
  expect(await a.invalidated()).toEqual(['events']);
});

it.each(['OWNER TO other', 'ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY'])(
  'triggers count as lost after %s on the table of records',
  async (action) => {
    await up({ track: ['products'] });
    const options = {
      ...NO_POLLING,
      track: ['products'],
      tables: {},
      install: false,
      connection: shop.url('postgres'),
    };
    const a = await shop.start(options);
    const admin = await shop.connect(shop.url('postgres'));
    const changes = await shop.changes();
    await admin.query(`ALTER TABLE ${changes} ${action}; SELECT ${changes.replace(/changes$/, 'inspect')}(NULL)`);
    expect(await a.invalidated()).toContain('pg:public.products');
    expect([a.watcher.recording(products), a.service.stats().state]).toEqual([undefined, 'away']);
    await expect(shop.start(options)).rejects.toThrow(`run as app, who may not insert into ${changes}`);
  },
);

it('a schema change reaches every running instance, and one that starts later', async () => {
  const [a, b] = [await shop.start(), await shop.start({}, { options: { redis: undefined } })];
  await Promise.all([a.price(1), b.price(1)]);
  await shop.sql('ALTER TABLE products ALTER price TYPE integer USING price + 1');
  await until(async () => (await a.price(1)) === 101 && (await b.price(1)) === 101);
  await Promise.all([a.module.close(), b.module.close()]);
  await shop.sql('ALTER TABLE products ALTER price TYPE integer USING price + 1');
  expect(await (await shop.start({ ...NO_POLLING, install: false })).price(1)).toBe(102);
});

describe('a restore while no instance runs is noticed', () => {
  async function cachePrice() {
    const a = await shop.start(NO_POLLING);
    await shop.sql('UPDATE products SET price = 101');
    await a.service.sync();
    expect(await a.price(1)).toBe(101);
    await a.module.close();
  }
  const cachedBy = async (connection: string) => (await shop.start({ ...NO_POLLING, connection })).cache.get('price:1');

  // An unpacked server has no client programs.
  (existsSync(join(folder, 'pg_dump')) ? it : it.skip)('from a dump', async () => {
    const directory = await mkdtemp(join(tmpdir(), 'dump-'));
    shop.onEnd(() => rm(directory, { recursive: true }));
    const run = (program: string, ...args: string[]) =>
      promisify(execFile)(join(folder, program), ['--format=c', '--dbname', shop.url(), ...args]);
    await up();
    await run('pg_dump', '--file', join(directory, 'dump'));
    await cachePrice();
    await run('pg_restore', '--clean', '--exit-on-error', join(directory, 'dump'));
    const a = await shop.start({ install: false });
    expect(await a.price(1)).toBe(100);
    await shop.sql('UPDATE products SET price = 102');
    await until(async () => (await a.price(1)) === 102);
  });

  it('from a template, whose tables are the same', async () => {
    await cachePrice();
    expect(await cachedBy(shop.url())).toBe(101);
    const admin = await shop.connect(shop.postgres.url);
    const name = new URL(shop.url()).pathname.slice(1);
    await admin.query(`ALTER DATABASE ${name} ALLOW_CONNECTIONS false`);
    await admin.query('SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = $1', [name]);
    await admin.query(`CREATE DATABASE ${name}copy TEMPLATE ${name} OWNER app`);
    expect(await cachedBy(`${shop.url()}copy`)).toBeUndefined();
  });

  it('from a backup of the files, which is on a new timeline', async () => {
    await up();
    const backup = await shop.postgres.startReplica(0);
    shop.onEnd(() => backup.stop());
    await (await shop.connect(backup.url)).query('SELECT pg_promote()');
    await cachePrice();
    expect(await cachedBy(shop.url('app', backup.port))).toBeUndefined();
  });

  it('when the schema is built anew', async () => {
    await cachePrice();
    await shop.sql('DROP SCHEMA public CASCADE; CREATE SCHEMA public; CREATE TABLE products (id int, category_id int)');
    expect(await cachedBy(shop.url())).toBeUndefined();
  });
});

it('triggers that were disabled and enabled again see a replica’s writes, also without install', async () => {
  await up();
  const a = await shop.start({ install: false });
  const admin = await shop.connect(shop.url('postgres'));
  await a.price(1);
  await admin.query(`ALTER TABLE products DISABLE TRIGGER ALL; ALTER TABLE products ENABLE TRIGGER ALL;
    SET session_replication_role = replica; UPDATE products SET price = 101`);
  await until(async () => (await a.price(1)) === 101);
  const modes = () => shop.sql(`SELECT DISTINCT tgenabled FROM pg_trigger WHERE tgname LIKE 'cache_guard%'`);
  await until(async () => (await modes()).every(({ tgenabled }) => tgenabled === 'A'));
  await admin.query('UPDATE products SET price = 102');
  expect(await shop.records()).toHaveLength(2);
});

it('with install, a new table, a new index and a table that was made again are followed', async () => {
  const a = await shop.start({ track: true, tables: {} });
  await shop.sql(`CREATE TABLE late (id integer PRIMARY KEY); CREATE INDEX ON products (price);
    DROP TABLE categories CASCADE; CREATE TABLE categories (code text UNIQUE)`);
  const keys = (table: string) => [...(a.watcher.recording(`"public"."${table}"`)?.keys.keys() ?? [])].sort();
  await until(() => ['late', 'products', 'categories'].map(keys).join(' ') === 'id id,price code');
  expect(a.logs).toEqual([]);
});

it('with install, the table of records comes back, and what was missed is invalidated', async () => {
  const a = await shop.start();
  await a.price(1);
  await shop.sql(`DROP TABLE ${await shop.changes()}; UPDATE products SET price = 101`);
  await until(async () => (await a.price(1)) === 101);
});

it('without install, nothing stays cached or is tracked once the table of records has gone', async () => {
  await up({ track: true });
  const a = await shop.start({ track: true, tables: {}, install: false });
  await a.cache.set('entry', 1, { tags: ['pg:public.products'] });
  await shop.sql(`DROP TABLE ${await shop.changes()}`);
  await until(async () => (await a.cache.get('entry')) === undefined);
  expect([a.watcher.recording(products), a.service.stats().state]).toEqual([undefined, 'away']);
});

it('without install, a new table stops no start-up, and is tracked once the migration has run again', async () => {
  await up({ track: true });
  await shop.sql('CREATE TABLE late (id integer)');
  const a = await shop.start({ track: true, tables: {}, install: false });
  expect(a.watcher.recording('"public"."late"')).toBeUndefined();
  await until(() => a.logs.some((line) => line.includes('Run it again')));
  await up({ track: true });
  await a.service.sync();
  expect(a.watcher.recording('"public"."late"')).toBeDefined();
});

it('a table is not tracked while its trigger is disabled', async () => {
  const a = await shop.start({ ...NO_POLLING, track: ['products'], tables: {} });
  await shop.sql('ALTER TABLE products DISABLE TRIGGER USER');
  await inspect();
  expect(await a.invalidated()).toEqual(['pg:public.products']);
  expect([a.watcher.recording(products), a.service.stats().state]).toEqual([undefined, 'away']);
});

it('a row that was written before its key was recorded counts as unknown', async () => {
  const a = await shop.start({ ...NO_POLLING, track: ['products'], tables: {} });
  await shop.sql('CREATE INDEX ON products (price)');
  const writer = await shop.connect();
  await writer.query('BEGIN; INSERT INTO products VALUES (3, 1, 300)');
  await up({ track: ['products'] });
  await a.invalidated();
  expect(a.watcher.recording(products)!.keys.has('price')).toBe(true);
  await writer.query('COMMIT');
  expect(await a.invalidated()).toEqual(['pg:public.products']);
});

it("a column's new type is followed from the next write on", async () => {
  await shop.sql('CREATE TABLE codes (id integer)');
  const seen: unknown[] = [];
  const a = await shop.start({
    ...NO_POLLING,
    tables: { codes: { columns: ['id'], tags: (row) => (seen.push(row.id), []) } },
  });
  await shop.sql(
    `INSERT INTO codes VALUES (7); ALTER TABLE codes ALTER id TYPE text; INSERT INTO codes VALUES ('07a')`,
  );
  await a.service.sync();
  expect(seen).toEqual([7, '07a']);
});

describe("the triggers do not fail the app's write", () => {
  it.each([
    ['a recorded column with the name of a function is renamed', 'ALTER TABLE things RENAME mode TO kind', 1],
    ['a recorded column is dropped', 'ALTER TABLE things DROP rank', 1],
    [
      'a column of a domain that refuses NULL is added',
      'CREATE DOMAIN sure int NOT NULL; ALTER TABLE things ADD s sure DEFAULT 1',
      1,
    ],
    ['the table is renamed', 'ALTER TABLE things RENAME TO stuff; CREATE VIEW things AS SELECT * FROM stuff', 0],
    ['a function of the module is dropped', 'DROP FUNCTION PREFIX_expressions; ALTER TABLE things ADD more int', 1],
    ['the records may not be written', 'REVOKE INSERT ON PREFIX_changes FROM app', 0],
    [
      'row-level security bars them',
      'ALTER TABLE PREFIX_changes ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY',
      0,
    ],
  ])('after %s', async (_, sql, records) => {
    await shop.sql('CREATE TABLE things (id integer PRIMARY KEY, mode text, rank integer, count integer)');
    await up({ track: true, tables: { things: { columns: ['mode', 'rank', 'count'], tags: [] } } });
    const writer = await shop.connect();
    const write = async (session: typeof writer) => {
      for (const text of ['INSERT INTO things VALUES (1)', 'UPDATE things SET count = 1', 'DELETE FROM things']) {
        expect((await session.query(text)).rowCount).toBe(1);
      }
    };
    await write(writer);
    await shop.sql(sql.replace('PREFIX_', (await shop.changes()).replace(/changes$/, '')));
    await write(writer);
    await write(await shop.connect());
    await shop.sql(`ALTER TABLE ${await shop.changes()} DISABLE ROW LEVEL SECURITY`);
    expect(await shop.records()).toHaveLength(3 + 6 * records);
  });

  it('of a new owner, who may add a partition but cannot record for a table of its own', async () => {
    await shop.sql('CREATE TABLE events (id integer) PARTITION BY LIST (id); GRANT CREATE ON SCHEMA public TO other');
    const a = await shop.start({
      ...NO_POLLING,
      tables: { events: { columns: ['id'], tags: (row) => `row:${row.id}` } },
    });
    await (await shop.connect(shop.url('postgres'))).query('ALTER TABLE events OWNER TO other');
    const [{ routine }] = await shop.sql(`SELECT tgfoid::regproc AS routine FROM pg_trigger WHERE NOT tgisinternal`);
    const owner = await shop.connect(shop.url('other'));
    await owner.query(`CREATE TABLE rest PARTITION OF events DEFAULT; INSERT INTO events VALUES (1);
      CREATE TABLE own (id integer); CREATE TRIGGER copy AFTER INSERT ON own FOR EACH ROW EXECUTE FUNCTION ${routine}();
      INSERT INTO own VALUES (2)`);
    expect(await a.invalidated()).toEqual(['row:1']);
  });
});
