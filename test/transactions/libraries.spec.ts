import { describe, expect, it } from '@jest/globals';
import { EntitySchema as Schema, MikroORM, RequestContext } from '@mikro-orm/postgresql';
import { Test } from '@nestjs/testing';
import { TypeOrmModule } from '@nestjs/typeorm';
import mongoose from 'mongoose';
import { CacheGuardModule, CacheGuardService } from 'nestjs-cache-guard';
import { DataSource, EntitySchema } from 'typeorm';
import { ManualClock } from '../../libs/cache-guard/src/integrations/testing/manual-clock.js';
import { CACHE_GUARD_CLOCK } from '../../libs/cache-guard/src/nest/module-options.js';
import { withSharedRedis, type Fleet } from '../support/fleet.js';
import { startInstance } from '../support/instance.js';
import { startApp } from '../values/app.js';
import { withDatabase } from './database.js';
import { RESET, type Stack } from './stack.js';
import { connectDrizzle } from './stacks/drizzle.js';
import { connectKnex } from './stacks/knex.js';
import { connectMikroOrm } from './stacks/mikro-orm.js';
import { unconnected } from './stacks/mongoose.js';
import { connectPrisma } from './stacks/prisma.js';
import { connectSequelize } from './stacks/sequelize.js';
import { connectTypeOrm, dataSource } from './stacks/typeorm.js';

const { url, rows } = withDatabase(RESET);
const scenario = withSharedRedis(undefined, { concurrent: false });

async function start(fleet: Fleet, connect: (url: string) => Promise<Pick<Stack, 'client' | 'close'>>) {
  const stack = await connect(url());
  fleet.atEnd(() => stack.close());
  return { ...(await startApp(fleet, stack)), client: stack.client as any };
}

describe('watching', () => {
  scenario('is said in one line, and undone when the last app has closed', async (fleet) => {
    const connects = [connectTypeOrm, connectPrisma, connectMikroOrm, connectDrizzle, connectSequelize, connectKnex];
    const stacks = await Promise.all(connects.map((connect) => connect(url())));
    fleet.atEnd(() => Promise.all(stacks.map((stack) => stack.close())));
    const clients: any[] = [...stacks.map(({ client }) => client), unconnected()];
    const [typeOrm, prisma, { em }, drizzle, sequelize, knex] = clients;
    const methods = () => [
      typeOrm.createQueryRunner,
      prisma.$transaction,
      em.begin,
      em.getContext,
      em.getConnection().transactional,
      drizzle.$primary.transaction,
      sequelize.transaction,
      knex.context.transaction,
      mongoose.Connection.prototype.startSession,
      mongoose.mongo.ClientSession.prototype.withTransaction,
    ];
    const before = methods();
    const unchanged = () => methods().filter((method, index) => method === before[index]).length;
    const [first, second] = [
      await startApp(fleet, { client: { ...clients } }),
      await startApp(fleet, { client: { ...clients } }),
    ];
    expect(first.logs.filter((line) => line.startsWith('Watching'))).toEqual([
      'Watching the transactions of TypeORM, Prisma, MikroORM, Drizzle, Sequelize, Knex, Mongoose.',
    ]);
    await first.close();
    expect(unchanged()).toBe(0);
    await second.close();
    expect(unchanged()).toBe(before.length);
  });

  it.each([{}, undefined])('refuses %p as a client, and names those that it knows', async (client) => {
    const { cache, close } = await startInstance();
    expect(() => cache.watchTransactions(client as object)).toThrow(/takes a client of one of these: TypeORM, Prisma/);
    await close();
  });
});

describe('an implicit transaction', () => {
  scenario("of TypeORM's save holds back a subscriber's eviction, and nothing of its caller's", async (fleet) => {
    const columns = { id: { type: Number, primary: true }, amount: { type: Number } };
    const entities = [new EntitySchema<any>({ name: 'Price', tableName: 'prices', columns })];
    const { cache, client } = await start(fleet, async () => {
      const client = await dataSource(url(), { entities });
      return { client, close: () => client.destroy() };
    });
    const events: string[] = [];
    cache.events.subscribe(({ type }) => type === 'invalidation' && events.push(type));
    client.subscribers.push({
      afterUpdate: () => cache.delete('price'),
      beforeTransactionCommit: () => void events.push('commit'),
    });
    const save = () => cache.getOrLoad('saved', () => client.manager.save('Price', { id: 1, amount: 20 }));
    expect(await save()).toEqual(await cache.get('saved'));
    expect(events).toEqual(['commit', 'invalidation']);
  });

  scenario("of MikroORM's flush does the same", async (fleet) => {
    const properties = { id: { type: 'number', primary: true }, amount: { type: 'number' } };
    const entities = [new Schema<any>({ name: 'Price', tableName: 'prices', properties } as any)];
    const { cache, client } = await start(fleet, async () => {
      const client = await MikroORM.init({ clientUrl: url(), entities });
      return { client, close: () => client.close() };
    });
    const events: string[] = [];
    cache.events.subscribe(({ type }) => type === 'invalidation' && events.push(type));
    client.em.getEventManager().registerSubscriber({
      afterCreate: () => cache.delete('price'),
      beforeTransactionCommit: () => void events.push('commit'),
    });
    const em = client.em.fork();
    await cache.getOrLoad('saved', () =>
      em
        .persist(em.create('Price', { id: 3, amount: 3 }))
        .flush()
        .then(() => true),
    );
    expect([await cache.get('saved'), events]).toEqual([true, ['commit', 'invalidation']]);
  });
});

scenario("a batch and a get in a loader's own transaction count as its dependencies", async (fleet) => {
  const { cache, client } = await start(fleet, connectTypeOrm);
  const policy = { key: (id: number) => `n:${id}`, tags: (value?: number) => [`value:${value}`] };
  const read = () => Promise.all([cache.getOrLoadMany([1], () => new Map([[1, 7]]), policy), cache.get('flag')]);
  for (const invalidate of [
    () => cache.delete('n:1'),
    () => cache.invalidateTags('value:7'),
    () => cache.set('flag', 1),
  ]) {
    await cache.getOrLoad('page', () => client.transaction(read));
    expect(await cache.get('page')).toEqual([[7], undefined]);
    await invalidate();
    expect(await cache.get('page')).toBeUndefined();
  }
});

scenario(
  'a TypeORM runner that is released in its transaction ends it, and SQLite keeps its one runner',
  async (fleet) => {
    const { cache, client } = await start(fleet, connectTypeOrm);
    await cache.set('note', 'old');
    const runner = client.createQueryRunner();
    await runner.startTransaction();
    await cache.set('note', 'never committed');
    await runner.release();
    expect(await cache.getOrLoad('note', () => 'loaded')).toBe(await cache.get('note'));
    expect(await cache.get('note')).toBe('loaded');

    const sqlite = await new DataSource({ type: 'sqljs' }).initialize();
    fleet.atEnd(() => sqlite.destroy());
    cache.watchTransactions(sqlite);
    // Each has a key of its own, since a `set` after a missed `get` and a change counts as late.
    for (const value of ['first', 'second']) {
      await sqlite.transaction(async () => {
        await cache.set(value, value);
        await sqlite.query('SELECT 1');
        expect(await cache.get(value)).toBeUndefined();
      });
      expect(await cache.get(value)).toBe(value);
    }
  },
);

scenario("Prisma's array form commits as a whole, and then evicts", async (fleet) => {
  const { cache, client } = await start(fleet, connectPrisma);
  const events: unknown[] = [];
  const extended = client.$extends({
    query: { $executeRawUnsafe: ({ args, query }: any) => query(args).finally(() => cache.delete('price')) },
  });
  cache.events.subscribe(({ type }) => events.push(type));
  const update = (id: number) => extended.$executeRawUnsafe(`UPDATE prices SET amount = ${id} WHERE id = ${id}`);
  expect(await extended.$transaction([update(1), update(2)])).toEqual([1, 1]);
  expect([events, await rows('SELECT sum(amount)::int FROM prices')]).toEqual([
    ['invalidation', 'invalidation'],
    [{ sum: 3 }],
  ]);
});

scenario(
  "Knex's transaction can still be listened to, and a rollback that does not reject drops a set",
  async (fleet) => {
    const { cache, client } = await start(fleet, connectKnex);
    const statements: string[] = [];
    await client
      .transaction((trx: any) => void cache.set('note', 'rolled back').then(() => trx.rollback()))
      .on('query', ({ sql }: any) => statements.push(sql));
    expect([statements, await cache.get('note')]).toEqual([['BEGIN;', 'ROLLBACK'], undefined]);
  },
);

scenario("a callback on TypeOrmModule's DataSource is followed however long it is idle", async (fleet) => {
  const clock = new ManualClock();
  const imports = [TypeOrmModule.forRoot({ type: 'postgres', url: url() }), CacheGuardModule.forRoot()];
  const app = await Test.createTestingModule({ imports }).overrideProvider(CACHE_GUARD_CLOCK).useValue(clock).compile();
  fleet.atEnd(() => app.close());
  const cache = (await app.init()).get(CacheGuardService);
  await app.get(DataSource).transaction(async () => {
    await clock.advance('1h');
    await cache.set('note', 'late');
    expect(await cache.get('note')).toBeUndefined();
  });
  expect(await cache.get('note')).toBe('late');
});

scenario(
  "a loader's query that runs only when it is awaited is not stored from a helper's transaction",
  async (fleet) => {
    const { cache, client } = await start(fleet, connectKnex);
    const read = (knex: any) => cache.getOrLoad('price', () => knex('prices').where({ id: 1 }).first('amount'));
    const begin = async () => await client.transaction();
    const trx = await begin();
    await trx('prices').where({ id: 1 }).update({ amount: 20 });
    const inside = await read(trx);
    await trx.rollback();
    expect([inside, await read(client)]).toEqual([{ amount: 20 }, { amount: 10 }]);
  },
);

scenario("a helper's em.begin() covers its request, and no other", async (fleet) => {
  const { cache, client } = await start(fleet, connectMikroOrm);
  const { em } = client;
  const read = () => cache.getOrLoad('price', async () => (await em.execute('SELECT min(amount) FROM prices'))[0].min);
  const begin = async () => void (await em.begin());
  await RequestContext.create(em, async () => {
    await read();
    await begin();
    await em.execute('UPDATE prices SET amount = 20 WHERE id = 1');
    const amounts = [await read(), await RequestContext.create(em, read)];
    await em.rollback();
    expect([...amounts, await read(), cache.stats().loads]).toEqual([20, 10, 10, 1]);
  });
});

describe('a MongoDB session', () => {
  const connect = async () => ({ client: unconnected(), close: async () => {} });

  scenario('stores nothing of an attempt that withTransaction repeats', async (fleet) => {
    const { cache, client } = await start(fleet, connect);
    const transient = new mongoose.mongo.MongoError('write conflict');
    transient.addErrorLabel('TransientTransactionError');
    let attempts = 0;
    await client.transaction(async () => {
      await cache.set(`attempt ${++attempts}`, true);
      if (attempts === 1) throw transient;
    });
    expect([attempts, await cache.get('attempt 1')]).toEqual([2, undefined]);
  });

  scenario('uses the cache before and between its transactions', async (fleet) => {
    const { cache, client } = await start(fleet, connect);
    const session = await client.startSession();
    // Each has a key of its own, since a `set` after a missed `get` and a change counts as late.
    for (const value of ['first', 'second']) {
      session.startTransaction();
      await cache.set(value, value);
      expect(await cache.get(value)).toBeUndefined();
      await session.commitTransaction();
      expect(await cache.get(value)).toBe(value);
    }
    await session.endSession();
  });
});
