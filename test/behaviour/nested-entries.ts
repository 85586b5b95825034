import { AsyncLocalStorage } from 'node:async_hooks';
import { expect } from '@jest/globals';
import type { Scenario } from '../support/fleet.js';
import { heardBy, untilStored, type Instance } from '../support/instance.js';
import { Page, ROW_INVALIDATIONS } from '../support/page.js';
import { Row, times } from '../support/row.js';
import { until } from '../support/until.js';
import { outlive } from './lifetimes.js';

const tenant = new AsyncLocalStorage<string>();
const tagged = { tags: ['rows'] };
const NEW_PAGES = times(3, () => 'page of v2');

/** A page is invalidated with the price that its loader read. `c` reads it from Redis, `a` and `b` from L1. */
export function nestedEntries(scenario: Scenario): void {
  for (const [name, invalidate] of Object.entries(ROW_INVALIDATIONS)) {
    for (const place of ['here', 'elsewhere']) {
      scenario(`goes with ${name} ${place}, whichever tier gave the price`, async (fleet) => {
        const [a, b, c] = await fleet.trio();
        const price = new Row(tagged);
        // The first page loads the price, the second finds it in L1, and the third in Redis.
        const pages = times(3, (id) => new Page(price, {}, `page:${id}`));
        for (const [index, builder] of [a, a, b].entries()) {
          await pages[index]!.read(builder);
          await untilStored(builder);
          expect(await pages[index]!.readOn(a, b)).toEqual(['page of v1', 'page of v1']);
        }
        price.value = 'v2';
        await heardBy([a, b, c], () => invalidate(place === 'here' ? a : b, price));
        for (const page of pages) expect([await page.readOn(c, a, b), page.loads]).toEqual([NEW_PAGES, 2]);
      });

      scenario(`is kept out of every tier by ${name} ${place} in the middle of its load`, async (fleet) => {
        const [a, b, c] = await fleet.trio();
        const price = new Row(tagged);
        const rest = new Row({}, 'rest:1');
        const page = new Page({ read: async (instance) => [await price.read(instance), await rest.load()][0] });
        const release = rest.holdNextLoad();
        const slow = page.read(a);
        await until(() => rest.loads > 0);
        price.value = 'v2';
        await heardBy([a, b, c], () => invalidate(place === 'here' ? a : b, price));
        const late = page.read(a);
        release();
        expect([await slow, await late]).toEqual(['page of v1', 'page of v2']);
        expect(await page.readOn(c, a, b)).toEqual(NEW_PAGES);
      });
    }

    scenario(`goes with ${name} at depth 3, where the middle entry was a hit`, async (fleet) => {
      const [a, b, c] = await fleet.trio();
      const price = new Row(tagged);
      const section = new Page(price, {}, 'section:1');
      const pages = times(3, (id) => new Page(section, {}, `page:${id}`));
      for (const [index, builder] of [a, a, b].entries()) await pages[index]!.readOn(builder, a, b);
      await untilStored(a, b);
      price.value = 'v2';
      await heardBy([a, b, c], () => invalidate(b, price));
      const expected = times(3, () => 'page of page of v2');
      for (const page of pages) expect([await page.readOn(c, a, b), page.loads]).toEqual([expected, 2]);
      expect(section.loads).toBe(2);
    });

    for (const [kind, partition] of Object.entries({ 'their own price': true, 'a common price': false })) {
      scenario(`goes with ${name} for all tenants, with ${kind}`, async (fleet) => {
        const [a, b, c] = await fleet.trio({ partition: () => tenant.getStore() });
        const price = new Row({ ...tagged, partition });
        const page = new Page({ read: async (instance) => `${tenant.getStore()} ${await price.read(instance)}` });
        const readAs = (user: string, ...instances: Instance[]) => tenant.run(user, () => page.readOn(...instances));
        for (const user of ['ann', 'bob']) await readAs(user, a, b);
        await untilStored(a, b);
        price.value = 'v2';
        await heardBy([a, b, c], () => tenant.run('ann', () => invalidate(b, price)));
        for (const user of ['ann', 'bob']) {
          expect(await readAs(user, c, a, b)).toEqual(times(3, () => `page of ${user} v2`));
        }
        expect(page.loads).toBe(4);
      });
    }

    scenario(`outlives a price that expires, and still goes with ${name}`, async (fleet) => {
      const [a, b, c] = await fleet.trio();
      const price = new Row({ ...tagged, ttl: 50, jitter: 0 });
      const page = new Page(price, { ttl: '10m' });
      await page.read(a);
      await untilStored(a);
      await outlive(50);
      price.value = 'v2';
      expect([await price.read(a), await page.readOn(a, b)]).toEqual(['v2', ['page of v1', 'page of v1']]);
      await heardBy([a, b, c], () => invalidate(b, price));
      expect(await page.readOn(c, a, b)).toEqual(NEW_PAGES);
    });
  }

  scenario('leaves the price alone when the page is invalidated', async (fleet) => {
    const [a, b] = await fleet.pair();
    const price = new Row(tagged);
    const page = new Page(price, { tags: ['pages'] });
    await page.read(a);
    await untilStored(a);
    await heardBy([a, b], () => a.cache.invalidateTags('pages'));
    await page.readOn(b, a);
    expect([page.loads, price.loads]).toEqual([2, 1]);
  });
}
