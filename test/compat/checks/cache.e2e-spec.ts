// Runs inside each app, under jest and under plain Node. It has no relative imports, as the two spell them differently.
import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import {
  Controller,
  Get,
  Injectable,
  Module,
  NotFoundException,
  Param,
  ParseIntPipe,
  Patch,
  UseInterceptors,
} from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { ExpressAdapter } from '@nestjs/platform-express';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { Test } from '@nestjs/testing';
import { Redis } from 'ioredis';
import { Cacheable, CacheEvict, CacheGuardInterceptor, CacheGuardModule, CacheGuardService } from 'nestjs-cache-guard';
import { CacheGuardTester, CacheGuardTestingModule } from 'nestjs-cache-guard/testing';

declare const test: (name: string, body: () => Promise<void>) => void;

const REDIS_URL = process.env.REDIS_URL!;

class Product {
  constructor(
    readonly id: number,
    readonly addedAt: Date,
  ) {}
}

@Injectable()
class Catalog {
  queries = 0;

  @Cacheable({ ttl: '1m', tags: (_, id) => [`product:${id}`] })
  async find(id: number): Promise<Product> {
    this.queries++;
    return new Product(id, new Date(0));
  }
}

@Controller('products')
class ProductsController {
  private version = 1;
  private calls = 0;

  @Get('mine')
  @UseInterceptors(CacheGuardInterceptor)
  mine() {
    return { call: ++this.calls };
  }

  @Get('slow')
  @Cacheable({ scope: 'public', timeout: '50ms' })
  slow() {
    return new Promise<never>(() => undefined);
  }

  @Get(':id')
  @Cacheable({ scope: 'public', tags: (_, id) => [`product:${id}`] })
  async findOne(@Param('id', ParseIntPipe) id: number) {
    if (id === 0) throw new NotFoundException();
    return { id, version: this.version };
  }

  @Patch(':id')
  @CacheEvict({ tags: (_, id) => [`product:${id}`] })
  async update(@Param('id', ParseIntPipe) id: number) {
    return { id, version: ++this.version };
  }
}

@Controller('offers')
@Cacheable({ scope: 'public', edge: { skipGuards: true }, tags: ['offers'] })
class OffersController {
  private calls = 0;

  @Get()
  list() {
    return { call: ++this.calls };
  }
}

function shop(namespace: string, redis: string | Redis = REDIS_URL) {
  @Module({
    imports: [CacheGuardModule.forRoot({ namespace, redis, redisTimeout: '10s', types: [Product] })],
    controllers: [ProductsController, OffersController],
    providers: [Catalog],
  })
  class AppModule {}
  return AppModule;
}

async function until(condition: () => boolean | Promise<boolean>): Promise<void> {
  for (let tries = 0; !(await condition()); tries++) {
    assert.ok(tries < 1000, `Never met: ${condition}`);
    await sleep(20);
  }
}

test('two instances share loads, values and invalidations through Redis', async () => {
  const ownClient = new Redis(REDIS_URL, { lazyConnect: true });
  const start = (redis?: Redis) =>
    NestFactory.createApplicationContext(shop('pair', redis), { logger: false, abortOnError: false });
  const apps = [await start(), await start(ownClient)];
  try {
    const caches = apps.map((app) => app.get(CacheGuardService));
    const catalogs = apps.map((app) => app.get(Catalog));
    await until(() => caches.every((cache) => cache.stats().redis === 'up' && cache.stats().bus === 'up'));

    let loads = 0;
    const reads = [...caches, ...caches].map((cache) => cache.getOrLoad('report', () => sleep(100, ++loads)));
    assert.deepEqual(await Promise.all(reads), [1, 1, 1, 1]);

    await catalogs[0].find(1);
    const fromRedis = await catalogs[1].find(1);
    assert.ok(fromRedis instanceof Product);
    assert.deepEqual([fromRedis.addedAt.getTime(), catalogs[1].queries], [0, 0]);

    assert.equal((await caches[0].invalidateTags('product:1')).propagated, true);
    await until(() => catalogs[1].find(1).then(() => catalogs[1].queries === 1));
  } finally {
    await Promise.all(apps.map((app) => app.close()));
  }
});

for (const Adapter of [ExpressAdapter, FastifyAdapter]) {
  test(`routes are cached on ${Adapter.name}`, async () => {
    const app = await NestFactory.create(shop(Adapter.name), new Adapter(), { logger: false, abortOnError: false });
    try {
      let guarded = 0;
      app.useGlobalGuards({ canActivate: () => ++guarded > 0 });
      await app.listen(0, '127.0.0.1');
      const base = `${await app.getUrl()}/products`;
      const request = (path: string, headers = {}, method = 'GET') => fetch(`${base}/${path}`, { headers, method });
      const read = async (path: string, headers = {}) => {
        const response = await request(path, headers);
        return `${response.status} ${response.headers.get('x-cache')} ${await response.text()}`;
      };

      assert.equal(await read('1'), '200 MISS {"id":1,"version":1}');
      assert.equal(await read('1'), '200 HIT {"id":1,"version":1}');
      const { headers } = await request('1');
      assert.match(headers.get('content-type')!, /^application\/json/);
      const conditional = { 'if-none-match': headers.get('etag'), 'cache-control': 'max-age=0' };
      assert.equal((await request('1', conditional)).status, 304);
      await request('1', {}, 'PATCH');
      assert.equal(await read('1'), '200 MISS {"id":1,"version":2}');

      assert.equal(await read('mine', { authorization: 'a' }), '200 MISS {"call":1}');
      assert.equal(await read('mine', { authorization: 'b' }), '200 MISS {"call":2}');
      assert.equal(await read('mine', { authorization: 'a' }), '200 HIT {"call":1}');

      const statuses = [];
      for (const path of ['lamp', '0', '0']) statuses.push((await request(path)).status);
      assert.deepEqual(statuses, [400, 404, 404]);
      const refused = await request('slow');
      assert.deepEqual([refused.status, refused.headers.has('retry-after')], [503, true]);

      // From the third request on, the edge answers and the guard does not run.
      const offers = async () => (await fetch(`${await app.getUrl()}/offers`)).text();
      guarded = 0;
      for (let count = 0; count < 4; count++) assert.equal(await offers(), '{"call":1}');
      assert.equal(guarded, 2);
      await app.get(CacheGuardService).invalidateTags('offers');
      assert.equal(await offers(), '{"call":2}');
    } finally {
      await app.close();
    }
  });
}

test('the cache is still open in the shutdown hook of another module', async () => {
  let propagated: boolean | undefined;

  @Module({
    imports: [
      CacheGuardModule.forRootAsync({
        extraProviders: [{ provide: 'URL', useValue: REDIS_URL }],
        inject: ['URL'],
        useFactory: (redis: string) => ({ namespace: 'closing', redis, redisTimeout: '10000', enabled: 'true' }),
      }),
    ],
  })
  class AppModule {
    constructor(private readonly cache: CacheGuardService) {}

    async onApplicationShutdown() {
      ({ propagated } = await this.cache.delete('report'));
    }
  }
  const app = await NestFactory.createApplicationContext(AppModule, { logger: false, abortOnError: false });
  const cache = app.get(CacheGuardService);
  await until(() => cache.stats().redis === 'up').finally(() => app.close());
  assert.deepEqual([propagated, cache.stats().redis], [true, 'away']);
});

test("the testing module takes over the app's cache", async () => {
  const app = await Test.createTestingModule({ imports: [shop('sandbox'), CacheGuardTestingModule] }).compile();
  try {
    const catalog = app.get(Catalog);
    await catalog.find(1);
    await catalog.find(1);
    await app.get(CacheGuardTester).advance('1m');
    await catalog.find(1);
    assert.deepEqual([catalog.queries, app.get(CacheGuardService).stats().redis], [2, 'none']);
  } finally {
    await app.close();
  }
});
