import { expect } from '@jest/globals';
import type { Scenario } from '../support/fleet.js';
import { untilInvalidated } from '../support/instance.js';
import { INVALIDATIONS, Row } from '../support/row.js';
import { until } from '../support/until.js';
import { outlive } from './lifetimes.js';

// The tag is known only from the result, so it cannot have been noted when the load began.
const tags = (value: unknown) => (value ? ['rows'] : []);

/** A load reads v1, the row becomes v2 and is invalidated, and only then the load ends. */
export function races(scenario: Scenario): void {
  for (const [name, invalidate] of Object.entries(INVALIDATIONS)) {
    for (const place of ['here', 'elsewhere']) {
      scenario(`${name} ${place} keeps the load's result out of every tier`, async (fleet) => {
        const [a, b] = await fleet.pair();
        const row = new Row({ tags });
        const slow = await row.beginSlowRead(a);
        row.value = 'v2';
        await invalidate(place === 'here' ? a : b, row);
        await slow.finish();
        await untilInvalidated(a);
        expect(await row.readOn(b, a, await fleet.start())).toEqual(['v2', 'v2', 'v2']);
      });

      scenario(`a read made after ${name} ${place} does not get the load's result`, async (fleet) => {
        const [a, b] = await fleet.pair();
        const invalidator = place === 'here' ? a : b;
        const row = new Row({ tags });
        const slow = await row.beginSlowRead(a);
        row.value = 'v2';
        await invalidate(invalidator, row);
        const late = row.read(invalidator);
        await invalidator.cache.get('a round trip');
        await slow.finish();
        expect(await late).toBe('v2');
      });
    }

    scenario(`${name} leaves nothing behind from reads that ran while it was on its way`, async (fleet) => {
      const [a, b] = await fleet.pair();
      const row = new Row({ tags });
      await row.read(b);
      row.value = 'v2';
      await Promise.all([row.read(a), invalidate(a, row), row.read(a)]);
      expect(await row.read(a)).toBe('v2');
    });

    scenario(`${name} during a load that then fails leaves later callers no old value`, async (fleet) => {
      const [a, b] = await fleet.pair();
      const row = new Row({ tags, ttl: 50, jitter: 0, staleIfError: '1m', softTimeout: 20 });
      await row.read(a);
      await outlive(50);
      row.value = new Error('database down');
      const failing = await row.beginSlowRead(a);
      row.value = 'v2';
      await invalidate(b, row);
      const late = [row.read(b), untilInvalidated(a).then(() => row.read(a))];
      const outcomes = Promise.all(late.map((read) => read.catch((error) => error)));
      await outlive(100);
      await failing.finish().catch(() => undefined);
      expect(await outcomes).not.toContain('v1');
    });

    scenario(`${name} keeps a background refresh's result out too`, async (fleet) => {
      const [a, b] = await fleet.pair();
      await new Row({ tags, logicalTtl: 50, ttl: '1m', jitter: 0 }).read(a);
      await outlive(50);
      const row = new Row({ tags, logicalTtl: '1m' });
      const refresh = await row.beginSlowRead(a);
      row.value = 'v2';
      await invalidate(b, row);
      await refresh.finish();
      await until(() => a.cache.stats().running === 0);
      await untilInvalidated(a);
      expect(await row.readOn(b, a)).toEqual(['v2', 'v2']);
    });
  }

  scenario('a load that ends after the next one does not replace its value', async (fleet) => {
    const [a, b] = await fleet.pair();
    const row = new Row();
    const slow = await row.beginSlowRead(a);
    row.value = 'v2';
    await a.cache.delete(row.key);
    expect(await row.readOn(a, b)).toEqual(['v2', 'v2']);
    await slow.finish();
    expect(await row.readOn(a, b, await fleet.start())).toEqual(['v2', 'v2', 'v2']);
  });

  scenario("expire keeps the load's result from counting as fresh", async (fleet) => {
    const [a, b] = await fleet.pair();
    const row = new Row();
    const slow = await row.beginSlowRead(a);
    row.value = 'v2';
    await b.cache.expire(row.key);
    await slow.finish();
    expect(await row.read(b)).toBe('v2');
  });

  scenario('an invalidation of something else does not cost the load its place', async (fleet) => {
    const [a, b] = await fleet.pair();
    const row = new Row({ tags });
    const slow = await row.beginSlowRead(a);
    await Promise.all([a, b].flatMap(({ cache }) => [cache.delete('row:2'), cache.invalidateTags('others')]));
    const late = row.read(a);
    await slow.finish();
    expect([await late, ...(await row.readOn(a, b))]).toEqual(['v1', 'v1', 'v1']);
    expect(row.loads).toBe(1);
  });
}
