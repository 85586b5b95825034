import { AsyncResource } from 'node:async_hooks';
import { once } from 'node:events';
import { describe, expect } from '@jest/globals';
import mysql from 'mysql2/promise';
import pg from 'pg';
import postgres from 'postgres';
import { Sequelize } from 'sequelize';
import { DataSource } from 'typeorm';
import { withSharedRedis, type Fleet } from '../support/fleet.js';
import { gate } from '../support/gate.js';
import { untilStored } from '../support/instance.js';
import { prismaClient } from '../support/prisma.js';
import { startSingle } from '../support/topologies.js';
import { until } from '../support/until.js';
import { withDatabase } from '../transactions/database.js';
import { RESET, type Query } from '../transactions/stack.js';
import { dataSource } from '../transactions/stacks/typeorm.js';
import { amountOf, update } from '../transactions/world.js';
import { ON_MARIADB, ON_POSTGRES } from './libraries.js';
import { withMariaDb } from './mariadb.js';
import { runCase, type Case } from './world.js';

const [database, mariaDb] = [withDatabase(RESET), withMariaDb()];
const scenario = withSharedRedis(startSingle, { concurrent: false });

async function pgClient(fleet: Fleet, options = {}) {
  const client = new pg.Client({ connectionString: database.url(), ...options }).on('error', () => undefined);
  await client.connect();
  fleet.atEnd(() => client.end());
  const query: Query = async (text) => (await client.query(text)).rows;
  return { client, query };
}

async function mysqlClient(fleet: Fleet) {
  const client = await mysql.createConnection({ uri: mariaDb.url(), multipleStatements: true });
  client.on('error', () => undefined);
  fleet.atEnd(() => client.destroy());
  const query: Query = async (text) => (await client.query(text))[0] as any[];
  return { client, query };
}

describe('a lost connection takes back the set of its transaction', () => {
  async function check(fleet: Fleet, query: Query, kill: () => Promise<unknown>) {
    const { cache } = await fleet.start();
    await query('BEGIN');
    await cache.set('price', 20);
    await update({ query }, 20);
    expect(await cache.get('price')).toBe(20);
    await kill();
    await until(async () => (await cache.get('price')) === undefined);
  }
  const terminate = () =>
    database.rows("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE state = 'idle in transaction'");

  scenario('on pg', async (fleet) => check(fleet, (await pgClient(fleet)).query, terminate));

  scenario('on postgres.js', async (fleet) => {
    const sql = postgres(database.url(), { max: 1 });
    fleet.atEnd(() => sql.end({ timeout: 0 }));
    await check(fleet, async (text) => sql.unsafe(text), terminate);
  });

  scenario('on mysql2', async (fleet) => {
    const { client, query } = await mysqlClient(fleet);
    await check(fleet, query, () => mariaDb.rows(`KILL ${client.threadId}`));
  });
});

describe("a transaction that a statement's first words do not show is followed", () => {
  async function check(fleet: Fleet, query: Query, begin: string, commit: string) {
    const { cache } = await fleet.start();
    await query(begin);
    await update({ query }, 20);
    await cache.getOrLoad('inside', () => amountOf(query));
    expect(await cache.get('inside')).toBeUndefined();
    await cache.delete('price');
    await cache.getOrLoad('price', () => 10);
    await query(commit);
    expect(await cache.get('price')).toBeUndefined();
  }

  for (const [begin, commit] of [
    ['SELECT 1; BEGIN', 'SELECT 1; COMMIT'],
    ['BEGIN; COMMIT AND CHAIN', 'END'],
  ] as const) {
    scenario(`on pg, after ${begin}`, async (fleet) => check(fleet, (await pgClient(fleet)).query, begin, commit));
    scenario(`on postgres.js, after ${begin}`, async (fleet) => {
      const sql = postgres(database.url(), { max: 1 });
      fleet.atEnd(() => sql.end());
      await check(fleet, async (text) => sql.unsafe(text), begin, commit);
    });
  }

  for (const [begin, commit] of [
    ['SET autocommit = 0', 'COMMIT'],
    ['SELECT 1; BEGIN', 'CREATE OR REPLACE TABLE commits_implicitly (id int)'],
  ] as const) {
    scenario(`on mysql2, after ${begin}`, async (fleet) =>
      check(fleet, (await mysqlClient(fleet)).query, begin, commit),
    );
  }

  scenario('if it began before the app started', async (fleet) => {
    const { query } = await pgClient(fleet);
    await query('BEGIN');
    await check(fleet, query, 'SELECT 1', 'COMMIT');
  });
});

describe("a commit that the server's report does not show still evicts", () => {
  async function check(fleet: Fleet, query: Query, commit: () => Promise<unknown>) {
    const { cache } = await fleet.start();
    await query('BEGIN');
    await update({ query }, 20);
    await cache.delete('price');
    await cache.getOrLoad('price', () => 10);
    await commit().catch(() => undefined);
    expect(await cache.get('price')).toBeUndefined();
  }
  const SCRIPTS = ['SELECT 1; COMMIT; BEGIN', 'SELECT 1; COMMIT; SELECT no_such_column'];

  for (const text of SCRIPTS) {
    scenario(`on pg, in ${text}`, async (fleet) => {
      const { query } = await pgClient(fleet);
      await check(fleet, query, () => query(text));
    });
  }

  for (const text of [...SCRIPTS, 'BEGIN', 'ANALYZE TABLE prices', 'CREATE TABLE prices (id int)']) {
    scenario(`on mysql2, in ${text}`, async (fleet) => {
      const { query } = await mysqlClient(fleet);
      await check(fleet, query, () => query(text));
    });
  }

  scenario('on pg, in a Query that waits behind another', async (fleet) => {
    const [{ cache }, { client, query }] = [await fleet.start(), await pgClient(fleet)];
    await query('BEGIN');
    await cache.delete('price');
    await cache.getOrLoad('price', () => 10);
    await Promise.all([update({ query }, 20), once(client.query(new pg.Query('COMMIT')), 'end')]);
    await until(async () => (await cache.get('price')) === undefined);
  });
});

scenario('a pg script that fails before its BEGIN leaves no transaction behind', async (fleet) => {
  const [{ cache }, { query }] = [await fleet.start(), await pgClient(fleet)];
  await expect(query('BEGIN; UPDATE nonsense')).rejects.toThrow('syntax error');
  await until(() => cache.set('note', 'kept').then(() => cache.get('note')));
});

scenario("pg's callback keeps its receiver, and its options keep their getters", async (fleet) => {
  const [, { client }] = [await fleet.start(), await pgClient(fleet)];
  class Statement {
    constructor(readonly callback: unknown) {}
    get text() {
      return 'SELECT 1 AS one';
    }
  }
  const seen = await new Promise((resolve) => {
    const callback = function (this: unknown, error: unknown, result?: pg.QueryResult) {
      resolve([this instanceof pg.Query, error, result?.rows]);
    };
    void client.query(new Statement(callback));
  });
  expect(seen).toEqual([true, null, [{ one: 1 }]]);
});

scenario('a COMMIT that its sender has given up on still evicts when it is done', async (fleet) => {
  const [{ cache }, { client, query }, blocker] = [await fleet.start(), await pgClient(fleet), await pgClient(fleet)];
  // The commit waits to learn whether the other transaction takes the unique amount.
  await blocker.query('BEGIN; UPDATE prices SET amount = 20 WHERE id = 2');
  await query('BEGIN');
  await update({ query }, 20);
  await cache.delete('price');
  await expect(client.query({ text: 'COMMIT', query_timeout: 50 } as any)).rejects.toThrow('timeout');
  const read = () => cache.getOrLoad('price', () => amountOf(database.rows));
  expect(await read()).toBe(10);
  await blocker.client.end();
  await until(() => cache.stats().invalidations > 1);
  await read();
  await until(async () => (await read()) === 20);
});

scenario(
  'a runner that is released in its transaction leaves a connection whose rows are not cached',
  async (fleet) => {
    const [{ cache }, source] = [await fleet.start(), await dataSource(database.url(), { poolSize: 1 })];
    fleet.atEnd(() => source.destroy());
    cache.watchTransactions(source);
    const runner = source.createQueryRunner();
    await runner.startTransaction();
    await update({ query: (text) => runner.query(text) }, 20);
    await runner.release();
    expect(await cache.getOrLoad('price', () => amountOf((text) => source.query(text)))).toBe(20);
    expect(await cache.get('price')).toBeUndefined();
  },
);

scenario("a postgres.js cursor's rows are not cached from a transaction", async (fleet) => {
  const [{ cache }, sql] = [await fleet.start(), postgres(database.url())];
  fleet.atEnd(() => sql.end());
  await sql.begin(async (inner) => {
    await inner`UPDATE prices SET amount = 20 WHERE id = 1`;
    await cache.getOrLoad('price', async () => {
      for await (const [row] of inner`SELECT amount FROM prices ORDER BY id`.cursor()) return row!.amount;
    });
    expect(await cache.get('price')).toBeUndefined();
  });
});

describe("a pool's checkout belongs to its caller", () => {
  // The transaction's connection goes back to the pool, where the load waits for it.
  async function check(fleet: Fleet, pool: Query, connection: { query: Query; release(): void }) {
    const { cache } = await fleet.start();
    await connection.query('BEGIN');
    await update(connection, 20);
    let isWaiting = false;
    const loading = cache.getOrLoad('price', () => ((isWaiting = true), amountOf(pool)));
    await until(() => isWaiting);
    connection.release();
    expect([await loading, await cache.get('price')]).toEqual([20, undefined]);
  }

  scenario('on pg', async (fleet) => {
    const pool = new pg.Pool({ connectionString: database.url(), max: 1 });
    fleet.atEnd(() => pool.end());
    const rowsOn = (on: any) => async (text: string) => (await on.query(text)).rows;
    const client = await pool.connect();
    await check(fleet, rowsOn(pool), { query: rowsOn(client), release: client.release });
  });

  scenario('on mysql2', async (fleet) => {
    const pool = mysql.createPool({ uri: mariaDb.url(), connectionLimit: 1 });
    fleet.atEnd(() => pool.end());
    const rowsOn = (on: any) => async (text: string) => (await on.query(text))[0];
    const client = await pool.getConnection();
    await check(fleet, rowsOn(pool), { query: rowsOn(client), release: () => client.release() });
  });
});

scenario("a mysql2 statement that is run in the callback of its preparation is its caller's", async (fleet) => {
  const [{ cache }, { client, query }] = [await fleet.start(), await mysqlClient(fleet)];
  await query('BEGIN');
  const load = () =>
    new Promise((resolve) =>
      (client as any).connection.prepare('SELECT amount FROM prices WHERE id = 1', (_: unknown, statement: any) =>
        statement.execute([], (_: unknown, [row]: any[]) => resolve(row.amount)),
      ),
    );
  expect([await cache.getOrLoad('price', load), await cache.get('price')]).toEqual([10, undefined]);
});

scenario("Prisma's findUnique caches no rolled-back row for the calls that it merges", async (fleet) => {
  const fields = ['id', 'amount'].map((name) => ({ name, kind: 'scalar', type: 'Int' }));
  const prisma = prismaClient(database.url(), 'model prices {\n id Int @id\n amount Int\n}', { prices: { fields } });
  fleet.atEnd(() => prisma.$disconnect());
  const { cache } = await fleet.start();
  const rollingBack = prisma.$transaction(async (inner: any) => {
    await inner.$executeRawUnsafe('UPDATE prices SET amount = amount + 1');
    const [allAsked, asked] = [gate(), new Set()];
    const find = async (id: number) => {
      if (asked.add(id).size === 2) allAsked.open();
      await allAsked.opened;
      return (await inner.prices.findUnique({ where: { id } })).amount;
    };
    throw await Promise.all([1, 2].map((id) => cache.getOrLoad(`price:${id}`, () => find(id))));
  });
  await expect(rollingBack).rejects.toEqual([11, 100]);
  expect([await cache.get('price:1'), await cache.get('price:2')]).toEqual([undefined, undefined]);
});

scenario('a mysql2 transaction whose statements have no callbacks is followed', async (fleet) => {
  const [{ cache }, { client }] = [await fleet.start(), await mysqlClient(fleet)];
  const send = (text: string) => once((client as any).connection.query(text), 'end');
  await Promise.all([send('BEGIN'), cache.set('price', 20), send('UPDATE prices SET amount = 20 WHERE id = 1')]);
  expect(await cache.get('price')).toBe(20);
  await send('ROLLBACK');
  await until(async () => (await cache.get('price')) === undefined);
});

describe.each([true, false])(
  'an after-commit hook finds the eviction made, with a watched client: %s,',
  (isWatched) => {
    async function start(fleet: Fleet, client: object) {
      const [here, other] = [await fleet.startProxied(), await fleet.start()];
      here.proxy.delay(50);
      if (isWatched) here.cache.watchTransactions(client);
      // The other instance's memory hears of an eviction a moment after Redis has it.
      const load = () => other.cache.getOrLoad('price', () => amountOf(database.rows), { memory: false });
      const read = AsyncResource.bind(() => load().finally(() => untilStored(other)));
      const write = async (query: Query) => {
        await update({ query }, 20);
        await here.cache.delete('price');
        expect(await read()).toBe(10);
      };
      return { read, write };
    }

    scenario('in TypeORM', async (fleet) => {
      const source = await dataSource(database.url());
      fleet.atEnd(() => source.destroy());
      const { read, write } = await start(fleet, source);
      let seen: unknown;
      source.subscribers.push({ afterTransactionCommit: async () => void (seen = await read()) });
      await source.transaction((manager) => write((text) => manager.query(text)));
      expect(seen).toBe(20);
    });

    scenario('in Sequelize', async (fleet) => {
      const sequelize = new Sequelize(database.url(), { logging: false });
      fleet.atEnd(() => sequelize.close());
      const { read, write } = await start(fleet, sequelize);
      let seen: unknown;
      await sequelize.transaction((transaction) => {
        transaction.afterCommit(async () => void (seen = await read()));
        return write(async (text) => (await sequelize.query(text, { transaction }))[0]);
      });
      expect(seen).toBe(20);
    });
  },
);

scenario('transactions that end while a repeat is on its way share the next one', async (fleet) => {
  const { cache, proxy } = await fleet.startProxied();
  const clients = await Promise.all(Array.from({ length: 8 }, () => pgClient(fleet)));
  for (const { query } of clients) await query('BEGIN; DELETE FROM prices WHERE false');
  await cache.delete('price');
  proxy.silence();
  const commits = Promise.all(clients.map(({ query }) => query('COMMIT')));
  await until(() => clients.every(({ client }) => (client as any).getTransactionStatus() === 'I'));
  proxy.heal();
  await commits;
  expect(cache.stats().invalidations).toBe(3);
});

describe('in a request,', () => {
  async function run(fleet: Fleet, library: Awaited<ReturnType<(typeof ON_POSTGRES)[string]>>, work: Case) {
    fleet.atEnd(() => library.close());
    const inRequest: Case = (world) => world.request(() => work(world));
    await runCase(inRequest, library, fleet.topology.address, fleet.namespace);
  }

  scenario("a helper's transaction on SQLite covers its caller", async (fleet) => {
    const source = await new DataSource({ type: 'sqljs' }).initialize();
    await source.query('CREATE TABLE prices AS SELECT 1 AS id, 10 AS amount');
    const library: any = {
      provided: source,
      query: (text: string) => source.query(text),
      close: () => source.destroy(),
    };
    await run(fleet, library, async (world) => {
      const runner = source.createQueryRunner();
      const begin = async () => void (await runner.startTransaction());
      await world.read();
      await begin();
      await update(world, 20);
      const inside = await world.read();
      await runner.rollbackTransaction();
      expect([inside, await world.read()]).toEqual([20, 10]);
    });
  });

  scenario('an id is added to a Bloom filter at once, since it may be that of a write beside it', async (fleet) => {
    await run(fleet, await ON_MARIADB.mysql2!(mariaDb.url()), async ({ cache, transaction, job }) => {
      const filter = await cache.createBloomFilter('ids', { capacity: 100, source: () => [1] } as any);
      await transaction(async () => {
        await filter.add(7);
        expect(await job(() => filter.mightContain(7))).toBe(true);
      });
    });
  });

  scenario('cache.transaction around an unknown library stores a set at its end', async (fleet) => {
    await run(fleet, await ON_POSTGRES.Kysely!(database.url()), async ({ cache, transaction, job }) => {
      const write = (amount: number) =>
        cache.transaction(() => transaction((handle) => update(handle, amount).then(() => cache.set('price', amount))));
      await write(20);
      expect(await cache.get('price')).toBe(20);
      await job(() => write(30));
      expect(await cache.get('price')).toBe(30);
    });
  });
});
