import { Socket } from 'node:net';
import { afterEach, beforeEach, describe, expect } from '@jest/globals';
import mysql from 'mysql2';
import pg from 'pg';
import postgres from 'postgres';
import { Child } from '../../tools/child.js';
import { withSharedRedis } from '../support/fleet.js';
import type { Instance } from '../support/instance.js';
import { startSingle } from '../support/topologies.js';
import { withDatabase } from '../transactions/database.js';
import { RESET } from '../transactions/stack.js';
import { connectDrizzle } from '../transactions/stacks/drizzle.js';
import { connectMikroOrm } from '../transactions/stacks/mikro-orm.js';
import { connectMongoose } from '../transactions/stacks/mongoose.js';
import { connectPrisma } from '../transactions/stacks/prisma.js';
import { connectSequelize } from '../transactions/stacks/sequelize.js';
import { connectTypeOrm } from '../transactions/stacks/typeorm.js';
import type { DriversApi } from './main.js';
import { withMariaDb } from './mariadb.js';

const [database, mariaDb] = [withDatabase(RESET), withMariaDb()];
const scenario = withSharedRedis(startSingle, { concurrent: false });

/** Takes a method away while `work` runs, as a later version of its package might. */
async function without<T>(holder: any, method: string, work: () => T | Promise<T>): Promise<T> {
  while (!Object.hasOwn(holder, method)) holder = Object.getPrototypeOf(holder);
  const descriptor = Object.getOwnPropertyDescriptor(holder, method)!;
  delete holder[method];
  try {
    return await work();
  } finally {
    Object.defineProperty(holder, method, descriptor);
  }
}

async function expectNoCaching({ cache, logs }: Instance, name: string): Promise<void> {
  let loads = 0;
  const read = () => cache.getOrLoad('price', () => ++loads);
  expect([await read(), await read()]).toEqual([1, 2]);
  expect(logs.filter((line) => line.startsWith('Nothing is cached'))).toEqual([
    expect.stringContaining(` of ${name} `),
  ]);
}

const queries = Object.getPrototypeOf(postgres().unsafe(''));
const DRIVER_HOOKS: [string, any, string][] = [
  ['pg', pg.Client.prototype, 'query'],
  ['pg', pg.Client.prototype, 'connect'],
  ['pg', pg.Pool.prototype, 'connect'],
  ['mysql2', (mysql as any).Connection.prototype, 'addCommand'],
  ['mysql2', (mysql as any).Pool.prototype, 'getConnection'],
  ['postgres', queries, 'handle'],
];

scenario('the hooks are undone when the app closes', async (fleet) => {
  const methods = () => [
    Socket.prototype.connect,
    Socket.prototype.write,
    ...DRIVER_HOOKS.map(([, holder, method]) => holder[method]),
  ];
  const before = methods();
  const client = new pg.Client(database.url());
  await client.connect();
  fleet.atEnd(() => client.end());
  const listeners = () => [client.listenerCount('end'), (client as any).connection.listenerCount('readyForQuery')];
  const listening = listeners();
  const { close } = await fleet.start();
  await client.query('SELECT 1');
  expect(methods().filter((method) => before.includes(method))).toEqual([]);
  await close();
  expect([methods(), listeners()]).toEqual([before, listening]);
});

describe('nothing is cached, and one line says why,', () => {
  for (const [name, holder, method] of DRIVER_HOOKS) {
    scenario(`if ${name} lacks ${method} in ${holder.constructor.name}`, async (fleet) =>
      expectNoCaching(await without(holder, method, () => fleet.start()), name),
    );
  }

  scenario("if mysql2's commands have changed", async (fleet) => {
    const [instance, client] = [await fleet.start(), mysql.createConnection(mariaDb.url())];
    fleet.atEnd(() => client.destroy());
    await instance.cache.set('price', 0);
    const command = (mysql as any).createQuery('SELECT 1', [], undefined, client.config);
    delete command.onResult;
    await new Promise((resolve) => client.query(command).on('end', resolve));
    await expectNoCaching(instance, 'mysql2');
  });

  scenario("if postgres.js's queries have changed", async (fleet) => {
    const [instance, sql] = [await fleet.start(), postgres(database.url())];
    fleet.atEnd(() => sql.end());
    const query: any = sql`SELECT 1`;
    delete query.state;
    await query;
    await expectNoCaching(instance, 'postgres');
  });

  const LIBRARY_HOOKS: [string, typeof connectTypeOrm, (client: any) => object, string][] = [
    ['TypeORM', connectTypeOrm, (source) => source, 'createQueryRunner'],
    ['Prisma', connectPrisma, (prisma) => prisma._originalClient, '$transaction'],
    ['MikroORM', connectMikroOrm, ({ em }) => em, 'begin'],
    ['Drizzle', connectDrizzle, (db) => db.$primary, 'transaction'],
    ['Sequelize', connectSequelize, (sequelize) => sequelize, 'transaction'],

    ['Mongoose', connectMongoose, ({ base }) => base.mongo.ClientSession.prototype, 'commitTransaction'],
  ];
  for (const [name, connect, holderOf, method] of LIBRARY_HOOKS) {
    scenario(`if ${name} lacks ${method}`, async (fleet) => {
      const [instance, { client, close }] = [await fleet.start(), await connect(database.url())];
      fleet.atEnd(close);
      await without(holderOf(client), method, () => instance.cache.watchTransactions(client));
      await expectNoCaching(instance, name);
    });
  }

  scenario("if the object of a library's transaction lacks a method", async (fleet) => {
    const [instance, { client, close }] = [await fleet.start(), await connectTypeOrm(database.url())];
    fleet.atEnd(close);
    const runner = (client as any).createQueryRunner();
    instance.cache.watchTransactions(client);
    await without(runner, 'startTransaction', () => (client as any).createQueryRunner());
    await expectNoCaching(instance, 'a database library');
  });
});

describe('in a process of its own,', () => {
  let child: Child<DriversApi>;
  beforeEach(
    () => void (child = new Child(new URL('../../build/test/drivers/main.js', import.meta.url), ['--expose-gc'])),
  );
  afterEach(() => child.stop());

  scenario('a driver that is first loaded after start-up is followed', async () => {
    const urls = { pg: database.url(), postgres: database.url(), mysql2: mariaDb.url() };
    for (const [driver, url] of Object.entries(urls)) {
      expect([driver, await child.call('cachedAfterRollback', driver, url)]).toEqual([driver, undefined]);
    }
  });

  scenario('a bundled driver is followed once a pool of it is named', async () => {
    const urls = { pg: database.url(), postgres: database.url(), mysql2: mariaDb.url() };
    for (const [driver, url] of Object.entries(urls)) {
      expect([driver, await child.call('cachedAfterRollback', driver, url, true)]).toEqual([driver, undefined]);
    }
  });

  for (const driver of ['pg', 'postgres', 'mysql2']) {
    scenario(`a transaction on a bundled ${driver} that nobody has named stops the caching`, async () => {
      const url = (driver === 'mysql2' ? mariaDb : database).url();
      expect(await child.call('cachingOnUnseenDriver', driver, url)).toEqual({
        caches: [true, true, false, false],
        warnings: [expect.stringMatching(/^Nothing is cached.*watchTransactions/)],
      });
    });
  }

  scenario('80 open transactions share one copy of 90,000 invalidations, and repeat them', async () => {
    const { grownBytes, kept } = await child.call('invalidateWhileOpen', database.url(), 80, 90_000);
    expect(grownBytes).toBeLessThan(20e6);
    expect(kept).toBeUndefined();
  });
});
