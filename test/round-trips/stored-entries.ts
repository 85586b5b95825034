import { expect } from '@jest/globals';
import { ManualClock } from '../../libs/cache-guard/src/integrations/testing/manual-clock.js';
import type { Scenario } from '../support/fleet.js';
import { heardBy, untilStored } from '../support/instance.js';
import { ROW_INVALIDATIONS } from '../support/page.js';
import { countRoundTrips } from '../support/round-trips.js';
import { Row, times } from '../support/row.js';
import { until } from '../support/until.js';

/** Reading, replacing and writing an entry that Redis holds. */
export function storedEntries(scenario: Scenario, tripsOfSet: number): void {
  for (const started of ['before', 'after']) {
    scenario(`is a tagged hit in one amid other tags' invalidations, if started ${started} it`, async (fleet) => {
      const writer = await fleet.start();
      const early = started === 'before' ? await fleet.startProxied() : undefined;
      const rows = times(3, (id) => new Row({ tags: ['rows', `tag:${id}`] }, `row:${id}`));
      for (const row of rows) await row.read(writer);
      await untilStored(writer);
      let others = 0;
      const invalidateOthers = () => writer.cache.invalidateTags(times(10, () => `other:${others++}`));
      await invalidateOthers();

      const reader = early ?? (await fleet.startProxied());
      const trips = [];
      for (const row of rows) trips.push(await countRoundTrips(reader.proxy, () => row.read(reader), invalidateOthers));
      expect(trips).toEqual([1, 1, 1]);
      expect(reader.cache.stats()).toMatchObject({ redisHits: 3, loads: 0 });
    });
  }

  scenario('is reloaded in one when L1 knows that it has expired', async (fleet) => {
    const clock = new ManualClock();
    const a = await fleet.startProxied({ clock });
    // `staleIfError` keeps the expired entry in Redis.
    const row = new Row({ ttl: 50, jitter: 0, staleIfError: '1m' });
    await row.read(a);
    await untilStored(a);
    const b = await fleet.start({ memory: { ttl: 1 } });
    await until(async () => (await b.cache.get(row.key)) === undefined);
    await clock.advance(50);
    expect([await countRoundTrips(a.proxy, () => row.read(a)), row.loads]).toEqual([1, 2]);
  });

  for (const name of ['delete', 'expire', 'invalidateTags'] as const) {
    for (const place of ['here', 'elsewhere']) {
      scenario(`is reloaded in one after ${name} ${place}`, async (fleet) => {
        const [a, b] = [await fleet.startProxied(), await fleet.start()];
        const row = new Row({ tags: ['rows'], staleIfError: '1m' });
        await row.read(a);
        await untilStored(a);
        await heardBy([a], () => ROW_INVALIDATIONS[name](place === 'here' ? a : b, row));
        expect([await countRoundTrips(a.proxy, () => row.read(a)), row.loads]).toEqual([1, 2]);
      });
    }
  }

  const policies = { plain: { partition: false }, tagged: { partition: false, tags: ['rows'] }, partitioned: {} };
  for (const [kind, policy] of Object.entries(policies)) {
    scenario(`is set in ${tripsOfSet} when it is ${kind}, and another instance then gets it`, async (fleet) => {
      const options = kind === 'partitioned' ? { partition: () => 'ann' } : {};
      const a = await fleet.startProxied(options);
      for (const value of ['new', 'replaced']) {
        const b = await fleet.start(options);
        let seen: Promise<unknown> | undefined;
        const set = () => a.cache.set('key', value, policy).then(() => void (seen = b.cache.get('key')));
        expect([await countRoundTrips(a.proxy, set), await seen]).toEqual([tripsOfSet, value]);
      }
    });
  }
}
