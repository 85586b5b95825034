import { describe, expect, it, jest } from '@jest/globals';
import { Injectable, Module } from '@nestjs/common';
import { Test } from '@nestjs/testing';
import { Cacheable, CacheGuardModule } from 'nestjs-cache-guard';
import { CacheGuardTester, CacheGuardTestingModule } from 'nestjs-cache-guard/testing';
import { RedisProxy } from '../support/proxy.js';
import { startSingle } from '../support/topologies.js';
import { afterTest, boot, openBreaker } from './apps.js';

@Injectable()
class Prices {
  queries = 0;

  @Cacheable()
  async current() {
    return ++this.queries;
  }
}

async function sandbox() {
  const { app, cache } = await boot({ imports: [CacheGuardTestingModule.forRoot()] });
  return { cache, tester: app.get(CacheGuardTester) };
}

describe('CacheGuardTestingModule', () => {
  it('expires an entry exactly at its ttl, also in a module that was only compiled', async () => {
    const app = await Test.createTestingModule({
      imports: [CacheGuardTestingModule.forRoot({ defaults: { ttl: '1h' } })],
      providers: [Prices],
    }).compile();
    afterTest(() => app.close());
    const [prices, tester] = [app.get(Prices), app.get(CacheGuardTester)];

    expect(await prices.current()).toBe(1);
    await tester.advance(3_599_999);
    expect(await prices.current()).toBe(1);
    await tester.advance(1);
    expect(await prices.current()).toBe(2);
  });

  it.each(['forRoot', 'forRootAsync'])("keeps an app's own %s options but leaves its Redis alone", async (method) => {
    const topology = await startSingle();
    afterTest(() => topology.stop());
    const proxy = await RedisProxy.start(topology);
    afterTest(() => proxy.stop());
    const options = { namespace: 'shop', redis: proxy.address as string, defaults: { ttl: '10s' } };
    const cacheModule =
      method === 'forRoot'
        ? CacheGuardModule.forRoot(options)
        : CacheGuardModule.forRootAsync({ useFactory: async () => options });
    @Module({ imports: [cacheModule], providers: [Prices] })
    class AppModule {}

    const { app, cache } = await boot({ imports: [AppModule, CacheGuardTestingModule] });
    const prices = app.get(Prices);
    expect([await prices.current(), await prices.current()]).toEqual([1, 1]);
    await app.get(CacheGuardTester).advance('10s');
    expect(await prices.current()).toBe(2);
    expect([cache.stats().redis, proxy.connections]).toEqual(['none', 0]);
  });

  it('gives each app its own clock', async () => {
    const [first, second] = [await sandbox(), await sandbox()];
    await Promise.all([first.cache.set('a', 1), second.cache.set('a', 1)]);
    await first.tester.advance('5m');
    expect([await first.cache.get('a'), await second.cache.get('a')]).toEqual([undefined, 1]);
  });
});

describe('CacheGuardTester', () => {
  it('runs the refresh that falls due on the way', async () => {
    const { cache, tester } = await sandbox();
    let version = 0;
    const read = () => cache.getOrLoad('rate', async () => ++version, { strategy: 'refresh-ahead', ttl: '1m' });
    await read();
    await read();
    await tester.advance('1m');
    expect(version).toBe(2);
    expect(await read()).toBe(2);
  });

  it("times out a load that was only just asked for, under jest's fake timers too", async () => {
    const { cache, tester } = await sandbox();
    jest.useFakeTimers();
    afterTest(() => jest.useRealTimers());
    const read = cache.getOrLoad('slow', () => new Promise(() => undefined)).catch((error) => error.code);
    await tester.advance('30s');
    expect(await read).toBe('TIMEOUT');
  });

  it('resets entries, statistics, breakers and planned refreshes', async () => {
    const { cache, tester } = await sandbox();
    const loader = jest.fn(async () => 1);
    await cache.getOrLoad('rate', loader, { strategy: 'refresh-ahead' });
    await cache.getOrLoad('rate', loader, { strategy: 'refresh-ahead' });
    await openBreaker(cache, 'order');

    tester.reset();
    expect(cache.stats()).toMatchObject({ loads: 0, memoryHits: 0, failures: 0, memory: { entries: 0 } });
    expect(await cache.getOrLoad('order:1', () => 'loaded')).toBe('loaded');
    await tester.advance('1h');
    expect(loader).toHaveBeenCalledTimes(1);
  });

  it("keeps an earlier test's unfinished load out of the next", async () => {
    const { cache, tester } = await sandbox();
    let finish!: (value: string) => void;
    const earlier = cache.getOrLoad('a', () => new Promise<string>((resolve) => (finish = resolve)));
    await tester.advance(0);
    tester.reset();
    expect(await cache.getOrLoad('a', () => 'new')).toBe('new');
    finish('old');
    await earlier.catch(() => undefined);
    expect(await cache.get('a')).toBe('new');
    expect(cache.stats()).toMatchObject({ loads: 1, running: 0 });
  });

  it('keeps decorated methods working, and counted, after a reset', async () => {
    const { app, cache } = await boot({ imports: [CacheGuardTestingModule.forRoot()], providers: [Prices] });
    const prices = app.get(Prices);
    await prices.current();
    app.get(CacheGuardTester).reset();
    expect([await prices.current(), await prices.current()]).toEqual([2, 2]);
    expect(cache.stats().names['Prices.current']).toMatchObject({ loads: 1, memoryHits: 1 });
  });
});
