import { AsyncLocalStorage } from 'node:async_hooks';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { afterAll, beforeAll, describe, expect, it } from '@jest/globals';
import { Controller, Get, Headers, Injectable, NotFoundException, Res, Scope, UseInterceptors } from '@nestjs/common';
import { Cacheable, CacheableMany, CacheGuardInterceptor } from 'nestjs-cache-guard';
import { RedisProcess } from '../../tools/redis/redis-process.js';
import { gate, PLATFORMS, serve, start } from '../nest/harness.js';
import { until } from '../support/until.js';

const ALWAYS = { verify: 1 };

/** Lets the first load end, the second pass, and the second load end. */
async function settle({ cache, clock }: any, verified: number) {
  await until(() => cache.stats().verified >= verified);
  await clock.advance('1s');
  for (let turn = 0; turn < 3; turn++) await nextTurn();
}

describe('verify', () => {
  it('drops a stale entry, and names the method and the field but not the value', async () => {
    const seller = { name: 'old secret' };
    @Injectable()
    class Offers {
      @Cacheable(ALWAYS)
      async one(id: number) {
        return { id, seller: { ...seller } };
      }
    }
    const app = await start({ providers: [Offers] });
    const offers = app.get(Offers);
    await Promise.all([offers.one(1), offers.one(2)]);
    seller.name = 'new secret';
    expect((await offers.one(1)).seller.name).toBe('old secret');
    await offers.one(2);
    await settle(app, 2);
    expect(app.cache.stats().names['Offers.one']).toMatchObject({ verified: 2, staleFound: 2, refreshes: 0 });
    expect(app.logs).toEqual([expect.stringMatching(/"Offers.one" was stale in the field seller\.name,/)]);
    expect(app.logs.join()).not.toContain('secret');
    expect((await offers.one(1)).seller.name).toBe('new secret');
  });

  it.each<[string, unknown, unknown, string]>([
    ['an item', [{ at: new Date(1) }], [{ at: new Date(2) }], 'the field [0].at'],
    ['a longer list', { ids: [1] }, { ids: [1, 2] }, 'the field ids[1]'],
    ['a dictionary', { by: { 'ann@example.com': 1 } }, { by: { 'ann@example.com': 2 } }, 'the field by[*]'],
    ['a dictionary of tokens', { by: { sk_4f9a27c1: 1 } }, { by: { sk_4f9a27c1: 2 } }, 'the field by[*]'],
    ['a Map', { map: new Map([[1, 1]]) }, { map: new Map([[1, 2]]) }, 'the field map'],
    ['bytes', { file: Buffer.from('a') }, { file: Buffer.from('b') }, 'the field file'],
    ['a row that has come', null, { id: 1 }, 'the value as a whole'],
    ['a row that has gone', { id: 1 }, new NotFoundException(), 'the value as a whole'],
  ])('finds a difference in %s', async (_name, before, after, field) => {
    const app = await start({});
    let row = before;
    const read = () => app.cache.getOrLoad('row', () => (row instanceof Error ? Promise.reject(row) : row), ALWAYS);
    await read();
    row = after;
    await read();
    await settle(app, 1);
    expect(app.logs).toEqual([expect.stringContaining(`stale in ${field},`)]);
  });

  it.each<[string, (cache: any) => unknown]>([
    ['a delete', (cache) => cache.delete('row')],
    ['a tag', (cache) => cache.invalidateTags('rows')],
    ['an expire', (cache) => cache.expire('row')],
    ['a set', (cache) => cache.set('row', 2)],
    ['a clear', (cache) => cache.clear()],
  ])('takes %s within a second as the explanation', async (_name, invalidate) => {
    const app = await start({});
    let row = 1;
    const read = () => app.cache.getOrLoad('row', () => row, { ...ALWAYS, tags: ['rows'] });
    await read();
    row = 2;
    await read();
    await until(() => app.cache.stats().verified);
    await app.clock.advance(900);
    await invalidate(app.cache);
    await settle(app, 1);
    expect(app.cache.stats()).toMatchObject({ staleFound: 0, loads: 2 });
    expect(app.logs).toEqual([]);
  });

  it('reports a volatile field once, and still finds a stale one beside it', async () => {
    const app = await start({});
    let [price, ticks] = [1, 0];
    const read = () => app.cache.getOrLoad('row', () => [{ at: ticks++, price }], ALWAYS);
    await read();
    for (const round of [1, 2]) await read().then(() => settle(app, round));
    expect(app.logs).toEqual([expect.stringContaining('differs on every load in the field [0].at,')]);
    expect(app.cache.stats().staleFound).toBe(0);
    price = 2;
    await read().then(() => settle(app, 3));
    expect(app.logs[1]).toContain('stale in the field [0].price,');
  });

  it('takes a timestamp that is made of several fields as one', async () => {
    class Time {
      readonly minute: number;
      constructor(readonly second: number) {
        this.minute = Math.floor(second / 60);
      }
      toJSON() {
        return `${this.second}s`;
      }
    }
    const app = await start({});
    let now = 59;
    const read = () => app.cache.getOrLoad('row', () => ({ at: new Time(now++) }), ALWAYS);
    await read();
    await read().then(() => settle(app, 1));
    expect(app.logs).toEqual([expect.stringContaining('differs on every load in the field at,')]);
  });

  it('verifies about the fraction that it is given, and nothing by default', async () => {
    let seed = 1;
    const app = await start({ random: () => (seed = (seed * 48271) % 2147483647) / 2147483647 });
    for (let hit = 0; hit <= 2000; hit++) {
      await app.cache.getOrLoad('some:1', () => 1, { verify: 0.05 });
      await app.cache.getOrLoad('none:1', () => 1);
      await nextTurn();
    }
    const { some, none } = app.cache.stats().names;
    expect(some!.verified).toBeGreaterThan(70);
    expect(some!.verified).toBeLessThan(130);
    expect([some!.memoryHits, none!.loads]).toEqual([2000, 1]);
  });

  it("loads in the caller's context, and compares nothing if that has changed", async () => {
    const storage = new AsyncLocalStorage<{ user: string }>();
    const app = await start({});
    const read = () => app.cache.getOrLoad('mine', () => storage.getStore()!.user, ALWAYS);
    for (const user of ['ann', 'bob', 'ann', 'bob']) await storage.run({ user }, read);
    await settle(app, 2);
    await storage.run({ user: 'ann' }, () => read().then(() => (storage.getStore()!.user = 'eve')));
    await until(() => app.cache.stats().loads === 5);
    await settle(app, 2);
    expect(app.cache.stats()).toMatchObject({ verified: 2, staleFound: 0 });
  });

  it('verifies a batch with one call of its loader, and drops only the stale id', async () => {
    const prices = new Map([1, 2, 3].map((id) => [id, id]));
    const calls: number[][] = [];
    @Injectable()
    class Prices {
      @CacheableMany(ALWAYS)
      async many(ids: number[]) {
        calls.push(ids);
        return new Map(ids.map((id) => [id, prices.get(id)]));
      }
    }
    const app = await start({ providers: [Prices] });
    await app.get(Prices).many([1, 2, 3]);
    prices.set(2, 20);
    await app.get(Prices).many([1, 2, 3]);
    await settle(app, 3);
    expect(calls).toEqual([[1, 2, 3], [1, 2, 3], [2]]);
    expect(app.cache.stats().staleFound).toBe(1);
  });

  it('takes no slot that a caller could need, and its failures open no breaker', async () => {
    const app = await start({});
    const held = gate();
    const policy = { ...ALWAYS, name: 'rows', concurrency: 4 };
    const keys = Array.from({ length: 50 }, (_, id) => `row:${id}`);
    for (const key of keys) await app.cache.getOrLoad(key, () => 1, policy);
    const failing = () => held.opened.then(() => Promise.reject(new Error('connect ECONNREFUSED')));
    for (const key of keys) expect(await app.cache.getOrLoad(key, failing, policy)).toBe(1);
    await until(() => app.cache.stats().running > 0);
    expect(await app.cache.getOrLoad('row:new', () => 2, policy)).toBe(2);
    held.open();
    await settle(app, 0);
    expect(app.cache.stats().names.rows).toMatchObject({ breaker: 'closed', verified: 0, queued: 0, refusals: 0 });
    expect(app.logs).toEqual([expect.stringContaining('so a hit was not verified: connect ECONNREFUSED')]);
  });

  it('leaves no timer when the app closes', async () => {
    const app = await start({});
    for (const row of [1, 2]) await app.cache.getOrLoad('row', () => row, ALWAYS);
    await until(() => app.cache.stats().verified);
    await app.module.close();
    expect(app.clock.pending).toBe(0);
  });

  describe('with Redis', () => {
    let redis: RedisProcess;
    beforeAll(async () => void (redis = await RedisProcess.start()));
    afterAll(() => redis.stop());

    it.each([true, false])("finds another instance's stale entry, with memory: %s", async (memory) => {
      const options = { redis: redis.url, namespace: `verify-${memory}` };
      const [first, second] = [await start({ options }), await start({ options })];
      await first.cache.setMany(new Map(Object.entries({ stale: 1, deleted: 1 })));
      for (const key of ['stale', 'deleted']) await second.cache.getOrLoad(key, () => 2, { ...ALWAYS, memory });
      await until(() => second.cache.stats().verified === 2);
      await first.cache.delete('deleted');
      await second.clock.advance('1s');
      await until(async () => (await first.cache.get('stale')) === undefined);
      expect(second.cache.stats().staleFound).toBe(1);
    });
  });

  describe.each(PLATFORMS)('on %s', (platform) => {
    let price: number;
    const product = async () => ({ price });

    @Controller()
    class Shop {
      @Get('route')
      @Cacheable({ scope: 'public' })
      route() {
        return product();
      }

      @Get('edge')
      @Cacheable({ scope: 'public', edge: true })
      edge() {
        return product();
      }

      @Get('private')
      @Cacheable({ scope: 'private' })
      async mine(@Headers('authorization') user: string) {
        return { user, ...(await product()) };
      }

      @Get('intercepted')
      @UseInterceptors(CacheGuardInterceptor)
      intercepted() {
        return product();
      }

      @Get('header')
      @Cacheable({ key: 'header', scope: 'public' })
      header(@Res({ passthrough: true }) response: any) {
        response.header('X-Price', String(price));
        return product();
      }
    }

    @Controller({ scope: Scope.REQUEST })
    class PerRequest {
      @Get('scoped')
      @Cacheable({ scope: 'public' })
      scoped() {
        return product();
      }
    }

    const open = () =>
      serve(platform, { controllers: [Shop, PerRequest], options: { defaults: { ...ALWAYS, scope: 'public' } } });

    it.each(['route', 'edge', 'private', 'intercepted', 'scoped'])('finds a stale /%s', async (path) => {
      price = 1;
      const app = await open();
      const get = () => app.get(`/${path}`, path === 'private' ? { authorization: 'ann' } : {});
      await get();
      for (const hit of [1, 2, 3]) await get().then(() => settle(app, hit));
      expect(app.cache.stats().staleFound).toBe(0);
      price = 2;
      expect((await get()).body.price).toBe(1);
      await settle(app, 4);
      expect(app.logs).toEqual([expect.stringContaining('stale in the field price,')]);
      expect((await get()).body.price).toBe(2);
    });

    it('does not run a handler that sets headers once its response has gone, and says so', async () => {
      price = 1;
      const app = await open();
      for (let request = 0; request < 3; request++) await app.get('/header');
      expect(app.cache.stats().loads).toBe(1);
      expect(app.logs).toEqual([expect.stringContaining('"Shop.header" is not verified')]);
    });
  });
});
