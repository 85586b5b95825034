import { afterAll, afterEach, beforeAll, describe, expect, it } from '@jest/globals';
import { ApolloDriver } from '@nestjs/apollo';
import { All, Controller, Injectable, Post } from '@nestjs/common';
import { GraphQLModule, Mutation, Query, ResolveField, Resolver } from '@nestjs/graphql';
import { Cacheable, CacheableMany, CacheEvict, CachePut, type CacheGuardModuleOptions } from 'nestjs-cache-guard';
import { gate, PLATFORMS, serve, type Platform } from '../nest/harness.js';
import { untilStored } from '../support/instance.js';
import { redisOption } from '../support/redis-address.js';
import { startSingle } from '../support/topologies.js';
import { withDatabase } from '../transactions/database.js';
import { PRODUCT_SCHEMA, RESET, sequelize, typeOrm, type Orm } from './orms.js';

const { url, rows } = withDatabase(RESET);
const row = async () => (await rows('SELECT name, stock, price FROM products WHERE id = 1'))[0];
/** Behind the cache's back. */
const changeRow = () => rows('UPDATE products SET stock = 7, price = 50');
/** TypeORM would write the old stock back, and Sequelize would take the old price for no change. */
const CHANGES = { name: 'Light', price: 100 };
const SAVED = { name: 'Light', stock: 7, price: 100 };
const CLASSLESS = 'a TypeORM schema with no class';

describe.each([
  ['TypeORM', typeOrm],
  [CLASSLESS, (address: string) => typeOrm(address, PRODUCT_SCHEMA)],
  ['Sequelize', sequelize],
])('with %s', (library, connect) => {
  const connected: Orm[] = [];
  afterEach(() => Promise.all(connected.splice(0).map((orm) => orm.close())));

  async function shop(platform: Platform = 'express', options?: CacheGuardModuleOptions, { isProvided = true } = {}) {
    const orm = await connect(url());
    connected.push(orm);
    let work: () => unknown;

    @Injectable()
    class Products {
      @Cacheable()
      one(id: number) {
        return orm.find(id);
      }

      @CacheableMany()
      async many(ids: number[]) {
        return new Map(await Promise.all(ids.map(async (id) => [id, await orm.find(id)] as const)));
      }

      @Cacheable()
      async page(id: number) {
        return { items: [await this.one(id)] };
      }

      @Cacheable()
      async stock(id: number) {
        return { stock: (await orm.find(id)).stock };
      }

      @CacheEvict({ key: 'other' })
      async evicting(job: () => unknown) {
        return job();
      }

      @CachePut({ key: 'other' })
      async putting(job: () => unknown) {
        return job();
      }
    }

    @Controller()
    class Routes {
      @All('work')
      async work() {
        await work();
      }

      @Post('search')
      @Cacheable({ scope: 'public', key: 'search' })
      async search() {
        return products.one(1);
      }
    }

    @Resolver('Shop')
    class Resolvers {
      @Query()
      shop() {
        return {};
      }

      @Mutation()
      async work() {
        await work();
        return {};
      }

      @ResolveField()
      @Cacheable({ scope: 'public' })
      product() {
        return orm.find(1);
      }
    }
    const typeDefs = `type Product { stock: Int } type Shop { product: Product }
      type Query { shop: Shop } type Mutation { work: Shop }`;
    const served = await serve(platform, {
      options,
      imports: platform === 'express' ? [GraphQLModule.forRoot({ driver: ApolloDriver, typeDefs })] : [],
      controllers: [Routes],
      providers: [Products, Resolvers, { provide: 'client', useValue: isProvided && orm.client }],
    });
    const products = served.module.get(Products);

    /** Runs `job` inside a request, and resolves to its result. */
    async function inRequest(method: string, job: () => unknown, path = '/work', body?: object): Promise<any> {
      let result: unknown;
      work = () => (result = (async () => job())());
      await served.call(method, path, {}, body);
      return result;
    }
    const ask = async (query: string) => (await served.call('POST', '/graphql', {}, { query })).body.data;
    return { ...served, orm, products, inRequest, ask };
  }
  type Shop = Awaited<ReturnType<typeof shop>>;

  const READS: Record<string, (app: Shop) => Promise<any>> = {
    'a provider': ({ products }) => products.one(1),
    'a batch': async ({ products }) => (await products.many([1, 2])).get(1),
    'an entry that is built from another': async ({ products }) => (await products.page(1)).items[0],
    'the service': ({ cache, orm }) => cache.getOrLoad('product', () => orm.find(1)),
    'an entry that is kept for stale reads': ({ cache, orm }) =>
      cache.getOrLoad('product', () => orm.find(1), { logicalTtl: '1s', ttl: '1h' }),
  };
  const WRITERS: Record<string, (app: Shop, job: () => unknown) => Promise<unknown>> = {
    PATCH: ({ inRequest }, job) => inRequest('PATCH', job),
    'a mutation': ({ inRequest }, job) =>
      inRequest('POST', job, '/graphql', { query: 'mutation { work { __typename } }' }),
    '@CacheEvict in a job': ({ products }, job) => products.evicting(job),
    '@CachePut in a job': ({ products }, job) => products.putting(job),
    '@CacheEvict in a GET': ({ inRequest, products }, job) => inRequest('GET', () => products.evicting(job)),
  };

  it.each(Object.keys(READS))('no writer loses a write through %s', async (name) => {
    const app = await shop();
    const read = () => READS[name]!(app);
    for (const [writer, write] of Object.entries(WRITERS)) {
      await rows(RESET);
      await app.cache.clear();
      await read();
      await changeRow();
      expect((await app.inRequest('GET', read)).stock).toBe(10);
      await write(app, async () => app.orm.save(await read(), CHANGES));
      expect([writer, await row()]).toEqual([writer, SAVED]);
    }
  });

  it.each(PLATFORMS)('two reads that each take 1 from a stock of 10 leave 8, on %s', async (platform) => {
    const { products, orm, inRequest } = await shop(platform);
    const takeOne = () => products.one(1).then((product) => orm.save(product, { stock: product.stock - 1 }));
    await inRequest('POST', () => takeOne().then(takeOne));
    expect((await row()).stock).toBe(8);
  });

  it('the first read of an outer entry does not take an old entity from an inner one', async () => {
    const { products, orm, inRequest } = await shop();
    await products.one(1);
    await changeRow();
    await inRequest('PUT', async () => orm.save((await products.page(1)).items[0], CHANGES));
    expect(await row()).toEqual(SAVED);
  });

  it('a writer does not join a load that began before the row changed', async () => {
    const { cache, orm, inRequest } = await shop();
    const [found, released, asked] = [gate(), gate(), gate()];
    const early = cache.getOrLoad('product', () => orm.find(1).finally(() => (found.open(), released.opened)));
    await found.opened;
    await changeRow();
    const written = inRequest('PUT', async () => {
      const reading = cache.getOrLoad('product', () => orm.find(1));
      asked.open();
      await orm.save(await reading, CHANGES);
    });
    await asked.opened;
    released.open();
    await Promise.all([early, written]);
    expect(await row()).toEqual(SAVED);
  });

  it.each([
    ['logicalTtl', { logicalTtl: '1s', ttl: '1h' }],
    ['staleIfError', { ttl: '1s', staleIfError: '1h' }],
  ] as const)('a writer is not given a stale entity under %s', async (_name, policy) => {
    const { cache, clock, orm, inRequest } = await shop();
    await cache.getOrLoad('product', () => orm.find(1), policy);
    await clock.advance(2000);
    const read = () => cache.getOrLoad<any>('product', () => Promise.reject(new Error('down')), policy);
    await expect(inRequest('PUT', read)).rejects.toThrow('down');
    expect((await inRequest('GET', read)).stock).toBe(10);
  });

  it('a writer is not given a stale entity when softTimeout has passed', async () => {
    const { cache, clock, orm, inRequest } = await shop();
    const policy = { ttl: '1s', staleIfError: '1h', softTimeout: '100ms' } as const;
    await cache.getOrLoad('product', () => orm.find(1), policy);
    await Promise.all([clock.advance(2000), changeRow()]);
    const [began, released] = [gate(), gate()];
    const slowly = () => (began.open(), released.opened.then(() => orm.find(1)));
    const reading = inRequest('PUT', () => cache.getOrLoad('product', slowly, policy));
    await began.opened;
    await clock.advance(200);
    released.open();
    expect((await reading).stock).toBe(7);
  });

  it('a writer finds no entity with get, and keeps its hits on plain data and where a policy says so', async () => {
    const { cache, products, orm, inRequest } = await shop();
    const reads = async () => [
      await products.stock(1),
      await cache.getOrLoad('frozen', () => orm.find(1), { frozen: true }),
      await cache.getOrLoad('untouched', () => orm.find(1), { transactional: false }),
    ];
    await Promise.all([reads(), cache.set('product', await orm.find(1))]);
    await changeRow();
    expect((await inRequest('POST', reads)).map(({ stock }: any) => stock)).toEqual([10, 10, 10]);
    expect(await inRequest('POST', () => cache.get('product'))).toBeUndefined();
    expect((await inRequest('GET', () => cache.get('product'))).stock).toBe(10);
  });

  it("a writer takes a plain object for a row only if it has the fields of a schema's", async () => {
    const { cache, inRequest } = await shop();
    const rowLike = [
      { id: 1, stock: 10 },
      new Map([[1, { id: 1, name: 'Lamp', stock: 10, price: 100, label: 'new' }]]),
    ];
    const others = [{ id: 1 }, { name: 'Lamp', stock: 10 }, { id: 1, name: 'Lamp', label: 'new' }];
    const found = [];
    for (const value of [...rowLike, ...others]) {
      await cache.set('value', value);
      found.push(await inRequest('POST', () => cache.get('value')));
    }
    expect(found).toEqual([...(library === CLASSLESS ? [undefined, undefined] : rowLike), ...others]);
  });

  it('a cached route is a read, and so is what its handler calls', async () => {
    const { products, call } = await shop();
    await products.one(1);
    await changeRow();
    const replies = [await call('POST', '/search'), await call('POST', '/search')];
    expect(replies.map(({ body }) => body.stock)).toEqual([10, 10]);
  });

  it("a resolver's entity is a hit in a query by POST, and is loaded in a mutation", async () => {
    const { ask, inRequest } = await shop();
    const query = () => ask('{ shop { product { stock } } }');
    await Promise.all([query(), inRequest('GET', () => undefined)]);
    await changeRow();
    expect((await query()).shop.product.stock).toBe(10);
    expect((await ask('mutation { work { product { stock } } }')).work.product.stock).toBe(7);
  });

  it('no write is lost with a client that no provider holds', async () => {
    const { cache, products, orm, inRequest } = await shop('express', {}, { isProvided: false });
    // Only its client knows such a schema.
    if (library === CLASSLESS) cache.watchTransactions(orm.client);
    await products.one(1);
    await changeRow();
    await inRequest('PUT', async () => orm.save(await products.one(1), CHANGES));
    expect(await row()).toEqual(SAVED);
  });

  describe('and Redis', () => {
    let redis: Awaited<ReturnType<typeof startSingle>>;
    beforeAll(async () => void (redis = await startSingle()));
    afterAll(() => redis.stop());

    it.each(['a provider', 'a batch'])("no write is lost through another instance's entry of %s", async (name) => {
      const start = () => shop('express', { redis: redisOption(redis.address), namespace: name.slice(2) });
      const [first, writer, reader] = [await start(), await start(), await start()];
      await READS[name]!(first);
      await untilStored({ app: first.module } as any);
      await changeRow();
      expect((await READS[name]!(reader)).stock).toBe(10);
      await writer.inRequest('PUT', async () => writer.orm.save(await READS[name]!(writer), CHANGES));
      expect(await row()).toEqual(SAVED);
    });
  });
});
