import { AsyncLocalStorage } from 'node:async_hooks';
import { expect } from '@jest/globals';
import type { Scenario } from '../support/fleet.js';
import { heardBy, untilStored, type Instance } from '../support/instance.js';
import { Row } from '../support/row.js';

const tenant = new AsyncLocalStorage<string>();
const partition = () => tenant.getStore();
const readAs = (name: string, row: Row, instance: Instance) => tenant.run(name, () => row.read(instance));

/** `withPartition`, and `clear` for one partition. */
export function onePartition(scenario: Scenario): void {
  scenario("gives a job the entries of that tenant's requests, whatever the option says", async (fleet) => {
    const a = await fleet.start({ partition });
    await a.cache.withPartition(42, () => a.cache.set('key', 'for 42'));
    const get = () => a.cache.get('key');
    expect([await tenant.run('42', get), await tenant.run('7', get)]).toEqual(['for 42', undefined]);
    expect(await tenant.run('7', () => a.cache.withPartition('42', get))).toBe('for 42');
    expect(await a.cache.withPartition(42, () => a.cache.withPartition(7, get))).toBeUndefined();
    expect(await get()).toBeUndefined();
  });

  scenario('keeps partitions apart in a module that has no such option', async (fleet) => {
    const { cache } = await fleet.start();
    const read = (name: string) => cache.getOrLoad('key', () => name);
    const values = [
      await read('all'),
      ...(await Promise.all(['a', 'b'].map((n) => cache.withPartition(n, () => read(n))))),
    ];
    expect(values).toEqual(['all', 'a', 'b']);
  });

  for (const name of ['ann', '', 'a n}n\n', 'n'.repeat(2000)]) {
    scenario(`clears only the tenant ${JSON.stringify(name.slice(0, 9))}, with its loads in flight`, async (fleet) => {
      const [a, b] = await fleet.pair({ partition });
      const [row, slowRow, common] = [new Row(), new Row({}, 'slow'), new Row({ partition: false }, 'common')];
      for (const who of [name, 'bob']) for (const each of [row, common]) await readAs(who, each, a);
      await tenant.run(name, () => a.cache.set('written', 1));
      await untilStored(a);
      const slow = await tenant.run(name, () => slowRow.beginSlowRead(a));
      row.value = slowRow.value = common.value = 'v2';
      await heardBy([a, b], () => b.cache.clear({ partition: name }));
      await slow.finish();
      for (const instance of [b, a]) {
        const own = [await readAs(name, row, instance), await readAs(name, slowRow, instance)];
        expect([...own, await tenant.run(name, () => instance.cache.get('written'))]).toEqual(['v2', 'v2', undefined]);
        expect([await readAs('bob', row, instance), await common.read(instance)]).toEqual(['v1', 'v1']);
      }
    });
  }

  scenario('clears a shared entry that was built from the tenant', async (fleet) => {
    const [a, b] = await fleet.pair({ partition });
    const row = new Row();
    const report = (on: Instance) =>
      on.cache.getOrLoad('report', () => on.cache.withPartition('ann', () => row.read(on)), { partition: false });
    await report(a);
    row.value = 'v2';
    await heardBy([a, b], () => b.cache.clear({ partition: 'ann' }));
    expect([await report(b), await report(a)]).toEqual(['v2', 'v2']);
  });

  scenario('refuses a partition that is missing, and clears nothing', async (fleet) => {
    const { cache } = await fleet.start();
    await cache.set('key', 1);
    for (const bad of [undefined, null, NaN, {}] as any[]) {
      await expect(cache.clear({ partition: bad })).rejects.toThrow('"partition" of clear must be');
      await expect(cache.withPartition(bad, () => 1)).rejects.toThrow('partition of withPartition must be');
    }
    await expect(cache.clear('ann' as any)).rejects.toThrow('"partition" of clear must be');
    expect(await cache.get('key')).toBe(1);
  });
}
