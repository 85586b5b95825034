import { describe, expect, it } from '@jest/globals';
import { Controller, Get, Inject, Injectable, UseGuards } from '@nestjs/common';
import { Test } from '@nestjs/testing';
import { BloomSource, Cacheable, CacheEvict, CacheGuardModule, CacheGuardService, CachePut } from 'nestjs-cache-guard';
import { ManualClock } from '../../libs/cache-guard/src/integrations/testing/manual-clock.js';
import { CACHE_GUARD_CLOCK, CACHE_GUARD_RANDOM } from '../../libs/cache-guard/src/nest/module-options.js';
import { gate, start } from './harness.js';

const counter = () => {
  let loads = 0;
  return () => ++loads;
};

describe('options from the environment', () => {
  it.each([
    ['false', 2],
    ['0', 2],
    ['true', 1],
    ['', 1],
    [undefined, 1],
  ])('with enabled: %j, two reads make %i loads', async (enabled, loads) => {
    const { cache } = await start({ options: { enabled } });
    const load = counter();
    await cache.getOrLoad('k', load);
    expect(await cache.getOrLoad('k', load)).toBe(loads);
  });

  it('bound the memory', async () => {
    const { cache } = await start({ options: { memory: { maxEntries: '2', maxBytes: '', ttl: '' } } });
    for (const key of 'abcde') await cache.set(key, 1);
    expect(cache.stats().memory.entries).toBe(2);
  });

  it('stop start-up where they mean nothing', async () => {
    await expect(start({ options: { memory: { maxEntries: '1e3' } } })).rejects.toThrow(/"memory.maxEntries".*'1e3'/);
    await expect(start({ options: { defaults: { frozen: 'no' } } })).rejects.toThrow(
      /"defaults.frozen".*true or false/,
    );
  });

  it('are read in the defaults, and in each call of the service', async () => {
    const { cache } = await start({ options: { defaults: { frozen: 'false', concurrency: '1', queue: '0' } } });
    expect(Object.isFrozen(await cache.getOrLoad('a:1', () => ({})))).toBe(false);
    for (const id of [2, 3]) {
      expect(Object.isFrozen(await cache.getOrLoad(`a:${id}`, () => ({}), { frozen: 'true' }))).toBe(true);
    }
    const held = gate();
    const first = cache.getOrLoad('a:4', () => held.opened);
    await expect(cache.getOrLoad('a:5', () => 1)).rejects.toMatchObject({ code: 'QUEUE_FULL' });
    held.open();
    await first;
  });

  it("keep a breaker off with 'false', and set its thresholds", async () => {
    const { cache } = await start({});
    const fail = () => Promise.reject(new Error('down'));
    for (const [name, breaker, count] of [
      ['off', 'false', 30],
      ['eager', { volumeThreshold: '3' }, 4],
    ] as const) {
      for (let id = 0; id < count; id++) await cache.getOrLoad(`${name}:${id}`, fail, { breaker }).catch(() => {});
    }
    const { off, eager } = cache.stats().names;
    expect([off!.breaker, eager!.breaker]).toEqual(['closed', 'open']);
  });

  it('are read in each decorator', async () => {
    @Injectable()
    class Shop {
      @Cacheable({ key: 'read', frozen: 'false', ttl: '' })
      async read() {
        return {};
      }
      @CachePut({ key: 'put', frozen: 'false' })
      async put() {
        return {};
      }
      @CacheEvict({ key: 'other', all: 'false' as never })
      async evict() {}
      @BloomSource('ids', { capacity: '100', errorRate: '0.0001', rebuildEvery: '' })
      ids() {
        return [1];
      }
    }
    const { get, cache } = await start({ providers: [Shop] });
    const values = [await get(Shop).read(), await get(Shop).put()];
    await get(Shop).evict();
    expect([...values, await cache.get('read'), await cache.get('put')].map(Object.isFrozen)).toEqual(
      Array(4).fill(false),
    );
    expect(await Promise.all([1, 2].map((id) => cache.bloomFilter('ids').mightContain(id)))).toEqual([true, false]);
  });

  it("never skip a guard on 'false'", async () => {
    const boot = (edge: string | { skipGuards: string }) => {
      @Controller()
      class Guarded {
        @Get()
        @UseGuards({ canActivate: () => false })
        @Cacheable({ scope: 'public', edge })
        read() {}
      }
      return start({ controllers: [Guarded] });
    };
    await boot('false');
    await expect(boot({ skipGuards: 'false' })).rejects.toThrow('"edge" would skip');
  });

  it.each([
    ['0.5', 7500],
    ['1', 5000],
    ['0', 10_000],
    ['2000', 11_000],
    ['2s', 11_000],
  ])('make jitter: %j end a ttl of 10 s after %i ms, at half its range', async (jitter, lifeMs) => {
    const clock = new ManualClock();
    const app = await Test.createTestingModule({
      imports: [CacheGuardModule.forRoot({ defaults: { ttl: '10000', jitter } })],
    })
      .overrideProvider(CACHE_GUARD_CLOCK)
      .useValue(clock)
      .overrideProvider(CACHE_GUARD_RANDOM)
      .useValue(() => 0.5)
      .compile();
    const cache = app.get(CacheGuardService);
    await cache.set('k', 1);
    await clock.advance(lifeMs - 1);
    expect(await cache.get('k')).toBe(1);
    await clock.advance(2);
    expect(await cache.get('k')).toBeUndefined();
    await app.close();
  });
});

describe('extraProviders', () => {
  @Injectable()
  class Settings {
    constructor(@Inject('ENABLED') private readonly enabled: string) {}
    createCacheGuardOptions() {
      return { enabled: this.enabled };
    }
  }
  const flag = { provide: 'ENABLED', useValue: 'false' };

  it.each([
    ['useFactory', { useFactory: (enabled: string) => ({ enabled }), inject: ['ENABLED'], extraProviders: [flag] }],
    ['useClass', { useClass: Settings, extraProviders: [flag] }],
    ['useExisting', { useExisting: Settings, extraProviders: [Settings, flag] }],
  ])('are given to %s', async (_, options) => {
    const app = await Test.createTestingModule({ imports: [CacheGuardModule.forRootAsync(options)] }).compile();
    const load = counter();
    await app.get(CacheGuardService).getOrLoad('k', load);
    expect(await app.get(CacheGuardService).getOrLoad('k', load)).toBe(2);
    await app.close();
  });
});
