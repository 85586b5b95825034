import { expect } from '@jest/globals';
import { Cache } from '../../libs/cache-guard/src/core/cache.js';
import { runPut } from '../../libs/cache-guard/src/core/write/put.js';
import { ManualClock } from '../../libs/cache-guard/src/integrations/testing/manual-clock.js';
import type { Scenario } from '../support/fleet.js';
import { heardBy, untilStored, type Instance } from '../support/instance.js';

const tagged = { tags: ['rows'] };
const INVALIDATE: Record<string, (instance: Instance, key: string) => Promise<unknown>> = {
  delete: ({ cache }, key) => cache.delete(key),
  expire: ({ cache }, key) => cache.expire(key),
  invalidateTags: ({ cache }) => cache.invalidateTags('rows'),
  clear: ({ cache }) => cache.clear(),
};

/** The app loads for itself: `get` misses, it reads the row, and it calls `set`. */
export function getThenSet(scenario: Scenario): void {
  for (const [name, invalidate] of Object.entries(INVALIDATE)) {
    for (const place of ['here', 'elsewhere']) {
      scenario(`${name} ${place} keeps the old row out, and the next miss stores the new one`, async (fleet) => {
        const [a, b] = await fleet.pair();
        expect(await a.cache.get('row')).toBeUndefined();
        await invalidate(place === 'here' ? a : b, 'row');
        await a.cache.set('row', 'old', tagged);
        expect(await a.cache.get('row')).toBeUndefined();
        await a.cache.set('row', 'new', tagged);
        expect([await a.cache.get('row'), await b.cache.get('row')]).toEqual(['new', 'new']);
      });
    }
  }

  scenario('a slow caller stays out, though a later one has come and gone', async (fleet) => {
    const { cache } = await fleet.start();
    await cache.get('row');
    await cache.delete('row');
    await cache.get('row');
    await cache.set('row', 'new');
    await cache.set('row', 'old');
    expect(await cache.get('row')).not.toBe('old');
  });

  scenario('setMany leaves out only the rows that were invalidated', async (fleet) => {
    const [a, b] = await fleet.pair();
    await a.cache.getMany(['one', 'two']);
    await b.cache.delete('one');
    await a.cache.setMany(new Map(Object.entries({ one: 1, two: 2 })));
    expect(await a.cache.getMany(['one', 'two'])).toEqual([undefined, 2]);
    expect(a.cache.stats().unstorable.invalidated).toBe(1);
  });

  scenario('a late set does not leave a newer row behind a different one', async (fleet) => {
    const { cache } = await fleet.start();
    await cache.get('row');
    await cache.delete('row');
    await cache.getOrLoad('row', () => 'loaded');
    await cache.set('row', 'written');
    expect(await cache.get('row')).toBeUndefined();
  });

  scenario('callers who all miss a hot key leave it cached', async (fleet) => {
    const [a, b] = await fleet.pair();
    for (const { cache } of [a, a, a, b, b]) await cache.get('row');
    await heardBy([a, b], () => a.cache.set('row', { price: 1 }));
    for (const { cache } of [b, a, b, a]) await cache.set('row', { price: 1 });
    expect([await a.cache.get('row'), await b.cache.get('row')]).toEqual([{ price: 1 }, { price: 1 }]);
  });

  scenario('they do so too if each brings another value', async (fleet) => {
    const [a, b] = await fleet.pair();
    for (const { cache } of [a, b]) await cache.get('row');
    await heardBy([a, b], () => a.cache.set('row', { readAt: 1 }));
    await heardBy([a, b], () => b.cache.set('row', { readAt: 2 }));
    expect([await a.cache.get('row'), await b.cache.get('row')]).toEqual([{ readAt: 2 }, { readAt: 2 }]);
  });

  scenario('a late set makes no set on another instance late', async (fleet) => {
    if (!fleet.hasRedis) return;
    const [a, b] = await fleet.pair();
    await a.cache.get('row');
    await heardBy([a, b], () => a.cache.delete('row'));
    await b.cache.get('row');
    await heardBy([a, b], () => a.cache.set('row', 'old'));
    await b.cache.set('row', 'new');
    expect(await b.cache.get('row')).toBe('new');
  });

  scenario('a set that follows no miss keeps an older row out', async (fleet) => {
    if (!fleet.hasRedis) return;
    const [a, b] = await fleet.pair();
    await a.cache.get('row');
    await b.cache.set('row', 'new');
    await a.cache.set('row', 'old');
    expect(await a.cache.get('row')).toBeUndefined();
  });

  scenario('misses that no set followed hold nothing back for long', async (fleet) => {
    const clock = new ManualClock();
    const { cache } = await fleet.start({ clock, redis: undefined });
    const isStoredAfter = async (wait: '2s' | '31s') => {
      await clock.advance(wait);
      await cache.get('row');
      await cache.set('row', 'new', { ttl: '1s' });
      return (await cache.get('row')) === 'new';
    };
    for (let poll = 0; poll < 100; poll++) await cache.get('row');
    await cache.delete('row');
    expect([await isStoredAfter('31s'), await isStoredAfter('31s')]).toEqual([false, true]);

    for (let turn = 0; turn < 4; turn++) await isStoredAfter('31s');
    await cache.delete('row');
    const stored = [];
    for (let turn = 0; turn < 20; turn++) stored.push(await isStoredAfter('2s'));
    expect(stored).toContain(true);
  });
}

/** A `@CachePut` method reads a cached price. */
export function putsBuiltFromEntries(scenario: Scenario): void {
  const put = ({ app }: Instance, work: () => Promise<unknown>) => {
    const cache = app.get(Cache);
    return runPut(cache, 'offer', cache.policy({}, 'a test'), [], work);
  };
  const price = ({ cache }: Instance) => cache.getOrLoad('price', () => 10, tagged);

  for (const [name, invalidate] of Object.entries(INVALIDATE)) {
    scenario(`${name} of the price takes the put entry with it`, async (fleet) => {
      const [a, b] = await fleet.pair();
      await price(a);
      await untilStored(a);
      await put(a, () => price(a));
      expect([await a.cache.get('offer'), await b.cache.get('offer')]).toEqual([10, 10]);
      await heardBy([a, b], () => invalidate(b, 'price'));
      for (const { cache } of [a, b, await fleet.start()]) expect(await cache.get('offer')).toBeUndefined();
    });
  }

  for (const inTransaction of [false, true]) {
    scenario(`a price that goes during the method is not stored, in a transaction: ${inTransaction}`, async (fleet) => {
      const a = await fleet.start();
      const work = () => put(a, async () => [await price(a), await a.cache.delete('price')][0]);
      expect(await (inTransaction ? a.cache.transaction(work) : work())).toBe(10);
      expect(await a.cache.get('offer')).toBeUndefined();
    });
  }

  scenario('a method that reads the entry which it replaces is stored', async (fleet) => {
    const [a, b] = await fleet.pair();
    await put(a, async () => (await a.cache.getOrLoad('offer', () => 1)) + 1);
    await put(a, async () => (await a.cache.getOrLoad('offer', () => 1)) + 1);
    expect([await a.cache.get('offer'), await b.cache.get('offer')]).toEqual([3, 3]);
  });
}
