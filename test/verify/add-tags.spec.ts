import { afterAll, beforeAll, describe, expect, it } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { CacheGuardService, CachePut } from 'nestjs-cache-guard';
import { RedisProcess } from '../../tools/redis/redis-process.js';
import { gate, start } from '../nest/harness.js';
import { until } from '../support/until.js';

describe('addTags', () => {
  let redis: RedisProcess;
  beforeAll(async () => void (redis = await RedisProcess.start()));
  afterAll(() => redis.stop());

  it('tags the entry, and those built from it, on every instance and in any case', async () => {
    const options = { redis: redis.url };
    const [{ cache }, { cache: other }] = [await start({ options }), await start({ options })];
    const offer = () => cache.getOrLoad('offer', async () => (cache.addTags('Seller:1'), 1), { tags: ['own'] });
    await cache.getOrLoad('page', offer);
    await until(async () => (await other.getMany(['offer', 'page'])).every(Boolean));
    expect((await other.inspect('offer'))[0]!.tags).toEqual(['own', 'Seller:1']);
    await other.invalidateTags('SELLER:1');
    expect(await other.getMany(['offer', 'page'])).toEqual([undefined, undefined]);
    await until(async () => (await cache.get('offer')) === undefined);
  });

  it('keeps a load from being stored if its tag was invalidated meanwhile', async () => {
    const { cache } = await start({});
    const [begun, held] = [gate(), gate()];
    const loading = cache.getOrLoad('offer', async () => {
      begun.open();
      await held.opened;
      cache.addTags(['seller:1']);
      return 'old';
    });
    await begun.opened;
    await cache.invalidateTags('seller:1');
    held.open();
    expect([await loading, await cache.get('offer')]).toEqual(['old', undefined]);
  });

  it('passes the tags of a load that failed to the loader that caught its error', async () => {
    const { cache } = await start({});
    const offer = () => cache.getOrLoad('offer', () => (cache.addTags('seller:1'), Promise.reject(new Error('none'))));
    await cache.getOrLoad('page', () => offer().catch(() => 'empty'));
    expect(await cache.get('page')).toBe('empty');
    await cache.invalidateTags('seller:1');
    expect(await cache.get('page')).toBeUndefined();
  });

  it('tags each entry of a batch, and the result of @CachePut', async () => {
    @Injectable()
    class Offers {
      constructor(private readonly cache: CacheGuardService) {}

      @CachePut({ key: 'offer:3' })
      async save() {
        this.cache.addTags('seller:1');
        return 3;
      }
    }
    const { cache, get } = await start({ providers: [Offers], options: { redis: redis.url, namespace: 'batch' } });
    const load = (ids: number[]) => (cache.addTags('seller:1'), new Map(ids.map((id) => [id, id])));
    await cache.getOrLoadMany([1, 2], load, { key: (id) => `offer:${id}` });
    await get(Offers).save();
    const all = () => cache.getMany(['offer:1', 'offer:2', 'offer:3']);
    expect(await all()).toEqual([1, 2, 3]);
    await cache.invalidateTags('seller:1');
    expect(await all()).toEqual([undefined, undefined, undefined]);
  });

  it('does nothing outside a loader, and refuses what is no tag', async () => {
    const { cache } = await start({});
    cache.addTags('seller:1');
    await cache.getOrLoad('offer', () => 1);
    expect((await cache.inspect('offer'))[0]!.tags).toEqual([]);
    expect(() => cache.addTags([7 as never])).toThrow(/addTags/);
  });
});
