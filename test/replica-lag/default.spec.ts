import { afterAll, beforeAll, describe, expect } from '@jest/globals';
import { MikroORM } from '@mikro-orm/postgresql';
import { drizzle } from 'drizzle-orm/node-postgres';
import { withReplicas } from 'drizzle-orm/pg-core';
import mongoose from 'mongoose';
import { Sequelize } from 'sequelize';
import { DataSource } from 'typeorm';
import { PostgresServer } from '../../tools/postgres/postgres-server.js';
import { withSharedRedis } from '../support/fleet.js';
import { startSingle } from '../support/topologies.js';
import { until } from '../support/until.js';
import { connectPrisma } from '../transactions/stacks/prisma.js';
import { startApp } from '../values/app.js';

let primary: PostgresServer;
let replica: PostgresServer;
beforeAll(async () => {
  primary = await PostgresServer.start();
  replica = await primary.startReplica(300);
}, 90_000);
afterAll(() => Promise.all([primary.stop(), replica.stop()]));

const scenario = withSharedRedis(startSingle, { concurrent: false });
const aboutReplicas = (logs: string[]) => logs.filter((line) => line.includes('replicaLag'));
const typeOrm = () =>
  new DataSource({ type: 'postgres', replication: { master: { url: primary.url }, slaves: [{ url: replica.url }] } });

scenario("with TypeORM's replication, a refill from a lagging replica is soon replaced", async (fleet) => {
  const source = await typeOrm().initialize();
  fleet.atEnd(() => source.destroy());
  const { cache } = await startApp(fleet, { client: source });
  const load = async () => (await source.createQueryBuilder().select('amount').from('prices', 'p').getRawOne()).amount;
  await source.query('CREATE TABLE prices AS SELECT 10 AS amount');
  await until(load);
  // The replica stands still until the old row has been cached again.
  const runner = source.createQueryRunner('slave');
  await runner.query('SELECT pg_wal_replay_pause()');
  await source.query('UPDATE prices SET amount = 20');
  await cache.delete('price');
  expect(await cache.getOrLoad('price', load, { ttl: '1h' })).toBe(10);
  await runner.query('SELECT pg_wal_replay_resume()').finally(() => runner.release());
  await until(async () => (await cache.getOrLoad('price', load, { ttl: '1h' })) === 20);
});

describe('replicaLag has a default', () => {
  const CLIENTS: Record<string, (replicated: boolean) => object | Promise<object>> = {
    TypeORM: (replicated) => (replicated ? typeOrm() : new DataSource({ type: 'postgres' })),
    Sequelize: (replicated) =>
      new Sequelize({ dialect: 'postgres', ...(replicated && { replication: { write: {}, read: [{}] } }) }),
    Drizzle: (replicated) => (replicated ? withReplicas(drizzle.mock(), [drizzle.mock()]) : drizzle.mock()),
    MikroORM: (replicated) =>
      MikroORM.init({
        clientUrl: primary.url,
        connect: false,
        entities: [],
        discovery: { warnWhenNoEntities: false },
        replicas: replicated ? [{ clientUrl: replica.url }] : [],
      }),
    async Prisma(replicated) {
      const { client }: any = await connectPrisma(primary.url);
      return replicated ? client.$extends({ client: { $replica: () => client } }) : client;
    },
    Mongoose: (replicated) =>
      Object.assign(mongoose.createConnection(), {
        client: new mongoose.mongo.MongoClient('mongodb://127.0.0.1:1', {
          readPreference: replicated ? 'secondaryPreferred' : 'primary',
        }),
      }),
  };
  for (const [name, make] of Object.entries(CLIENTS)) {
    scenario(`only if ${name} has replicas`, async (fleet) => {
      const { cache, logs } = await fleet.start();
      cache.watchTransactions(await make(false));
      expect(aboutReplicas(logs)).toEqual([]);
      cache.watchTransactions(await make(true));
      expect(aboutReplicas(logs)).toEqual([expect.stringContaining(`${name} has read replicas`)]);
    });
  }

  scenario('that 0 turns off', async (fleet) => {
    const { cache, logs } = await fleet.start({ replicaLag: 0 });
    cache.watchTransactions(typeOrm());
    await cache.delete('price');
    expect([aboutReplicas(logs), (await fleet.keys()).filter((key) => key.endsWith(':lag'))]).toEqual([[], []]);
  });
});
