import { createRequire } from 'node:module';
import { describe, expect, it } from '@jest/globals';
import { sql } from 'drizzle-orm';
import { drizzle as overHttp } from 'drizzle-orm/pg-proxy';
import { drizzle as onSqlJs } from 'drizzle-orm/sql-js';
import knex from 'knex';
import pg from 'pg';
import { Sequelize } from 'sequelize';
import { DataSource } from 'typeorm';
import { NO_POLLING, useShop } from '../postgres/shop.js';
import { PrismaClient } from './stacks/prisma.js';

const require = createRequire(import.meta.url);
const shop = useShop();
const startWith = (client: object) =>
  shop.start(
    { tables: undefined, track: true, ...NO_POLLING },
    { options: { redis: undefined }, providers: [{ provide: 'db', useValue: { client } }] },
  );

/** `pg` with another client, as its `native` is. The real one needs a compiler and libpq. */
const native = { ...pg, Client: class {} };

// First, while the server has little to copy.
it('keeps a row from a replica that it has not seen before only while that may lag', async () => {
  const { cache, clock } = await startWith({});
  await (await shop.connect(shop.postgres.url)).query('CHECKPOINT');
  const replica = await shop.postgres.startReplica(60_000);
  shop.onEnd(() => replica.stop());
  const client = await shop.connect(shop.url('app', replica.port));
  await shop.sql('UPDATE products SET price = 101');
  const read = async () => (await client.query('SELECT price FROM products WHERE id = 1')).rows[0].price;
  expect([await cache.getOrLoad('price', read, { ttl: '1h' }), await cache.get('price')]).toEqual([100, 100]);
  await clock.advance('3s');
  expect(await cache.get('price')).toBeUndefined();
});

it('notices a shared DataLoader whose package is imported after start-up', async () => {
  const { cache, logs } = await startWith({});
  const { default: DataLoader } = await import('dataloader');
  const loader = new DataLoader((ids: readonly number[]) => Promise.all(ids.map(shop.price)));
  await loader.load(1);
  expect([await cache.getOrLoad('price', () => loader.load(1)), await cache.get('price')]).toEqual([100, undefined]);
  expect(logs).toEqual([expect.stringContaining('DataLoader')]);
});

describe('with "track", start-up stops for', () => {
  it.each<[string, () => object]>([
    ['Prisma', () => new PrismaClient({ adapter: { provider: 'postgres', adapterName: '@prisma/adapter-neon' } })],
    ['Drizzle', () => overHttp(async () => ({ rows: [] }))],
    ['TypeORM', () => new DataSource({ type: 'postgres', driver: { ...pg, native }, nativeDriver: {} })],
    ['Sequelize', () => new Sequelize(shop.url(), { native: true, dialectModule: { ...pg, native } })],
    ['Knex', () => knexOn(native)],
  ])('%s on a driver whose SQL is not seen', async (name, connect) => {
    await expect(startWith(connect())).rejects.toThrow(`"track" cannot see the SQL of this app's ${name} client`);
  });
});

function knexOn(driver: object) {
  const db = knex({ client: 'pg' });
  db.client.driver = driver;
  return db;
}

describe('a load is untracked if it queries another kind of database', () => {
  const SELECT = 'SELECT 1 AS one';
  it.each<[string, () => Promise<any>, (client: any) => unknown]>([
    ['TypeORM', () => new DataSource({ type: 'sqljs' }).initialize(), (source) => source.query(SELECT)],
    ['Drizzle', async () => onSqlJs(new (await require('sql.js')()).Database()), (db) => db.all(sql.raw(SELECT))],
    [
      'Knex',
      async () => knex({ client: 'redshift', connection: shop.url(), version: '8', pool: { min: 0 } }),
      async (db) => (await db.raw(SELECT)).rows,
    ],
  ])('through %s', async (name, connect, query) => {
    const client = await connect();
    shop.onEnd(() => client.destroy?.());
    const { cache, logs } = await startWith(client);
    expect([await cache.getOrLoad('one', () => query(client)), await cache.get('one')]).toEqual([
      [{ one: 1 }],
      undefined,
    ]);
    expect(logs).toEqual([expect.stringContaining(`another database through ${name}`)]);
  });
});
