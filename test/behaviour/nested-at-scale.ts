import { expect } from '@jest/globals';
import type { Scenario } from '../support/fleet.js';
import { heardBy, untilStored, type Instance } from '../support/instance.js';
import { Page } from '../support/page.js';
import { Row, times } from '../support/row.js';

// Keys that agree up to a closing brace share a Cluster slot, so that many of them take few commands.
const keyOf = (id: number) => `many:}${id}`;

function pageOfMany(count: number): Page {
  const load = (ids: number[]) => new Map(ids.map((id) => [id, id]));
  const read = async ({ cache }: Instance) =>
    (await cache.getOrLoadMany(times(count, Number), load, { key: keyOf })).length;
  return new Page({ read });
}

/** Dependencies stay exact however many other keys change, and get coarse, never wrong, past 10,000. */
export function nestedAtScale(scenario: Scenario): void {
  const options = { memory: { maxEntries: 20_000 } };

  scenario('is not reloaded, nor is a tagged entry, after 300,000 other keys were deleted', async (fleet) => {
    const [a, b, c] = await fleet.trio();
    const [price, other] = [new Row({ tags: ['rows'] }), new Row({ tags: ['others'] }, 'row:2')];
    const page = new Page(price);
    for (const entry of [page, other]) await entry.read(a);
    await untilStored(a);
    for (let from = 0; from < 300_000; from += 5000) await b.cache.delete(times(5000, (id) => keyOf(from + id)));
    await heardBy([a, b, c], () => b.cache.invalidateTags('the last'));
    for (const entry of [page, price, other]) await entry.readOn(c, a, b);
    expect([page.loads, price.loads, other.loads]).toEqual([1, 1, 1]);

    price.value = 'v2';
    await heardBy([a, b, c], () => b.cache.delete(price.key));
    expect(await page.readOn(c, a, b)).toEqual(times(3, () => 'page of v2'));
  });

  scenario('is shared with 10,000 dependencies, and goes only with one of them', async (fleet) => {
    const [a, b] = await fleet.pair(options);
    const page = pageOfMany(10_000);
    await page.read(a);
    await untilStored(a);
    await heardBy([a, b], () => b.cache.delete('unrelated'));
    expect([await page.readOn(b, a), page.loads]).toEqual([['page of 10000', 'page of 10000'], 1]);
    await heardBy([a, b], () => b.cache.delete(keyOf(9999)));
    await page.read(a);
    expect(page.loads).toBe(2);
  });

  scenario('is kept in L1 only with 10,001, where any invalidation drops it', async (fleet) => {
    const [a, b] = await fleet.pair(options);
    const page = pageOfMany(10_001);
    expect([await page.readOn(a, a), page.loads]).toEqual([['page of 10001', 'page of 10001'], 1]);
    await untilStored(a);
    if (a !== b) expect(await b.cache.get(page.key)).toBeUndefined();
    for (const method of ['delete', 'expire', 'invalidateTags'] as const) {
      const before = page.loads;
      await heardBy([a], () => b.cache[method]('unrelated'));
      await page.readOn(a, a);
      expect([method, page.loads - before]).toEqual([method, 1]);
    }
  });
}
