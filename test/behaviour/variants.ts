import { AsyncLocalStorage } from 'node:async_hooks';
import { expect } from '@jest/globals';
import type { Scenario } from '../support/fleet.js';
import { untilInvalidated, type Instance } from '../support/instance.js';
import { INVALIDATIONS, Row } from '../support/row.js';

const tenant = new AsyncLocalStorage<string>();
const partition = () => tenant.getStore();
const readAs = (name: string, row: Row, instance: Instance) => tenant.run(name, () => row.read(instance));

/** One key has an entry for each partition. */
export function variants(scenario: Scenario): void {
  scenario('keeps tenants apart, in loads that overlap too', async (fleet) => {
    const [a, b] = await fleet.pair({ partition });
    const names = ['ann', 'bob', '', 'ann:', '}', '\ud800', '\ud801'];
    let loads = 0;
    const readAll = ({ cache }: Instance) =>
      Promise.all(names.map((name) => tenant.run(name, () => cache.getOrLoad('key', () => (loads++, partition())))));
    expect([await readAll(a), await readAll(b)]).toEqual([names, names]);
    expect(loads).toBe(names.length);
  });

  scenario('caches nothing when the tenant is missing, unless partition is false', async (fleet) => {
    const a = await fleet.start({ partition });
    const [own, common] = [new Row(), new Row({ partition: false }, 'common')];
    for (const row of [own, common]) {
      await row.readOn(a, a);
      await readAs('ann', row, a);
    }
    expect([own.loads, common.loads]).toEqual([3, 1]);
  });

  for (const [name, invalidate] of Object.entries(INVALIDATIONS)) {
    scenario(`${name} with no tenant reaches every tenant, and their loads in flight`, async (fleet) => {
      const [a, b] = await fleet.pair({ partition });
      const row = new Row({ tags: ['rows'] });
      await readAs('ann', row, a);
      const slow = await tenant.run('bob', () => row.beginSlowRead(a));
      row.value = 'v2';
      await invalidate(b, row);
      await slow.finish();
      await untilInvalidated(a);
      for (const instance of [b, a]) {
        expect([await readAs('ann', row, instance), await readAs('bob', row, instance)]).toEqual(['v2', 'v2']);
      }
    });
  }

  scenario('expire reaches every tenant', async (fleet) => {
    const [a, b] = await fleet.pair({ partition });
    const row = new Row();
    for (const name of ['ann', 'bob']) await readAs(name, row, a);
    row.value = 'v2';
    await a.cache.expire(row.key);
    expect([await readAs('ann', row, a), await readAs('bob', row, b)]).toEqual(['v2', 'v2']);
  });

  scenario("set writes the caller's entry and removes the other tenants'", async (fleet) => {
    const [a, b] = await fleet.pair({ partition });
    await tenant.run('bob', () => a.cache.set('key', 'for bob'));
    await tenant.run('ann', () => a.cache.set('key', 'for ann'));
    for (const { cache } of [a, b]) {
      const values = await Promise.all(['ann', 'bob'].map((name) => tenant.run(name, () => cache.get('key'))));
      expect([...values, await cache.get('key')]).toEqual(['for ann', undefined, undefined]);
    }
  });
}
