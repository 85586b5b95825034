import { AsyncLocalStorage } from 'node:async_hooks';
import { expect } from '@jest/globals';
import { NotFoundException } from '@nestjs/common';
import { ManualClock } from '../../libs/cache-guard/src/integrations/testing/manual-clock.js';
import type { Fleet, Scenario } from '../support/fleet.js';
import { times } from '../support/row.js';
import { until } from '../support/until.js';

const ids = (count: number, from: number) => times(count, (index) => index + from);

/** An instance, on a clock that stands still, before a table whose filter is exactly full. */
async function startShop(fleet: Fleet, options = {}) {
  const clock = new ManualClock();
  const instance = await fleet.start({ clock });
  const { cache } = instance;
  const shop = {
    ...instance,
    clock,
    rows: new Set(ids(2000, 1)),
    builds: 0,
    loaded: [] as number[],
    onBuild: (): unknown => undefined,
    insert: (added: number[]) => added.forEach((id) => shop.rows.add(id)),
    query: (id: number): unknown => (shop.loaded.push(id), shop.rows.has(id) ? id : null),
    read: (id: number, absent = (): unknown => 'absent') =>
      cache.getOrLoad(`row:${id}`, () => shop.query(id), { bloom: { name: 'rows', id, absent } }),
    readMany: (wanted: number[]) =>
      cache.getOrLoadMany(wanted, (missing) => new Map(missing.map((id) => [id, shop.query(id)])), {
        key: (id) => `row:${id}`,
        bloom: { name: 'rows' },
      }),
  };
  const source = async () => (shop.builds++, await shop.onBuild(), [...shop.rows]);
  const filter = await cache.createBloomFilter('rows', { capacity: 2000, source, ...options });
  return Object.assign(shop, { filter });
}

export function bloomProbes(scenario: Scenario): void {
  scenario('finds a row that nobody added, once for all its callers, and rebuilds', async (fleet) => {
    const shop = await startShop(fleet);
    const tenant = new AsyncLocalStorage();
    const tenants: unknown[] = [];
    shop.onBuild = () => tenants.push(tenant.getStore());
    expect(await shop.read(5000)).toBe('absent');
    shop.insert([5000, 5001]);
    expect(await tenant.run('ann', () => Promise.all(times(20, () => shop.read(5000))))).toEqual(times(20, () => 5000));
    expect([await shop.read(5000), await shop.filter.mightContain(5000)]).toEqual([5000, true]);
    await until(() => shop.filter.mightContain(5001));
    expect([shop.loaded, tenants]).toEqual([[5000, 5000], [undefined]]);
  });

  scenario('refuses none of many such rows, and pauses between rebuilds', async (fleet) => {
    const shop = await startShop(fleet);
    const reads = {
      5000: (wanted: number[]) => Promise.all(wanted.map((id) => shop.read(id))),
      6000: shop.readMany,
      7000: async (wanted: number[]) => {
        const values = [];
        for (const id of wanted) values.push(await shop.read(id));
        return values;
      },
    };
    for (const [from, read] of Object.entries(reads)) {
      const added = ids(200, Number(from));
      shop.insert(added);
      expect(await read(added)).toEqual(added);
    }
    shop.insert([9000]);
    expect([shop.builds, await shop.filter.mightContain(9000)]).toEqual([2, false]);
    await until(async () => (await shop.clock.advance(1000), shop.filter.mightContain(9000)));
    expect(shop.builds).toBe(3);
  });

  scenario('takes a read of the same id inside a probe as part of it', async (fleet) => {
    const shop = await startShop(fleet);
    const page = (id: number) =>
      shop.cache.getOrLoad(`page:${id}`, () => shop.read(id), { bloom: { name: 'rows', id } });
    shop.insert(ids(8, 5000));
    expect(await Promise.all(ids(8, 5000).map(page))).toEqual(ids(8, 5000));
  });

  scenario('refuses none while the rebuild takes long', async (fleet) => {
    const shop = await startShop(fleet);
    shop.onBuild = () => new Promise(() => undefined);
    shop.insert(ids(100, 5000));
    expect(await shop.readMany(ids(100, 5000))).toEqual(ids(100, 5000));
  });

  scenario('lets at most 0.2% of a long scan through, and probes again soon after', async (fleet) => {
    const shop = await startShop(fleet);
    for (let step = 0; step < 20; step++) {
      await shop.readMany(ids(500, 1e6 + step * 500));
      await shop.clock.advance(500);
    }
    expect(shop.loaded.length).toBeLessThanOrEqual(20);
    await shop.clock.advance(200);
    shop.insert([5000]);
    expect(await shop.read(5000)).toBe(5000);
  });

  scenario('leaves probes for other ids while one missing id is asked for all the time', async (fleet) => {
    const shop = await startShop(fleet);
    for (let step = 0; step < 3; step++) {
      await shop.clock.advance(300);
      for (let read = 0; read < 70; read++) await shop.read(4000);
    }
    await shop.clock.advance(500);
    for (let read = 0; read < 70; read++) await shop.read(4000);
    shop.insert([5000]);
    expect([await shop.read(4001), await shop.read(5000)]).toEqual(['absent', 5000]);
  });

  scenario('probes at its rate, and stores nothing for a missing id', async (fleet) => {
    const shop = await startShop(fleet, { probeRate: 2, errorRate: 1e-9 });
    shop.query = (id) => (shop.loaded.push(id), id % 2 ? [] : Promise.reject(new NotFoundException()));
    for (const from of [5000, 6000]) {
      for (const id of ids(4, from)) expect(await shop.read(id, () => [])).toEqual([]);
      await shop.clock.advance(1100);
    }
    expect([shop.loaded, shop.builds]).toEqual([[5000, 5001, 6000, 6001], 1]);
    expect(shop.cache.stats()).toMatchObject({ bloomRejections: 8, memory: { entries: 0 } });
  });

  scenario('keeps to its rate where the loader answers for missing ids too', async (fleet) => {
    const shop = await startShop(fleet, { errorRate: 1e-9 });
    shop.query = (id) => (shop.loaded.push(id), { reviews: 0 });
    await Promise.all(ids(1000, 1e6).map((id) => shop.read(id)));
    expect(shop.loaded).toHaveLength(5);
  });

  scenario('makes no probe at a probeRate of 0', async (fleet) => {
    const shop = await startShop(fleet, { probeRate: 0 });
    shop.insert([5000]);
    expect([await shop.read(5000), shop.loaded]).toEqual(['absent', []]);
  });
}
