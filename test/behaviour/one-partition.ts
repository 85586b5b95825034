import { AsyncLocalStorage } from 'node:async_hooks';
import { expect } from '@jest/globals';
import type { Scenario } from '../support/fleet.js';
import { heardBy, untilStored, type Instance } from '../support/instance.js';
import { countRoundTrips } from '../support/round-trips.js';
import { Row } from '../support/row.js';
import { until } from '../support/until.js';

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

  scenario('clears the stale values of the tenant too, and what a refresh was about to store', async (fleet) => {
    const [a, b] = await fleet.pair({ partition });
    const [row, refreshed] = [new Row({ staleIfError: '1m' }), new Row({}, 'refreshed')];
    for (const instance of [a, b]) await readAs('ann', row, instance);
    await heardBy([a, b], () => a.cache.expire(row.key));
    const release = refreshed.holdNextLoad();
    const refreshing = tenant.run('ann', () => a.cache.refresh(refreshed.key, refreshed.load));
    await until(() => refreshed.loads > 0);
    row.value = new Error('database down');
    await heardBy([a, b], () => b.cache.clear({ partition: 'ann' }));
    release();
    await refreshing;
    for (const instance of [a, b]) {
      await expect(readAs('ann', row, instance)).rejects.toBe(row.value);
      expect(await tenant.run('ann', () => instance.cache.get(refreshed.key))).toBeUndefined();
    }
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

/** What a partition's hidden tag does in Redis. */
export function onePartitionAcrossInstances(scenario: Scenario): void {
  scenario('is cleared here in an outage, and everywhere after it', async (fleet) => {
    const [a, b] = [await fleet.startProxied({ partition }), await fleet.start({ partition })];
    const row = new Row();
    for (const instance of [a, b]) for (const who of ['ann', 'bob']) await readAs(who, row, instance);
    await untilStored(a, b);
    a.proxy.cut();
    await until(() => a.cache.stats().redis === 'away');
    row.value = 'v2';
    expect(await a.cache.clear({ partition: 'ann' })).toEqual({ propagated: false });
    expect([await readAs('ann', row, a), await readAs('bob', row, a)]).toEqual(['v2', 'v1']);
    a.proxy.heal();
    await until(async () => (await readAs('ann', row, b)) === 'v2');
    expect(await readAs('bob', row, b)).toBe('v1');
  });

  scenario("is read from Redis in one round trip, also after another tenant's clear", async (fleet) => {
    const [a, b] = [await fleet.start({ partition }), await fleet.startProxied({ partition })];
    const [first, second] = [new Row({ ttl: 'never' }, 'first'), new Row({ ttl: 'never' }, 'second')];
    for (const row of [first, second]) await readAs('ann', row, a);
    await untilStored(a);
    await heardBy([a, b], () => a.cache.clear({ partition: 'bob' }));
    await readAs('ann', first, b);
    await heardBy([a, b], () => a.cache.clear({ partition: 'bob' }));
    expect(await countRoundTrips(b.proxy, () => readAs('ann', second, b))).toBe(1);
    expect([first.loads, second.loads]).toEqual([1, 1]);
  });
}
