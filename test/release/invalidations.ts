import { expect } from '@jest/globals';
import type { Scenario } from '../support/fleet.js';
import { untilInvalidated, type Instance } from '../support/instance.js';
import { INVALIDATIONS, Row } from '../support/row.js';
import { until } from '../support/until.js';
import { untilStored } from './redis-state.js';
import type { Side, SideOptions } from './side.js';

const CHANGES = { ...INVALIDATIONS, expire: ({ cache }: Instance, row: Row) => cache.expire(row.key) };

// The invalidator has no partition, so it reaches a partitioned entry only through the key's generation.
const VARIANTS: Record<string, SideOptions> = { plain: {}, partitioned: { partition: () => 'ann' } };

/** The reader obeys the invalidator's changes. */
export function invalidations(scenario: Scenario, invalidator: Side, reader: Side): void {
  for (const [name, invalidate] of Object.entries(CHANGES)) {
    for (const [variant, options] of Object.entries(VARIANTS)) {
      scenario(`${name} reaches a ${variant} entry in L1`, async (fleet) => {
        const [a, b] = [await invalidator.start(fleet), await reader.start(fleet, options)];
        const row = new Row({ tags: ['rows'] });
        await row.read(b);
        await untilStored(fleet);
        row.value = 'v2';
        expect(await row.read(b)).toBe('v1');
        await invalidate(a, row);
        await untilInvalidated(b);
        expect(await row.read(b)).toBe('v2');
      });

      scenario(`${name} reaches a ${variant} entry in Redis`, async (fleet) => {
        const [a, b] = [await invalidator.start(fleet), await reader.start(fleet, options)];
        const row = new Row({ tags: ['rows'] });
        await row.read(b);
        await untilStored(fleet);
        await b.close();
        row.value = 'v2';
        await invalidate(a, row);
        expect(await row.read(await reader.start(fleet, options))).toBe('v2');
      });

      scenario(`${name} keeps a racing load of a ${variant} entry out of L1`, async (fleet) => {
        const [a, b] = [await invalidator.start(fleet), await reader.start(fleet, options)];
        const row = new Row({ tags: ['rows'] });
        const slow = await row.beginSlowRead(b);
        row.value = 'v2';
        await invalidate(a, row);
        await untilInvalidated(b);
        await slow.finish();
        expect(await row.read(b)).toBe('v2');
      });

      scenario(`${name} keeps a racing load of a ${variant} entry out of Redis`, async (fleet) => {
        const proxy = await fleet.proxy();
        const a = await invalidator.start(fleet);
        const b = await reader.start(fleet, { ...options, address: proxy.address });
        const row = new Row({ tags: ['rows'] });
        const slow = await row.beginSlowRead(b);
        // The message comes late, so only the fence in Redis can stop the store.
        proxy.delay(500, 'subscribers');
        row.value = 'v2';
        await invalidate(a, row);
        await slow.finish();
        await b.close(); // It waits for a store that is under way.
        const newcomers = [await reader.start(fleet, options), await invalidator.start(fleet, options)];
        expect(await row.readOn(...newcomers)).toEqual(['v2', 'v2']);
      });
    }
  }

  scenario('expire leaves a stale value to serve while it is revalidated', async (fleet) => {
    const [a, b] = [await invalidator.start(fleet), await reader.start(fleet)];
    const row = new Row({ logicalTtl: '1m' });
    await row.read(b);
    await untilStored(fleet);
    row.value = 'v2';
    await a.cache.expire(row.key);
    await untilInvalidated(b);
    expect(await row.read(b)).toBe('v1');
    await row.untilCurrentOn(b, a);
  });

  scenario('an invalidation of other keys and tags leaves an entry in L1 and in Redis', async (fleet) => {
    const [a, b] = [await invalidator.start(fleet), await reader.start(fleet)];
    const row = new Row({ tags: ['rows'] });
    await row.read(b);
    await untilStored(fleet);
    await a.cache.delete('row:2');
    await a.cache.invalidateTags('others');
    await until(() => b.events.some((event) => event.type === 'invalidation' && event.tags.includes('others')));
    await row.readOn(b, a);
    expect([row.loads, b.cache.stats().memoryHits]).toEqual([1, 1]);
  });
}
