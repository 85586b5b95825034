import { describe, expect, it } from '@jest/globals';
import { Controller, Get, Header, Injectable, Logger, NotFoundException, Param, Query } from '@nestjs/common';
import { Cacheable, CacheableMany, CacheGuardService } from 'nestjs-cache-guard';
import { items, serveEdge } from '../edge/site.js';
import { redisOption } from '../support/redis-address.js';
import { startSingle } from '../support/topologies.js';
import { untilStored } from '../support/instance.js';
import { until } from '../support/until.js';
import { PLATFORMS, serve, start, type Platform } from './harness.js';

async function shop(platform: Platform, policy = {}, options = {}) {
  const source = { value: 'v1' as unknown };
  @Controller()
  class Shop {
    @Get('items/:id')
    @Cacheable({ scope: 'public', ttl: '1m', key: (id: string) => `item:${id}`, tags: ['items'], ...policy })
    async item(@Param('id') _id: string, @Query('fresh') _fresh?: string) {
      if (source.value instanceof Error) throw source.value;
      return source.value;
    }

    @Get('proxied')
    @Header('Cache-Status', 'origin; hit')
    @Cacheable({ scope: 'public', key: 'proxied' })
    proxied() {
      return 1;
    }
  }
  const site = await serve(platform, { controllers: [Shop], options: { explain: true, ...options } });
  const status = async (path = '/items/1') => (await site.get(path)).headers['cache-status'];
  return { ...site, source, status };
}

const said = (text: string) => `cache-guard; ${text}; key="item:1"`;

describe.each(PLATFORMS)('Cache-Status on %s', (platform) => {
  it('follows an entry through its life', async () => {
    const { status, clock, cache } = await shop(platform);
    expect(await status()).toBe(said('fwd=miss; detail=absent; stored; ttl=60'));
    await clock.advance(15_000);
    expect(await status()).toBe(said('hit; ttl=45; tier=memory'));
    await clock.advance(45_000);
    expect(await status()).toBe(said('fwd=stale; detail=expired; stored; ttl=60'));
    await cache.invalidateTags('items');
    expect(await status()).toBe(said('fwd=miss; detail=invalidated; stored; ttl=60'));
  });

  it('says why an answer is stale, or an error', async () => {
    const { status, clock, source } = await shop(platform, { staleIfError: '1m' });
    await status();
    await clock.advance(70_000);
    source.value = new Error('down');
    expect(await status()).toBe(said('fwd=stale; detail=stale-if-error; ttl=-10'));
    await clock.advance(60_000);
    expect(await status()).toBe(said('fwd=stale; detail=load-failed'));
    source.value = new NotFoundException();
    expect([await status('/items/2'), await status('/items/2')]).toEqual([
      expect.stringContaining('fwd=miss; detail=absent; stored'),
      expect.stringContaining('; hit; '),
    ]);
  });

  it.each([
    [{ when: () => false }, {}, 'cache-guard; fwd=bypass; detail=when'],
    [{ scope: () => undefined }, {}, 'cache-guard; fwd=bypass; detail=scope'],
    [{}, { partition: () => undefined }, said('fwd=bypass; detail=partition')],
    [{}, { enabled: false }, said('fwd=bypass; detail=disabled')],
    [{ unless: () => true }, {}, said('fwd=miss; detail=absent; stored=?0; unstorable=unless')],
    [{}, { maxValueBytes: 1 }, said('fwd=miss; detail=absent; stored=?0; unstorable=size')],
    [{}, { explain: false }, undefined],
  ])('says why nothing is cached: %#', async (policy, options, expected) => {
    const { status } = await shop(platform, policy, options);
    expect([await status(), await status()]).toEqual([expected, expected]);
  });

  it('keeps any key inside its string, and what another cache said in front', async () => {
    const { status } = await shop(platform);
    expect(await status(`/items/${encodeURIComponent('"\\\r\né')}`)).toMatch(/; key="item:\\"\\\\%0D%0A%C3%A9"$/);
    await status('/proxied');
    expect(await status('/proxied')).toMatch(/^origin; hit, cache-guard; hit; [^,]*$/);
  });

  it('says that a cleared partition was invalidated', async () => {
    const { status, cache } = await shop(platform, { tags: undefined }, { partition: () => 'ann' });
    await status();
    await cache.clear({ partition: 'bob' });
    expect(await status()).toContain('; hit; ');
    await cache.clear({ partition: 'ann' });
    expect(await status()).toContain('fwd=miss; detail=invalidated;');
  });

  it('names the edge, which it does not turn off', async () => {
    const { warm, logs } = await serveEdge(platform, { ...items({ ttl: '1m' }), options: { explain: true } });
    expect((await warm('/items/1')).kept.headers['cache-status']).toBe(said('hit; ttl=60; tier=edge'));
    expect(logs).toEqual([]);
  });
});

it('names Redis, its invalidations and its absence', async () => {
  const redis = await startSingle();
  try {
    const options = { redis: redisOption(redis.address) };
    const [a, b] = [await shop('express', {}, options), await shop('express', { memory: false }, options)];
    await a.status();
    await untilStored(a as any);
    expect(await b.status()).toMatch(/; hit; ttl=\d+; tier=redis;/);
    await a.cache.invalidateTags('items');
    expect(await b.status()).toContain('fwd=miss; detail=invalidated;');
    await redis.stop();
    await until(() => b.cache.stats().redis === 'away');
    expect(await b.status('/items/2')).toContain('fwd=miss; detail=redis-away; stored=?0;');
    await until(() => a.cache.stats().redis === 'away');
    expect(await a.status('/items/2')).toContain('fwd=miss; detail=redis-away; stored;');
  } finally {
    await redis.stop();
  }
});

describe('calls that are no routes', () => {
  @Injectable()
  class Users {
    @Cacheable({ when: (id: unknown) => id !== 0 })
    async find(id: unknown) {
      return typeof id === 'number' && id < 0 ? { greet() {} } : { secret: 'hunter2' };
    }
  }

  it('are explained in the debug log, without their values', async () => {
    const { get, cache } = await start({ providers: [Users], options: { explain: true } });
    const lines: string[] = [];
    Logger.overrideLogger({ log() {}, warn() {}, error() {}, debug: (line: string) => lines.push(line) });
    await Promise.all([get(Users).find(1), get(Users).find(1), get(Users).find(0)]);
    await cache.get('Users.find:1');
    await cache.get('user:2');
    await cache.refresh('user:2', () => 1);
    expect(lines).toEqual([
      '"Users.find": cache-guard; fwd=bypass; detail=when',
      '"Users.find": cache-guard; fwd=miss; detail=absent; stored; ttl=300; key="Users.find:1"',
      '"Users.find": cache-guard; fwd=miss; detail=absent; collapsed; stored; ttl=300; key="Users.find:1"',
      '"Users.find": cache-guard; hit; ttl=300; tier=memory; key="Users.find:1"',
      '"user": cache-guard; fwd=miss; detail=absent; key="user:2"',
      '"user": cache-guard; fwd=request; detail=refresh; key="user:2"',
    ]);
  });

  it('are not called collapsed if they had to load for themselves', async () => {
    const { get } = await start({ providers: [Users], options: { explain: true } });
    const lines: string[] = [];
    Logger.overrideLogger({ log() {}, warn() {}, error() {}, debug: (line: string) => lines.push(line) });
    await Promise.all([get(Users).find(-1), get(Users).find(-1)]);
    expect(lines.at(-1)).toBe('"Users.find": cache-guard; fwd=miss; detail=not-shared; stored=?0; key="Users.find:-1"');
  });

  it('leave the same entries in memory as they do unexplained', async () => {
    const missesWith = async (explain: boolean) => {
      const { cache } = await start({ options: { explain, memory: { maxEntries: 20 } } });
      for (let index = 0; index < 600; index++) {
        await cache.getOrLoad(`hot:${index % 10}`, () => 0);
        await cache.getOrLoad(`warm:${index % 37}`, () => 0);
      }
      return cache.stats().misses;
    };
    expect(await missesWith(true)).toBe(await missesWith(false));
  });

  const counted = (counts: object) => Object.fromEntries(Object.entries(counts).filter(([, count]) => count > 0));

  it('are counted when they bypass the cache, by reason', async () => {
    let tenant: string | undefined = 'ann';
    const { get, cache } = await start({ providers: [Users], options: { partition: () => tenant } });
    await get(Users).find(0);
    await get(Users).find(() => 1);
    await cache.transaction(() => get(Users).find(1));
    tenant = undefined;
    await get(Users).find(1);
    await cache.set('other:1', 1);
    expect(counted(cache.stats().names['Users.find']!.bypassed)).toEqual({
      when: 1,
      key: 1,
      transaction: 1,
      partition: 1,
    });
    expect(cache.stats().bypassed.partition).toBe(2);
  });

  it('are counted for each id of a batch, whatever the reason', async () => {
    @Injectable()
    class Batch {
      @CacheableMany({ when: (ids: number[]) => ids.length < 3 })
      async find(ids: number[]) {
        return new Map(ids.map((id) => [id, id]));
      }
    }
    const { get, cache } = await start({ providers: [Batch] });
    await get(Batch).find([1, 2, 3]);
    await cache.transaction(() => get(Batch).find([1, 2]));
    expect(counted(cache.stats().bypassed)).toEqual({ when: 3, transaction: 2 });
  });

  it('are counted when their results are not stored, by reason', async () => {
    const { get, cache } = await start({ providers: [Users], options: { maxValueBytes: 100 } });
    await get(Users).find(-1);
    await cache.set('large', 'x'.repeat(200));
    await cache.getOrLoad('unless', () => 1, { unless: () => true });
    await cache.getOrLoad('none', () => null, { notFoundTtl: 0 });
    await cache.getOrLoad('broken', () => 1, { ttl: () => 'soon' });
    await cache.getOrLoad('tags', () => 1, { tags: Array.from({ length: 1001 }, (_, index) => `${index}`) });
    await cache.getOrLoad('raced', () => cache.delete('raced'));
    await cache.getOrLoad('page', () =>
      cache.getOrLoad('price', () => Promise.reject(new Error()), { fallback: () => 0 }),
    );
    await cache.getOrLoad('good', () => 1);
    const once = { value: 1, size: 1, unless: 1, ttl: 1, function: 1, tags: 1, invalidated: 1, stale: 1 };
    expect(counted(cache.stats().unstorable)).toEqual(once);
  });

  it("throw for what cannot be cached under onUncacheable: 'throw', and leave no old value", async () => {
    const { get } = await start({ providers: [Users], options: { onUncacheable: 'throw' } });
    const cache = get(CacheGuardService);
    const uncacheable = (text: string) => ({ code: 'UNCACHEABLE', message: expect.stringContaining(text) });
    await expect(get(Users).find(-1)).rejects.toMatchObject(uncacheable('value.greet is a function'));
    await expect(get(Users).find(() => 1)).rejects.toMatchObject(uncacheable('arguments[0] is a function'));
    await cache.set('key', 1);
    await expect(cache.set('key', Symbol())).rejects.toMatchObject(uncacheable('is a symbol'));
    expect([await cache.get('key'), await cache.getOrLoad('key', () => 2, { unless: () => true })]).toEqual([
      undefined,
      2,
    ]);
  });
});
