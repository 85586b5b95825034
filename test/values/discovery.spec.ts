import { expect } from '@jest/globals';
import { Injectable, Module, type Provider } from '@nestjs/common';
import { Test } from '@nestjs/testing';
import { CacheGuardModule, CacheGuardService } from 'nestjs-cache-guard';
import { Sequelize } from 'sequelize';
import { CacheGuardApp } from '../../libs/cache-guard/src/nest/app.js';
import { withSharedRedis, type Fleet } from '../support/fleet.js';
import { untilConnected } from '../support/instance.js';
import { redisOption } from '../support/redis-address.js';
import { startSingle } from '../support/topologies.js';
import { startApp } from './app.js';
import { defineModels as defineMongooseModels } from './stacks/mongoose.js';
import { defineModels } from './stacks/sequelize.js';

const scenario = withSharedRedis(startSingle, { concurrent: false });

function database(name = 'shop', authorColumns = {}) {
  const client = new Sequelize({ dialect: 'postgres', database: name });
  return { client, ...defineModels(client, authorColumns) };
}

async function start(fleet: Fleet, providers: Provider[]) {
  @Module({ providers })
  class Feature {}
  const options = { namespace: fleet.namespace, redis: redisOption(fleet.topology.address), redisTimeout: 5000 };
  const app = await Test.createTestingModule({ imports: [CacheGuardModule.forRoot(options), Feature] }).compile();
  fleet.atEnd(() => app.close());
  await app.init();
  const cache = app.get(CacheGuardService);
  await untilConnected(cache);
  return { cache, clients: [...app.get(CacheGuardApp).databases.clients.keys()] };
}

async function storeAuthor(fleet: Fleet, { client, Author } = database()): Promise<void> {
  await (await startApp(fleet, { client })).cache.set('author', Author.build({ id: 1, name: 'Ann' }));
}

scenario('finds a client that a service makes in onModuleInit and keeps in a field', async (fleet) => {
  @Injectable()
  class Database {
    client?: Sequelize;
    onModuleInit() {
      this.client = database().client;
    }
  }
  await storeAuthor(fleet);
  const { cache } = await start(fleet, [Database]);
  expect(await cache.get('author')).toMatchObject({ name: 'Ann' });
});

scenario('finds a connection through its models, and only once', async (fleet) => {
  const [{ client, Author, Tag }, { connection, Book }] = [database(), defineMongooseModels()];
  const { clients } = await start(
    fleet,
    [Author, Tag, Book].map((useValue, at) => ({ provide: `${at}`, useValue })),
  );
  expect(clients.map((found, at) => found === [client, connection][at])).toEqual([true, true]);
});

scenario('runs no getter of a provider, and reads nothing through a proxy', async (fleet) => {
  const touched: PropertyKey[] = [];
  const names = ['db', 'em', 'context', 'sequelize', 'dialect', 'models', 'connections', '_extensions', '@instanceof'];
  const getters = names.map((name) => [name, { enumerable: true, get: () => touched.push(name) }]);
  const lazy = new Proxy({}, { get: (_, key) => void touched.push(key), ownKeys: () => (touched.push('keys'), []) });
  const revoked = Proxy.revocable({}, {});
  revoked.revoke();
  const values = [
    Object.defineProperties({}, Object.fromEntries(getters)),
    { lazy, gone: revoked.proxy },
    null,
    'text',
  ];
  const providers = values.map((useValue, at) => ({ provide: `${at}`, useValue }));
  expect((await start(fleet, providers)).clients).toEqual([]);
  expect(touched).toEqual([]);
});

scenario("gives each of two apps its own models, and neither another database's", async (fleet) => {
  const [first, second, other] = [database(), database(), database('other')];
  await storeAuthor(fleet, first);
  expect(await (await startApp(fleet, second)).cache.get('author')).toBeInstanceOf(second.Author);
  expect(await (await startApp(fleet, other)).cache.get('author')).toBeUndefined();
  expect(await (await start(fleet, [])).cache.get('author')).toBeUndefined();
});

scenario('misses an entry whose model had a column that this deploy does not know', async (fleet) => {
  await storeAuthor(fleet, database('shop', { token: 'TEXT' }));
  const { cache, logs } = await startApp(fleet, database());
  expect([await cache.get('author'), logs]).toEqual([undefined, ['Watching the transactions of Sequelize.']]);
});

scenario('caches a model that has a twin which is never cached', async (fleet) => {
  const [used, twin] = [database(), database()];
  const { cache } = await start(
    fleet,
    [twin, used].map(({ client }, at) => ({ provide: `${at}`, useValue: client })),
  );
  await cache.set('author', used.Author.build({ id: 1, name: 'Ann' }));
  expect(await cache.get('author')).toBeInstanceOf(used.Author);
});

scenario('names "types" once for a class that it has not met, and that is the cure', async (fleet) => {
  class Invoice {
    total = 5;
  }
  await (await fleet.start()).cache.set('invoice', new Invoice());
  const { cache, logs } = await fleet.start();
  expect([await cache.get('invoice'), await cache.get('invoice')]).toEqual([undefined, undefined]);
  expect(logs).toEqual([expect.stringMatching(/instance of Invoice.*"types"/)]);
  expect(await (await fleet.start({ types: [Invoice] })).cache.get('invoice')).toBeInstanceOf(Invoice);
});
