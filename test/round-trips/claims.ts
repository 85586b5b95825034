import { expect } from '@jest/globals';
import type { Scenario } from '../support/fleet.js';
import { countRoundTrips, untilQuiet } from '../support/round-trips.js';
import { Row, times } from '../support/row.js';

/** A lookup claims the lease in the same round trip, unless the name's last `hitStreak` lookups all hit. */
export function claims(scenario: Scenario, hitStreak: number): void {
  for (const [hits, expected] of [
    [hitStreak - 1, [1, 1, 1]],
    [hitStreak, [1, 2, 1]],
  ] as const) {
    scenario(`makes a miss take ${expected[1]} after ${hits} hits, and any other miss one`, async (fleet) => {
      const a = await fleet.startProxied();
      const hot = new Row({ memory: false }, 'row:hot');
      await a.cache.set(hot.key, 'v1', hot.policy);
      for (let hit = 0; hit < hits; hit++) await hot.read(a);
      expect(a.cache.stats()).toMatchObject({ redisHits: hits, misses: 0 });
      const trips = [];
      for (const key of ['other:1', 'row:1', 'row:2']) {
        trips.push(await countRoundTrips(a.proxy, () => new Row({}, key).read(a)));
      }
      expect(trips).toEqual(expected);
    });
  }

  for (const [place, options] of Object.entries({ 'no partition': {}, 'a partition': { partition: () => 'ann' } })) {
    scenario(`leaves no key after a scan of ids that the filter refuses, under ${place}`, async (fleet) => {
      const a = await fleet.startProxied(options);
      await a.cache.createBloomFilter('rows', { capacity: 10_000, probeRate: 0, source: () => ['known'] });
      const before = await fleet.keys();
      const ids = times(100, Number);
      const read = (id: number) => new Row({ tags: ['rows'], bloom: { name: 'rows', id } }, `row:${id}`).read(a);
      for (const id of ids) await read(id);
      await Promise.all([...ids, ...ids].map(read));
      await a.cache.getOrLoadMany(ids, () => new Map(), { key: (id) => `row:${id}`, bloom: { name: 'rows' } });
      // Not `until`: a lease that was left would lapse while it waited.
      await untilQuiet(a.proxy);
      expect(await fleet.keys()).toEqual(before);
      expect(a.cache.stats()).toMatchObject({ bloomRejections: 400, loads: 0 });
    });
  }
}
