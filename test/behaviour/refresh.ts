import { expect } from '@jest/globals';
import { NotFoundException } from '@nestjs/common';
import type { Scenario } from '../support/fleet.js';
import { heardBy, untilConnected, untilStored, type Instance } from '../support/instance.js';
import { command } from '../support/redis-address.js';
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

  scenario(
    'keeps the present value in place of one built on a fallback, and drops it for one it cannot store',
    async (fleet) => {
      const { cache } = await fleet.start();
      await cache.set('page', 'present');
      const price = () => cache.getOrLoad('price', () => Promise.reject(new Error('down')), { fallback: () => 0 });
      expect([await cache.refresh('page', price), await cache.get('page')]).toEqual([0, 'present']);
      await cache.refresh('page', () => 'new', { unless: () => true });
      expect(await cache.get('page')).toBeUndefined();
    },
  );

  scenario('shares a value that was made from the present one', async (fleet) => {
    const [a, b] = await fleet.pair();
    await a.cache.set('list', [1]);
    await a.cache.refresh('list', async () => [...(await a.cache.get<number[]>('list'))!, 2]);
    expect(await b.cache.get('list')).toEqual([1, 2]);
  });

  for (const order of ['earlier', 'later']) {
    scenario(`leaves no older value when the ${order} of two ends first`, async (fleet) => {
      const [a, b] = await fleet.pair();
      const row = new Row();
      const finishes = [await beginSlowRefresh(a, row)];
      row.value = 'v2';
      finishes.push(await beginSlowRefresh(b, row));
      for (const finish of order === 'earlier' ? finishes : finishes.reverse()) await heardBy([a, b], finish);
      expect(await row.readOn(a, b)).toEqual(['v2', 'v2']);
    });
  }

  scenario('keeps what the tenants have if it has no partition and fails', async (fleet) => {
    const a = await fleet.start({ partition: () => undefined });
    const row = new Row();
    const held = () => a.cache.withPartition('ann', () => a.cache.get(row.key));
    await a.cache.withPartition('ann', () => row.read(a));
    row.value = new Error('database down');
    await expect(refresh(a, row)).rejects.toBe(row.value);
    expect(await held()).toBe('v1');
    row.value = new NotFoundException();
    await expect(refresh(a, row)).rejects.toBe(row.value);
    expect(await held()).toBeUndefined();
  });

  scenario('gives the error and not the fallback if it has no partition', async (fleet) => {
    const a = await fleet.start({ partition: () => undefined });
    const row = new Row({ fallback: () => 'fallback' });
    await a.cache.withPartition('ann', () => row.read(a));
    row.value = new Error('database down');
    await expect(refresh(a, row)).rejects.toBe(row.value);
    expect(await a.cache.withPartition('ann', () => a.cache.get(row.key))).toBe('v1');
  });

  scenario('stores nothing from inside a transaction, and deletes when that ends', async (fleet) => {
    const a = await fleet.start();
    const row = new Row();
    await row.read(a);
    row.value = 'uncommitted';
    expect(await a.cache.transaction(() => refresh(a, row))).toBe('uncommitted');
    expect(await a.cache.get(row.key)).toBeUndefined();
  });

  scenario('drops its value once a lagging replica has caught up', async (fleet) => {
    const a = await fleet.start({ replicaLag: '200ms' });
    const row = new Row();
    await refresh(a, row);
    row.value = 'v2';
    await row.untilCurrentOn(a);
  });

  scenario('does not keep its value for errors once a lagging replica has caught up', async (fleet) => {
    const a = await fleet.start({ replicaLag: '200ms' });
    const row = new Row({ staleIfError: '1h' });
    await refresh(a, row);
    row.value = new Error('database down');
    await until(async () => (await row.read(a).catch((error) => error)) === row.value);
  });

  scenario('is within the limits of its name', async (fleet) => {
    const a = await fleet.start();
    const row = new Row({ concurrency: 1, queue: 0 });
    const finish = await beginSlowRefresh(a, row);
    await expect(refresh(a, row)).rejects.toMatchObject({ code: 'QUEUE_FULL' });
    await finish();
  });
}

/** A `refresh` that only Redis can judge. */
export function refreshesAcrossInstances(scenario: Scenario): void {
  for (const [name, invalidate] of Object.entries(INVALIDATIONS)) {
    scenario(`does not share what ${name} overtook unheard`, async (fleet) => {
      const [a, b] = [await fleet.startProxied(), await fleet.start()];
      const row = new Row({ tags: ['rows'] });
      const finish = await beginSlowRefresh(a, row);
      a.proxy.silence('subscribers');
      row.value = 'v2';
      await invalidate(b, row);
      await finish();
      expect(await row.read(await fleet.start())).toBe('v2');
    });
  }

  scenario('does not share a page made from a price whose invalidation is unheard', async (fleet) => {
    const [a, b] = [await fleet.startProxied(), await fleet.start()];
    const price = new Row();
    await price.read(a);
    await untilStored(a);
    a.proxy.silence('subscribers');
    price.value = 'v2';
    await b.cache.delete(price.key);
    await a.cache.refresh('page', () => price.read(a));
    expect(await b.cache.get('page')).not.toBe('v1');
  });

  scenario('does not share what it began to load in an outage', async (fleet) => {
    const [a, b] = [await fleet.startProxied(), await fleet.start()];
    const row = new Row({ timeout: '1m' });
    a.proxy.cut();
    await until(() => a.cache.stats().redis === 'away');
    const finish = await beginSlowRefresh(a, row);
    row.value = 'v2';
    await b.cache.delete(row.key);
    a.proxy.heal();
    await untilConnected(a.cache);
    await finish();
    expect(await row.readOn(b, a)).toEqual(['v2', 'v2']);
  });

  scenario('can store for as long as its timeout lets it load', async (fleet) => {
    const row = new Row({ timeout: '10m' });
    const finish = await beginSlowRefresh(await fleet.start(), row);
    const [record] = (await fleet.keys()).filter((key) => key.includes(row.key));
    const servers = await fleet.topology.primaries();
    expect(await Promise.any(servers.map((server) => command(server, 'PTTL', record!)))).toBeGreaterThan(600_000);
    await finish();
  });
}
