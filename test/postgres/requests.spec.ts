import { once } from 'node:events';
import { connect } from 'node:http2';
import { connect as connectTcp } from 'node:net';
import { Readable } from 'node:stream';
import { describe, expect, it } from '@jest/globals';
import { ApolloDriver } from '@nestjs/apollo';
import { ConflictException, Controller, Get, Post, Res, StreamableFile } from '@nestjs/common';
import { GraphQLModule, Mutation, Query, Resolver } from '@nestjs/graphql';
import { Cacheable, type CacheGuardModuleOptions } from 'nestjs-cache-guard';
import { CacheGuardPostgresService } from 'nestjs-cache-guard/postgres';
import { FastifyAdapter } from '../nest/fastify-adapter.js';
import { compile, gate, PLATFORMS, serve, type Setup } from '../nest/harness.js';
import { until } from '../support/until.js';
import { NO_POLLING, useShop } from './shop.js';

const shop = useShop();
const raise = () => shop.sql('UPDATE products SET price = price + 1 WHERE id = 1');
/** What the routes do before they answer. */
let write: () => Promise<unknown>;

@Controller()
class Prices {
  @Get('price')
  @Cacheable({ scope: 'public', tags: ['product:1'] })
  async price() {
    return { price: await shop.price(1) };
  }

  @Post('returns')
  async returns() {
    await write();
    return { done: true };
  }

  @Post('refuses')
  async refuses() {
    await write();
    throw new ConflictException();
  }

  @Post('fails')
  async fails() {
    await write();
    throw new Error('after the commit');
  }

  @Post('sends')
  async sends(@Res() response: any) {
    await write();
    response.status(202).send('sent');
  }

  @Post('streams')
  async streams() {
    await write();
    return new StreamableFile(Readable.from(['a', 'b']), { length: 2 });
  }

  @Post('reports')
  async reports(@Res() response: any) {
    const raw = response.raw ?? response;
    await new Promise((sent) => raw.write('working', sent));
    await write();
    raw.end();
  }
}

function setup(options = {}, cache: CacheGuardModuleOptions = {}, more: Setup = {}) {
  write = raise;
  return shop.setup({ ...NO_POLLING, ...options }, { controllers: [Prices], options: cache, ...more });
}

describe.each(PLATFORMS)('a request that may have written, on %s', (platform) => {
  async function shopApp(...args: Parameters<typeof setup>) {
    const app = await serve(platform, setup(...args));
    shop.onEnd(() => app.app.close());
    const price = async () => (await app.get('/price')).body.price;
    expect(await price()).toBe(100);
    return { ...app, price, post: async (path = '/returns') => (await app.call('POST', path)).status };
  }

  it('is answered after its invalidation, however the route answers', async () => {
    const { post, price } = await shopApp();
    const statuses = { returns: 201, refuses: 409, fails: 500, sends: 202, streams: 201, reports: 201 };
    let expected = 100;
    for (const [route, status] of Object.entries(statuses)) {
      expect([route, await post(`/${route}`), await price()]).toEqual([route, status, ++expected]);
    }
  });

  it('is so when middleware answers', async () => {
    const middleware = (_: unknown, response: any) => void raise().then(() => response.end());
    const { post, price } = await shopApp({}, {}, { configure: (app) => app.use('/early', middleware) });
    expect([await post('/early'), await price()]).toEqual([200, 101]);
  });

  it('is so for each of many requests on connections that are kept alive', async () => {
    const { app, price } = await shopApp();
    const url = await app.getUrl();
    const client = async () => {
      for (let round = 0; round < 10; round++) {
        const before = (await shop.price(1)) as number;
        expect(await (await fetch(`${url}/returns`, { method: 'POST' })).json()).toEqual({ done: true });
        expect(await price()).toBeGreaterThan(before);
      }
    };
    await Promise.all([client(), client(), client()]);
    expect(await price()).toBe(130);
  });

  it('is so for pipelined requests, which leave nothing on their connection', async () => {
    const { app, price } = await shopApp();
    const accepted = once(app.getHttpServer(), 'connection');
    const client = connectTcp(app.getHttpServer().address().port, '127.0.0.1');
    shop.onEnd(() => client.destroy());
    let received = '';
    client.on('data', (data) => (received += data));
    client.write('POST /returns HTTP/1.1\r\nHost: shop\r\nContent-Length: 0\r\n\r\n'.repeat(20));
    await until(() => received.split('{"done":true}').length > 20);
    expect(await price()).toBe(120);
    const [socket] = await accepted;
    expect(['_write', '_writev', 'destroy'].filter((name) => Object.hasOwn(socket, name))).toEqual([]);
  });

  it('does not depend on another instance that is still working on its record', async () => {
    const { post, price } = await shopApp();
    const link = await shop.link('redis');
    const other = await shop.start(NO_POLLING, { options: { redis: link.url, redisTimeout: '1m' } });
    link.silence();
    let working;
    write = async () => {
      await raise();
      working = other.service.sync();
      await until(() => other.cache.stats().invalidations > 0);
    };
    expect([await post(), await price()]).toEqual([201, 101]);
    link.heal();
    await working;
  });

  it('waits for the message of another instance that has sent its record', async () => {
    const link = await shop.link('redis');
    const { post, price } = await shopApp({}, { redis: link.url, redisTimeout: '2s' });
    const other = await shop.start(NO_POLLING);
    write = async () => (link.silence(), await raise(), other.service.sync());
    expect([await post(), await price()]).toEqual([201, 101]);
  });

  it('is answered after its invalidation while Redis is away', async () => {
    const link = await shop.link('redis');
    const { post, price } = await shopApp({}, { redis: link.url });
    link.cut();
    expect([await post(), await price(), await post(), await price()]).toEqual([201, 101, 201, 102]);
  });

  it.each(['cut', 'silence'] as const)('is answered after a %s of the link to PostgreSQL', async (fault) => {
    const link = await shop.link('postgres');
    const { post, price, app } = await shopApp({ connection: link.url });
    link[fault]();
    expect([await post(), await post()]).toEqual([201, 201]);
    link.heal();
    await until(() =>
      app
        .get(CacheGuardPostgresService)
        .sync()
        .then(() => true),
    );
    expect([await post(), await price()]).toEqual([201, 103]);
  });

  it('is answered when the app closes while it waits', async () => {
    const link = await shop.link('postgres');
    const ended = gate();
    const watch = (_: unknown, response: any, next: () => void) => {
      void until(() => response.writableEnded).then(ended.open);
      next();
    };
    const { post, app } = await shopApp(
      { connection: link.url },
      {},
      { configure: (app) => app.use('/returns', watch) },
    );
    link.silence();
    const status = post();
    await ended.opened;
    await app.close();
    expect(await status).toBe(201);
  });

  it('waits if mayWrite throws', async () => {
    const { post, price, logs } = await shopApp({ mayWrite: (request: any) => request.body.query });
    expect([await post(), await price(), logs]).toEqual([201, 101, [expect.stringContaining('"mayWrite"')]]);
  });

  it('does not wait if mayWrite says that it cannot have', async () => {
    const { post, price } = await shopApp({ mayWrite: ({ url }: any) => url !== '/returns' });
    expect([await post(), await price(), await post('/sends'), await price()]).toEqual([201, 100, 202, 102]);
  });
});

it('a GraphQL mutation is answered after its invalidation', async () => {
  @Resolver()
  class Graph {
    @Query()
    @Cacheable({ scope: 'public', tags: ['product:1'] })
    price() {
      return shop.price(1);
    }

    @Mutation()
    async raise() {
      return Boolean(await raise());
    }
  }
  const typeDefs = 'type Query { price: Int } type Mutation { raise: Boolean }';
  const imports = [GraphQLModule.forRoot({ driver: ApolloDriver, typeDefs })];
  const { call, app } = await serve('express', setup({}, {}, { imports, providers: [Graph] }));
  shop.onEnd(() => app.close());
  const ask = async (query: string) => (await call('POST', '/graphql', {}, { query })).body.data;
  expect([await ask('{ price }'), await ask('mutation { raise }'), await ask('{ price }')]).toEqual([
    { price: 100 },
    { raise: true },
    { price: 101 },
  ]);
});

it("Fastify's inject and HTTP/2 are answered after their invalidations", async () => {
  const app: any = (await compile(setup())).module.createNestApplication(new FastifyAdapter({ http2: true } as any));
  shop.onEnd(() => app.close());
  await app.listen(0, '127.0.0.1');
  const price = async () => (await app.inject('/price')).json().price;
  expect(await price()).toBe(100);
  expect((await app.inject({ method: 'POST', url: '/returns' })).json()).toEqual({ done: true });
  expect(await price()).toBe(101);

  const session = connect(await app.getUrl());
  shop.onEnd(() => session.destroy());
  const [headers] = await once(session.request({ ':method': 'POST', ':path': '/refuses' }).end(), 'response');
  expect([headers[':status'], await price()]).toEqual([409, 102]);
});
