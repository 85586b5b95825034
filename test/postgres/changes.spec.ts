import { describe, expect, it } from '@jest/globals';
import pg from 'pg';
import { PgBouncer } from '../../tools/postgres/pgbouncer.js';
import { until } from '../support/until.js';
import { NO_POLLING, PRODUCTS, useShop } from './shop.js';

const shop = useShop();
const byId = { columns: ['id'], tags: (row: any) => `row:${row.id}` };

describe('a change made with SQL', () => {
  it('reaches every instance with no call', async () => {
    const [a, b] = await Promise.all([shop.start(), shop.start()]);
    expect([await a.price(1), await b.price(1)]).toEqual([100, 100]);
    await shop.sql('UPDATE products SET price = 101 WHERE id = 1');
    await until(async () => (await a.price(1)) === 101 && (await b.price(1)) === 101);
  });

  it.each([
    ['an insert', 'INSERT INTO products VALUES (3, 1)', ['category:1', 'product:3']],
    ['an update of another column', 'UPDATE products SET price = 1 WHERE id = 1', ['category:1', 'product:1']],
    ['a move', 'UPDATE products SET category_id = 2 WHERE id = 1', ['category:1', 'category:2', 'product:1']],
    ['a delete', 'DELETE FROM products WHERE id = 2', ['category:2', 'product:2']],
    ['a cascade', 'DELETE FROM categories WHERE id = 2', ['category:2', 'product:2']],
    [
      'an upsert',
      'INSERT INTO products VALUES (1, 1), (3, 1) ON CONFLICT (id) DO UPDATE SET price = 0',
      ['category:1', 'product:1', 'product:3'],
    ],
    ['a statement that finds no row', 'UPDATE products SET price = 1 WHERE false', []],
    ['a rollback', 'BEGIN; DELETE FROM products; ROLLBACK', []],
    [
      'a rollback to a savepoint',
      'BEGIN; SAVEPOINT s; TRUNCATE products; ROLLBACK TO s; DELETE FROM products WHERE id = 1; COMMIT',
      ['category:1', 'product:1'],
    ],
    ['TRUNCATE', 'TRUNCATE products', 'everything'],
    ['a TRUNCATE that cascades', 'TRUNCATE categories CASCADE', 'everything'],
  ])('invalidates the right tags for %s', async (_, sql, expected) => {
    const a = await shop.start(NO_POLLING);
    await shop.sql(sql);
    expect(await a.invalidated()).toEqual(expected);
    expect(await a.invalidated()).toEqual([]);
  });

  it('reaches an entry whose tag is in another letter case', async () => {
    const a = await shop.start({ tables: { products: { columns: ['id'], tags: (row) => `PRODUCT:${row.id}` } } });
    expect(await a.price(1)).toBe(100);
    await shop.sql('UPDATE products SET price = 101 WHERE id = 1');
    await a.service.sync();
    expect(await a.price(1)).toBe(101);
  });

  it('is seen when it comes by COPY', async () => {
    const a = await shop.start();
    const client: any = await shop.connect();
    const copy = client.query(new pg.Query('COPY products (id, category_id) FROM STDIN'));
    copy.handleCopyInResponse = (wire: any) => (
      wire.sendCopyFromChunk(Buffer.from('7\t1\n8\t1\n')),
      wire.endCopyFrom()
    );
    await new Promise((resolve, reject) => copy.on('end', resolve).on('error', reject));
    expect(await a.invalidated()).toEqual(['category:1', 'product:7', 'product:8']);
  });

  it('is seen from a role that has no privilege but on the table, and in a session that disables triggers', async () => {
    const a = await shop.start();
    await shop.sql('GRANT SELECT, DELETE ON products TO other');
    await (await shop.connect(shop.url('other'))).query('DELETE FROM products WHERE id = 1');
    const loader = await shop.connect(shop.url('postgres'));
    await loader.query('SET session_replication_role = replica; DELETE FROM products WHERE id = 2');
    expect(await a.invalidated()).toEqual(['category:1', 'category:2', 'product:1', 'product:2']);
  });

  it.each([
    ['Redis', {}],
    ['no Redis', { redis: undefined }],
  ])('is seen when it commits after a later one, with %s', async (_, options) => {
    const a = await shop.start(NO_POLLING, { options });
    const slow = await shop.connect();
    await slow.query('BEGIN; DELETE FROM products WHERE id = 1');
    await shop.sql('DELETE FROM products WHERE id = 2');
    expect(await a.invalidated()).toEqual(['category:2', 'product:2']);
    await slow.query('COMMIT');
    expect(await a.invalidated()).toEqual(['category:1', 'product:1']);
    expect(await a.invalidated()).toEqual([]);
  });

  it('deletes keys and tagged entries in every partition', async () => {
    let tenant: string | undefined;
    const tables = { products: { ...PRODUCTS, keys: (row: any) => `name:${row.id}` } };
    const a = await shop.start({ tables }, { options: { partition: () => tenant } });
    const read = async (who: string) => {
      tenant = who;
      const values = Promise.all([a.price(1), a.cache.getOrLoad('name:1', () => shop.price(1))]);
      tenant = undefined;
      return values;
    };
    await Promise.all([read('x'), read('y')]);
    await shop.sql('UPDATE products SET price = 5');
    await a.service.sync();
    expect([...(await read('x')), ...(await read('y'))]).toEqual([5, 5, 5, 5]);
  });

  it('is invalidated by a sync inside a cache transaction, not at its end', async () => {
    const a = await shop.start(NO_POLLING);
    await shop.sql('DELETE FROM products WHERE id = 1');
    expect(await a.cache.transaction(() => a.invalidated())).toEqual(['category:1', 'product:1']);
  });

  it('is kept apart for two namespaces on one database', async () => {
    const a = await shop.start(NO_POLLING);
    const b = await shop.start(
      { ...NO_POLLING, tables: { products: byId } },
      { options: { namespace: `${shop.namespace}!` } },
    );
    await shop.sql('DELETE FROM products WHERE id = 1');
    expect([await a.invalidated(), await b.invalidated()]).toEqual([['category:1', 'product:1'], ['row:1']]);
  });

  it('passes PgBouncer in transaction mode, as the installation does', async () => {
    const bouncer = await PgBouncer.start(shop.postgres.port, 'app');
    shop.onEnd(() => bouncer.stop());
    const connection = shop.url('app', bouncer.port);
    const instances = await Promise.all([1, 2, 3].map(() => shop.start({ connection })));
    const writer = await shop.connect(connection);
    const prices = () => Promise.all(instances.map((each) => each.price(1)));
    for (let price = 1; price <= 10; price++) {
      await writer.query('UPDATE products SET price = $1 WHERE id = 1', [price]);
      await Promise.all(instances.map(({ service }) => service.sync()));
      expect(await prices()).toEqual([price, price, price]);
    }
    await writer.query('DELETE FROM products');
    await until(async () => (await prices()).every((price) => price === 'none'));
    expect(instances.flatMap(({ logs }) => logs)).toEqual([]);
  });
});

describe('a recorded row', () => {
  it('holds the chosen columns alone', async () => {
    await shop.start(NO_POLLING);
    await shop.sql('UPDATE products SET price = 1 WHERE id = 1');
    expect(await shop.records()).toMatchObject([
      { changed: ['price'], old_row: ['23:id', '1', '23:category_id', '1'], new_row: null },
    ]);
  });

  it('has the values that a query gives, whatever the settings of the writer', async () => {
    await shop.sql(`CREATE DOMAIN small AS integer; CREATE TABLE things (
      big bigint, id uuid, amount numeric, flag boolean, at timestamptz, list integer[], doc jsonb, text text, nothing text,
      own small)`);
    const seen: unknown[] = [];
    const columns = ['big', 'id', 'amount', 'flag', 'at', 'list', 'doc', 'text', 'nothing', 'own'];
    const a = await shop.start({ ...NO_POLLING, tables: { things: { columns, tags: (row) => (seen.push(row), []) } } });
    const writer = await shop.connect();
    await writer.query(`SET DateStyle = German; SET TimeZone = 'Asia/Tokyo'; INSERT INTO things VALUES (
      9007199254740993, gen_random_uuid(), 1.50, true, now(), '{1,2}', '{"a": 1}', E'"\\\\\\n é', NULL, 4)`);
    await a.service.sync();
    expect(seen).toEqual(await shop.sql('SELECT * FROM things'));
    expect(seen).toMatchObject([{ big: '9007199254740993', own: 4 }]);
  });

  it.each([
    ['Shop Floor.Order', '"Shop Floor"."Order"', 'Row Id'],
    ['"Shop Floor"."a.b""c"', '"Shop Floor"."a.b""c"', 'select'],
    [`it's 100%s $function$ $migration$ \\`, `"it's 100%s $function$ $migration$ \\"`, `%1$s '"\\`],
    ['point', 'point', 'total'],
  ])('comes from a table named %s', async (name, relation, column) => {
    await shop.sql(`CREATE SCHEMA "Shop Floor"; CREATE TABLE ${relation} ("${column.replace('"', '""')}" integer)`);
    const a = await shop.start({ tables: { [name]: { columns: [column], keys: (row) => `k${row[column]}` } } });
    await shop.sql(`INSERT INTO ${relation} VALUES (7)`);
    expect(await a.invalidated()).toEqual(['key k7']);
  });

  it('is unknown once a migration has renamed its column, and the write still succeeds', async () => {
    const a = await shop.start();
    const writer = await shop.connect();
    await writer.query('UPDATE products SET price = 1');
    await writer.query('ALTER TABLE products RENAME category_id TO kind');
    await a.invalidated();
    await writer.query('UPDATE products SET price = 2');
    expect(await a.invalidated()).toBe('everything');
  });
});

describe('a partitioned table', () => {
  const EVENTS = `CREATE TABLE events (id integer) PARTITION BY RANGE (id);
    CREATE TABLE low PARTITION OF events FOR VALUES FROM (0) TO (10);
    CREATE TABLE high PARTITION OF events FOR VALUES FROM (10) TO (20) PARTITION BY HASH (id);
    CREATE TABLE leaf PARTITION OF high FOR VALUES WITH (MODULUS 1, REMAINDER 0)`;
  const LATER = 'CREATE TABLE later PARTITION OF events FOR VALUES FROM (20) TO (30)';

  it('is followed through its own name and through those of its partitions, later ones too', async () => {
    await shop.sql(EVENTS);
    const a = await shop.start({ tables: { events: byId } });
    const after = async (sql: string) => (await shop.sql(sql), a.invalidated());
    expect(await after('INSERT INTO events VALUES (1); INSERT INTO leaf VALUES (11)')).toEqual(['row:1', 'row:11']);
    expect(await after('UPDATE events SET id = 12 WHERE id = 1')).toEqual(['row:1', 'row:12']);
    expect(await after('UPDATE leaf SET id = 13 WHERE id = 11')).toEqual(['row:11', 'row:13']);
    expect(await after(`${LATER}; INSERT INTO later VALUES (21)`)).toEqual(['row:21']);
    expect(await after('TRUNCATE leaf')).toBe('everything');
  });

  it('starts with a new partition, whose TRUNCATE is seen before it has a trigger', async () => {
    await shop.sql(EVENTS);
    const tables = { events: byId };
    await shop.start({ ...NO_POLLING, tables });
    await shop.sql(LATER);
    const a = await shop.start({ tables, install: false });
    await shop.sql('TRUNCATE later');
    await until(async () => (await a.invalidated()) === 'everything');
  });

  it('can have one partition watched, and so can inheritance be', async () => {
    await shop.sql(`${EVENTS}; CREATE TABLE parent (id integer); CREATE TABLE child () INHERITS (parent)`);
    const a = await shop.start({ tables: { low: byId, parent: byId } });
    await shop.sql('INSERT INTO events VALUES (1), (11); INSERT INTO child VALUES (2)');
    expect(await a.invalidated()).toEqual(['row:1', 'row:2']);
  });
});
