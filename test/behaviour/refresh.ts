import { expect } from '@jest/globals';
import { NotFoundException } from '@nestjs/common';
import type { Scenario } from '../support/fleet.js';
import { heardBy, untilStored, type Instance } from '../support/instance.js';
import { INVALIDATIONS, Row } from '../support/row.js';
import { until } from '../support/until.js';

const refresh = ({ cache }: Instance, row: Row) => cache.refresh(row.key, row.load, row.policy);

/** Starts a refresh that has read the row and then waits. */
async function beginSlowRefresh(instance: Instance, row: Row) {
  const [release, before] = [row.holdNextLoad(), row.loads];
  const refreshing = refresh(instance, row);
  await until(() => row.loads > before);
  return () => (release(), refreshing);
}

/** The service's `refresh`. */
export function refreshes(scenario: Scenario): void {
  scenario('serves the present value until it is replaced, then the new one with no further load', async (fleet) => {
    const [a, b] = await fleet.pair();
    const row = new Row();
    await row.readOn(a, b);
    row.value = 'v2';
    const finish = await beginSlowRefresh(a, row);
    expect(await row.readOn(a, b)).toEqual(['v1', 'v1']);
    await heardBy([a, b], async () => expect(await finish()).toBe('v2'));
    expect([await row.readOn(a, b), row.loads]).toEqual([['v2', 'v2'], 2]);
  });

  scenario('keeps the present value if the load fails, and drops it if the row is gone', async (fleet) => {
    const a = await fleet.start();
    const row = new Row({ staleIfError: '1m', fallback: () => 'fallback' });
    await row.read(a);
    row.value = new Error('database down');
    await expect(refresh(a, row)).rejects.toBe(row.value);
    expect([await a.cache.get(row.key), a.cache.stats().failures]).toEqual(['v1', 1]);
    row.value = new NotFoundException();
    await expect(refresh(a, row)).rejects.toBe(row.value);
    expect(await a.cache.get(row.key)).toBeUndefined();
  });

  for (const [name, invalidate] of Object.entries(INVALIDATIONS)) {
    scenario(`does not store what ${name} overtook`, async (fleet) => {
      const [a, b] = await fleet.pair();
      const row = new Row({ tags: ['rows'] });
      const finish = await beginSlowRefresh(a, row);
      row.value = 'v2';
      await heardBy([a, b], () => invalidate(b, row));
      await heardBy([a, b], finish);
      expect(await row.readOn(a, b)).toEqual(['v2', 'v2']);
    });
  }

  scenario('is not undone by a load that began before it', async (fleet) => {
    const [a, b] = await fleet.pair();
    const row = new Row();
    const slow = await row.beginSlowRead(b);
    row.value = 'v2';
    await heardBy([a, b], () => refresh(a, row));
    await slow.finish();
    await untilStored(a, b);
    expect(await row.readOn(a, b)).toEqual(['v2', 'v2']);
  });

  scenario('stores a page that goes with the price it was built from, and the other way round', async (fleet) => {
    const [a, b] = await fleet.pair();
    const price = new Row();
    let builds = 0;
    const build = (instance: Instance) => async () => (builds++, `page of ${await price.read(instance)}`);
    const page = (instance: Instance) => instance.cache.getOrLoad('page', build(instance));
    await heardBy([a, b], () => a.cache.refresh('page', build(a)));
    expect([await page(a), await page(b), builds]).toEqual(['page of v1', 'page of v1', 1]);
    price.value = 'v2';
    await heardBy([a, b], () => refresh(b, price));
    expect([await page(a), await page(b)]).toEqual(['page of v2', 'page of v2']);
  });

  scenario('stores nothing from inside a transaction, and deletes when that ends', async (fleet) => {
    const a = await fleet.start();
    const row = new Row();
    await row.read(a);
    row.value = 'uncommitted';
    expect(await a.cache.transaction(() => refresh(a, row))).toBe('uncommitted');
    expect(await a.cache.get(row.key)).toBeUndefined();
  });

  scenario('is within the limits of its name', async (fleet) => {
    const a = await fleet.start();
    const row = new Row({ concurrency: 1, queue: 0 });
    const finish = await beginSlowRefresh(a, row);
    await expect(refresh(a, row)).rejects.toMatchObject({ code: 'QUEUE_FULL' });
    await finish();
  });
}
