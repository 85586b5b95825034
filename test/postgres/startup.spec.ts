import { describe, expect, it } from '@jest/globals';
import { Injectable, Module } from '@nestjs/common';
import { CacheGuardPostgresModule, CacheGuardPostgresService, migrationSql } from 'nestjs-cache-guard/postgres';
import pg from 'pg';
import { start } from '../nest/harness.js';
import { until } from '../support/until.js';
import { NO_POLLING, PRODUCTS, useShop } from './shop.js';

const shop = useShop();
const tables = { products: PRODUCTS };
const migration = (more = {}) => migrationSql({ namespace: shop.namespace, tables, ...more });
const ownObjects = () =>
  shop.sql(`SELECT relname FROM pg_class WHERE relname LIKE 'cache_guard%'
    UNION ALL SELECT proname FROM pg_proc WHERE proname LIKE 'cache_guard%'
    UNION ALL SELECT tgname FROM pg_trigger WHERE tgname LIKE 'cache_guard%'`);
const sessions = () =>
  shop.sql(
    `SELECT FROM pg_stat_activity WHERE application_name = 'nestjs-cache-guard' AND datname = current_database()`,
  );

describe('start-up', () => {
  it('works off what was changed while no instance ran', async () => {
    const a = await shop.start();
    await a.price(1);
    await a.module.close();
    await shop.sql('UPDATE products SET price = 101');
    expect(await (await shop.start(NO_POLLING)).price(1)).toBe(101);
  });

  it('installs once for instances that start together', async () => {
    const [a] = await Promise.all(Array.from({ length: 6 }, () => shop.start()));
    await shop.sql('DELETE FROM products WHERE id = 1');
    expect(await shop.records()).toHaveLength(1);
    expect(await a!.invalidated()).toEqual(['category:1', 'product:1']);
  });

  it('waits for no writer once the triggers are in place', async () => {
    await shop.sql(migration().up);
    await (await shop.connect()).query('BEGIN; UPDATE products SET price = 0');
    await shop.sql(migration().up);
    expect((await shop.start()).service.stats().state).toBe('up');
  });

  it("installs nothing with install: 'false', and installs with 'true'", async () => {
    await expect(shop.start({ install: 'false' })).rejects.toThrow('CREATE TABLE');
    expect(await ownObjects()).toEqual([]);
    expect((await shop.start({ install: 'true', pollInterval: '' })).service.stats().state).toBe('up');
  });

  it('gives extraProviders to the factory of registerAsync', async () => {
    const postgres = CacheGuardPostgresModule.registerAsync({
      extraProviders: [{ provide: 'URL', useValue: shop.url() }],
      inject: ['URL'],
      useFactory: (connection: string) => ({ connection, tables, install: true }),
    });
    const { get, module } = await start({ imports: [postgres] });
    expect(get(CacheGuardPostgresService).stats().state).toBe('up');
    await module.close();
  });

  it('finds a table that another module creates in onModuleInit, with options from registerAsync', async () => {
    @Injectable()
    class Migrations {
      onModuleInit = () => shop.sql('CREATE TABLE late (id integer)');
    }
    @Module({ providers: [Migrations] })
    class Database {}
    const useFactory = () => ({
      connection: shop.url(),
      install: true,
      tables: { late: { columns: [], keys: ['all'] } },
    });
    const { cache, get } = await start({ imports: [CacheGuardPostgresModule.registerAsync({ useFactory }), Database] });
    await cache.set('all', 1);
    await shop.sql('INSERT INTO late VALUES (1)');
    await get(CacheGuardPostgresService).sync();
    expect(await cache.get('all')).toBeUndefined();
  });

  it("copies an app's pool, so it works while that is exhausted and leaves it open", async () => {
    await shop.sql('CREATE SCHEMA tenant; CREATE TABLE tenant.notes (id integer)');
    const pool = new pg.Pool({ connectionString: shop.url(), max: 1 });
    pool.on('connect', (client) => void client.query('SET search_path = tenant'));
    shop.onEnd(() => pool.end());
    const client = await pool.connect();
    const a = await shop.start({ connection: pool, tables: { notes: { columns: [], tags: ['notes'] } } });
    await client.query('INSERT INTO notes VALUES (1)');
    expect(await a.invalidated()).toEqual(['notes']);
    client.release();
    await a.module.close();
    expect((await pool.query('SELECT id FROM notes')).rows).toEqual([{ id: 1 }]);
  });

  it('is undone by close', async () => {
    const a = await shop.start();
    expect(await sessions()).toHaveLength(1);
    await a.module.close();
    await until(async () => (await sessions()).length === 0);
    await expect(a.service.sync()).rejects.toMatchObject({ code: 'CLOSED' });
  });

  it('leaves no statement waiting for its connection after close', async () => {
    const { module, watcher } = await shop.start();
    const statements = Promise.allSettled(['SELECT pg_sleep(60)', 'SELECT 1'].map((it) => watcher.connection.rows(it)));
    await module.close();
    const closed = { reason: { message: 'The connection has been closed.' } };
    expect(await statements).toMatchObject([closed, closed]);
  });
});

describe('start-up stops with the cause', () => {
  const failure = (options: object) =>
    shop.start(options).then(
      () => 'started',
      ({ message }) => message as string,
    );

  it('and the SQL to run, when nothing is installed', async () => {
    const message = await failure({ install: undefined });
    expect(message).toContain('the triggers of "public"."products" are not installed');
    await until(async () => (await sessions()).length === 0);
    await shop.sql(message.slice(message.indexOf('DO $')));
    expect(await failure({ install: undefined })).toBe('started');
  });

  it.each([
    ['a missing table', { tables: { Products: PRODUCTS } }, 'the table "Products" does not exist'],
    ['a missing schema', { tables: { 'nowhere.products': PRODUCTS } }, '"nowhere"."products" does not exist'],
    ['a view', { tables: { pg_tables: PRODUCTS } }, '"pg_tables" is not a table'],
    ['a missing column', { tables: { products: { ...PRODUCTS, columns: ['sku'] } } }, 'has no column "sku"'],
    ['no connection', { connection: undefined }, '"connection" of CacheGuardPostgresModule is undefined'],
    ['no tables', { tables: {} }, 'it must name a table'],
    ['a name of three parts', { tables: { 'a.b.c': PRODUCTS } }, '"schema.table"'],
    ['no columns', { tables: { products: { tags: [] } } }, 'an object with columns'],
    ['a misspelt option', { tables: { products: { columns: [], tag: [] } } }, '"tables.products.tag"'],
    ['a list that names no table', { track: [] }, '"track" of CacheGuardPostgresModule is []: it must name a table'],
    ['a missing table to track', { track: ['product'] }, 'the table "product" does not exist'],
    ['a missing table to leave out', { track: { except: ['log'] } }, 'the table "log" does not exist'],
    ['an except that leaves no table', { track: { except: ['products', 'categories'] } }, 'leaves no table'],
    ['a misspelt except', { track: { exept: [] } }, '"track.exept"'],
    ['a catalog', { track: ['pg_class'] }, 'belongs to PostgreSQL or to this module'],
    ['a missing column to ignore', { track: true, tables: { products: { ignore: ['seen'] } } }, 'no column "seen"'],
    ['a table under two names', { tables: { ...tables, 'public.products': PRODUCTS } }, 'in "tables" twice'],
    ['track without its triggers', { track: true, tables: {}, install: false }, 'for "track" are not installed'],
    ['a table that does nothing', { tables: { products: { columns: [] } } }, 'would do nothing'],
  ])('for %s', async (_, options, cause) => {
    expect(await failure(options)).toContain(cause);
  });

  it('for a connection that the server does not offer', async () => {
    const connection = { connectionString: shop.url(), ssl: true };
    expect(await failure({ connection })).toContain('does not support SSL');
  });

  it('for a role that does not exist, or may not install, or may not read the records', async () => {
    expect(await failure({ connection: shop.url('nobody') })).toContain('role "nobody" does not exist');
    const other = { connection: shop.url('other') };
    expect(await failure(other)).toMatch(/could not be installed: permission denied/);
    await shop.sql(migration().up);
    const message = await failure(other);
    expect(message).toContain('the role other lacks a privilege');
    await shop.sql(message.slice(message.indexOf('GRANT')));
    expect(await failure(other)).toBe('started');
  });

  it.each([
    ['more columns', { products: { ...PRODUCTS, columns: ['price'] } }, 'record other columns'],
    ['one more table', { ...tables, categories: { columns: [], tags: ['c'] } }, '"categories" are not installed'],
  ])('for options with %s, until they are installed', async (_, changed, cause) => {
    await shop.sql(migration().up);
    expect(await failure({ tables: changed, install: false })).toContain(cause);
    await shop.start({ tables: changed });
    expect(await failure({ tables: changed, install: false })).toBe('started');
  });

  it.each([
    ['disabled', (name: string) => `ALTER TABLE products DISABLE TRIGGER ${name}`],
    ['missing', (name: string) => `DROP TRIGGER ${name} ON products`],
  ])('for a trigger that is %s, whose repair clears what it missed', async (state, damage) => {
    const a = await shop.start();
    await a.price(1);
    const [{ tgname }] = await shop.sql(`SELECT tgname FROM pg_trigger WHERE tgname LIKE 'cache_guard%row'`);
    await shop.sql(`${damage(tgname)}; UPDATE products SET price = 101`);
    expect(await failure({ install: false })).toContain(`the row trigger of products is ${state}`);
    expect(await (await shop.start()).price(1)).toBe(101);
  });

  it('for a second registration', async () => {
    const imports = [CacheGuardPostgresModule.register({ connection: shop.url(), tables })];
    await expect(shop.start({}, { imports })).rejects.toThrow('registered twice');
  });
});

describe('migrationSql', () => {
  it('installs into the schema that it is given, and takes everything out again', async () => {
    const schema = 'Cache Things';
    await shop.sql(`CREATE SCHEMA "${schema}"; ${migration({ schema }).up}`);
    const a = await shop.start({ schema, install: false });
    await shop.sql('DELETE FROM products WHERE id = 1');
    expect(await a.invalidated()).toEqual(['category:1', 'product:1']);
    expect(await shop.changes()).toMatch(/^"Cache Things"\./);
    await a.module.close();

    await shop.sql(migration({ schema }).down);
    await shop.sql(migration({ schema }).down);
    expect(await ownObjects()).toEqual([]);
  });

  it('fails for a missing column, and installs nothing', async () => {
    const { up } = migration({ tables: { products: { columns: ['sku'] } } });
    await expect(shop.sql(up)).rejects.toThrow('has no column "sku"');
    expect(await ownObjects()).toEqual([]);
  });
});
