import { AsyncLocalStorage } from 'node:async_hooks';
import { describe, expect, it } from '@jest/globals';
import { Controller, Get } from '@nestjs/common';
import { Cacheable, CacheGuardService } from 'nestjs-cache-guard';
import { lastValueFrom, of } from 'rxjs';
import { PLATFORMS } from '../nest/harness.js';
import { withSharedRedis } from '../support/fleet.js';
import { redisOption } from '../support/redis-address.js';
import { startSingle } from '../support/topologies.js';
import { until } from '../support/until.js';
import { EDGE, isFromEdge, items, serveEdge } from './site.js';

const ENDS: Record<string, (cache: CacheGuardService) => Promise<unknown>> = {
  delete: (cache) => cache.delete('item:1'),
  expire: (cache) => cache.expire('item:1'),
  invalidateTags: (cache) => cache.invalidateTags('items'),
  clear: (cache) => cache.clear(),
  set: (cache) => cache.set('item:1', { version: 2 }),
};

describe.each(PLATFORMS)('a response at the edge and its entry, on %s', (platform) => {
  const scenario = withSharedRedis(startSingle, { concurrent: false });

  it.each(Object.keys(ENDS))('ends with %s', async (end) => {
    const { source, controllers } = items({ tags: ['items'] });
    const { warm, cache, logs } = await serveEdge(platform, { controllers });
    await warm('/items/1');
    source.version = 2;
    await ENDS[end]!(cache);
    expect((await warm('/items/1')).kept.body.version).toBe(2);
    expect(logs).toEqual([]);
  });

  it.each([
    ['ttl', { ttl: '10s' }, {}],
    ['memory.ttl', {}, { memory: { ttl: '10s' } }],
  ] as const)('ends with the %s', async (_, policy, options) => {
    const { source, controllers } = items(policy);
    const { warm, ways, clock } = await serveEdge(platform, { controllers, options });
    await warm('/items/1');
    source.version = 2;
    await clock.advance('8s');
    expect(await ways(1, '/items/1')).toEqual([true]);
    await clock.advance('2s');
    expect((await warm('/items/1')).kept.body.version).toBe(2);
  });

  it('ends with the replicaLag, if it was loaded within it', async () => {
    const { source, controllers } = items();
    const { warm, cache, clock } = await serveEdge(platform, { controllers, options: { replicaLag: '2s' } });
    await cache.delete('item:1');
    await warm('/items/1');
    source.version = 2;
    await clock.advance('2s');
    expect((await warm('/items/1')).kept.body.version).toBe(2);
  });

  it('takes a change between two passes for no fault, and starts again', async () => {
    const { source, controllers } = items();
    const { get, warm, cache, logs } = await serveEdge(platform, { controllers });
    await get('/items/1');
    source.version = 2;
    await cache.delete('item:1');
    expect((await warm('/items/1')).kept.body.version).toBe(2);
    expect(logs).toEqual([]);
  });

  it('does not keep a response whose entry was replaced on its way out', async () => {
    let replace = async (): Promise<unknown> => undefined;
    const configure = (app: any) =>
      app.useGlobalInterceptors({
        async intercept(_: unknown, next: any) {
          const body = await lastValueFrom(next.handle());
          await replace();
          return of(body);
        },
      });
    const { get, cache } = await serveEdge(platform, { ...items(), configure });
    await get('/items/1');
    replace = () => cache.set('item:1', { version: 2 });
    expect((await get('/items/1')).body.version).toBe(1);
    expect((await get('/items/1')).body.version).toBe(2);
  });

  it('ends with its entry, though another route has kept a body beside that since', async () => {
    const { source, controllers } = items();
    @Controller()
    class Twin {
      @Get('twin')
      @Cacheable({ scope: 'public', key: 'item:1' })
      async one() {
        return { version: source.version };
      }
    }
    const { warm, get, cache } = await serveEdge(platform, { controllers: [...controllers, Twin] });
    await warm('/items/1');
    expect((await get('/twin')).cache).toBe('HIT');
    source.version = 2;
    await cache.delete('item:1');
    await get('/twin');
    expect((await get('/items/1')).body.version).toBe(2);
  });

  it('ends with an entry that its own was built from', async () => {
    let price = 1;

    @Controller()
    class Pages {
      constructor(private readonly cache: CacheGuardService) {}

      @Get('page')
      @Cacheable(EDGE)
      async page() {
        return { price: await this.cache.getOrLoad('price', () => price, { tags: ['prices'] }) };
      }
    }
    const { warm, cache } = await serveEdge(platform, { controllers: [Pages] });
    await warm('/page');
    for (const invalidate of [() => cache.delete('price'), () => cache.invalidateTags('prices')]) {
      price++;
      await invalidate();
      expect((await warm('/page')).kept.body).toEqual({ price });
    }
  });

  it("leaves a stale value to the app, which refreshes it, under 'logical'", async () => {
    const { source, controllers } = items({ logicalTtl: '10s', ttl: '1h' });
    const { get, warm, clock, cache } = await serveEdge(platform, { controllers });
    await warm('/items/1');
    source.version = 2;
    await clock.advance('11s');
    const stale = await get('/items/1');
    expect([isFromEdge(stale), stale.cache, stale.body.version]).toEqual([false, 'STALE', 1]);
    await until(async () => (await cache.get<any>('item:1')).version === 2);
    expect((await warm('/items/1')).kept.body.version).toBe(2);
  });

  it("goes on refreshing under 'refresh-ahead'", async () => {
    const { source, controllers } = items({ strategy: 'refresh-ahead', ttl: '10s' });
    const { warm, clock, cache } = await serveEdge(platform, { controllers });
    for (const version of [1, 2, 3]) {
      expect((await warm('/items/1')).kept.body.version).toBe(version);
      source.version++;
      await clock.advance('8s');
      await until(() => source.loads === version + 1);
    }
    expect(cache.stats().misses).toBe(1);
  });

  it('is never kept with memory: false, and the log says so', async () => {
    const { expectNeverKept, logs } = await serveEdge(platform, items({ memory: false }));
    await expectNeverKept('/items/1');
    expect(logs).toContainEqual(expect.stringContaining('not answered at the edge: "memory" is false'));
  });

  describe('with a partition', () => {
    const tenants = new AsyncLocalStorage<string>();
    const serveTenants = (header: string) => {
      @Controller()
      class Pages {
        @Get('page')
        @Cacheable(EDGE)
        page() {
          return { tenant: tenants.getStore() };
        }
      }
      const configure = (app: any) =>
        app.use((request: any, _: unknown, next: any) => tenants.run(request.headers[header], next));
      return serveEdge(platform, { controllers: [Pages], configure, options: { partition: () => tenants.getStore() } });
    };

    it.each(['host', 'x-tenant'])('keeps a response for each tenant, by %s', async (header) => {
      const { get, warm } = await serveTenants(header);
      for (const tenant of ['ann', 'bob']) await warm('/page', { [header]: tenant });
      for (const tenant of ['ann', 'bob']) expect((await get('/page', { [header]: tenant })).body).toEqual({ tenant });
    });

    it('keeps nothing for a caller who has none', async () =>
      (await serveTenants('x-tenant')).expectNeverKept('/page'));

    it('stays off a route whose partition it cannot see in the request', async () => {
      const { get, logs } = await serveTenants('x-request-id');
      for (const tenant of ['ann', 'bob', 'bob', 'bob', 'ann']) {
        expect((await get('/page', { 'x-request-id': tenant })).body).toEqual({ tenant });
      }
      expect(logs).toEqual([expect.stringContaining('different keys or partitions')]);
    });
  });

  describe('in memory', () => {
    const BODY = 20_000;
    const large = () => {
      const made = items();
      made.source.text = 'x'.repeat(BODY);
      return made;
    };

    it('counts a body once for all its variants, and frees it with the entry', async () => {
      const { get, warm, cache } = await serveEdge(platform, large());
      await get('/items/1', { authorization: 'ann' });
      const bare = cache.stats().memory.bytes;
      for (const language of ['en', 'fr', 'de']) await warm('/items/1', { 'accept-language': language });
      expect(cache.stats().memory.bytes - bare).toBeGreaterThan(BODY);
      expect(cache.stats().memory.bytes - bare).toBeLessThan(1.5 * BODY);
      await cache.delete('item:1');
      expect(cache.stats().memory).toEqual({ entries: 0, bytes: 0 });
    });

    it('keeps the newest 32 variants of an entry, and none for requests that do not repeat', async () => {
      const { get, warm, ways, cache } = await serveEdge(platform, items());
      const sizes = [];
      for (let page = 100; page < 140; page++) {
        await warm(`/items/1?page=${page}`);
        sizes.push(cache.stats().memory.bytes);
      }
      expect(new Set(sizes).size).toBe(32);
      for (let id = 0; id < 50; id++) await get(`/items/1?once=${id}`, { 'x-once': `${id}` });
      expect(cache.stats().memory.bytes).toBe(sizes.at(-1));
      expect([await ways(1, '/items/1?page=107'), await ways(1, '/items/1?page=108')]).toEqual([[false], [true]]);
    });

    it('asks for one more pass after a flood of requests that do not repeat', async () => {
      const configure = (app: any) =>
        app.use((_: unknown, response: any, next: any) => (response.setHeader('X-Long', 'x'.repeat(15_000)), next()));
      const { get, ways } = await serveEdge(platform, { ...items(), configure });
      await get('/items/1?early');
      for (let id = 0; id < 300; id++) await get(`/items/1?once=${id}`);
      expect(await ways(4, '/items/1?early')).toEqual([false, false, false, true]);
    });

    it('stays within maxBytes, and goes when its entry is evicted', async () => {
      const { source, controllers } = large();
      const maxBytes = 10 * BODY;
      const { get, ways, cache } = await serveEdge(platform, { controllers, options: { memory: { maxBytes } } });
      for (let id = 0; id < 12; id++) {
        expect(await ways(3, `/items/${id}`)).toEqual([false, false, true]);
        expect(cache.stats().memory.bytes).toBeLessThanOrEqual(maxBytes);
      }
      const held = cache.stats().memory.entries;
      source.version = 2;
      let old = 0;
      for (let id = 0; id < 12; id++) old += Number((await get(`/items/${id}`)).body.version === 1);
      expect(old).toBeLessThanOrEqual(held);
      expect(held).toBeLessThan(5);
    });

    it('keeps the entry alone where the response does not fit beside it', async () => {
      const measured = await serveEdge(platform, large());
      await measured.get('/items/1');
      const maxBytes = measured.cache.stats().memory.bytes + BODY / 2;
      const { source, controllers } = large();
      await (await serveEdge(platform, { controllers, options: { memory: { maxBytes } } })).expectNeverKept('/items/1');
      expect(source.loads).toBe(1);
    });
  });

  scenario("ends with another instance's invalidation", async (fleet) => {
    const { source, controllers } = items({ tags: ['items'] });
    const options = { redis: redisOption(fleet.topology.address), namespace: fleet.namespace };
    const [here, there] = [await serveEdge(platform, { controllers, options }), await fleet.start()];
    for (const end of ['delete', 'invalidateTags', 'clear']) {
      await until(async () => isFromEdge(await here.get('/items/1')));
      let heard = false;
      here.cache.events.subscribe(({ type }) => (heard ||= type === 'invalidation'));
      source.version++;
      await ENDS[end]!(there.cache);
      await until(() => heard);
      expect((await here.get('/items/1')).body.version).toBe(source.version);
    }
  });

  scenario('is not sent after a freeze until Redis has been asked', async (fleet) => {
    const options = { redis: redisOption(fleet.topology.address), namespace: fleet.namespace };
    const { get, clock } = await serveEdge(platform, { ...items(), options });
    await until(async () => isFromEdge(await get('/items/1')));
    // Time passes, but no timer runs.
    const now = clock.now.bind(clock);
    clock.now = () => now() + 5000;
    expect(isFromEdge(await get('/items/1'))).toBe(false);
    await until(async () => isFromEdge(await get('/items/1')));
  });
});
