import { expect } from '@jest/globals';
import type { Scenario } from '../support/fleet.js';
import { Row, times } from '../support/row.js';
import { until } from '../support/until.js';
import { Source } from './source.js';

export function results(scenario: Scenario): void {
  scenario('shares a result that `unless` refuses, without storing it', async (fleet) => {
    const instance = await fleet.start();
    const row = new Row({ unless: (value) => value === 'v1' });
    expect(await Promise.all(times(5, () => row.read(instance)))).toEqual(times(5, () => 'v1'));
    row.value = 'v2';
    expect([await row.readOn(instance, instance), row.loads]).toEqual([['v2', 'v2'], 2]);
  });

  for (const option of ['tags', 'unless', 'ttl']) {
    scenario(`logs a ${option} function that throws, and stores nothing`, async (fleet) => {
      const instance = await fleet.start();
      const row = new Row({ [option]: () => JSON.parse('') });
      expect([await row.readOn(instance, instance), row.loads]).toEqual([['v1', 'v1'], 2]);
      expect(instance.logs.filter((line) => line.includes(`"${option}" function failed`))).toHaveLength(1);
    });
  }

  scenario('returns a value past a limit uncached, with one message', async (fleet) => {
    const instance = await fleet.start({ maxValueBytes: 1000 });
    const large = new Row({}, 'large:1');
    large.value = 'é'.repeat(600);
    const tagged = new Row({ tags: times(1001, String) }, 'tagged:1');
    for (const row of [large, tagged]) {
      expect([await row.readOn(instance, instance), row.loads]).toEqual([[row.value, row.value], 2]);
    }
    const messages = instance.logs.filter((line) => line.includes('not cached'));
    expect(messages).toEqual([expect.stringContaining('maxValueBytes'), expect.stringContaining('1001 tags')]);
  });

  scenario('loads for each caller a value that cannot be copied', async (fleet) => {
    const { cache } = await fleet.start();
    const values = await Promise.all(times(3, () => cache.getOrLoad('row:1', () => ({ run: () => 1 }))));
    expect(new Set(values).size).toBe(3);
    expect(values.map(({ run }) => run())).toEqual([1, 1, 1]);
  });

  scenario('sends every call to its loader when disabled, and still invalidates for the others', async (fleet) => {
    const [on, off] = [await fleet.start(), await fleet.start({ enabled: false })];
    const row = new Row();
    await row.read(on);
    await off.cache.set(row.key, 'written');
    await row.readOn(off, off);
    expect([row.loads, await off.cache.get(row.key)]).toEqual([3, undefined]);
    await until(async () => on.cache.stats().redis === 'none' || (await on.cache.get(row.key)) === undefined);
  });

  scenario('lists the keys that were hit most', async (fleet) => {
    const { cache } = await fleet.start();
    for (const key of 'abbbbccd') await cache.getOrLoad(key, () => key);
    expect(cache.hotKeys(2)).toEqual([
      { key: 'b', hits: 3 },
      { key: 'c', hits: 1 },
    ]);
  });

  scenario('takes zero written as text', async (fleet) => {
    const { cache } = await fleet.start({ defaults: { notFoundTtl: '0', staleIfError: '0s', jitter: '0.0 min' } });
    await cache.getOrLoad('row:1', () => null);
    expect(await cache.getOrLoad('row:1', () => 'found', { maxWait: '0.5s' })).toBe('found');
    await expect(cache.getOrLoad('row:2', () => 1, { notFoundTtl: '0 apples' })).rejects.toThrow(/notFoundTtl/);
  });

  scenario("does not let a transaction's write land on a later one", async (fleet) => {
    const { cache } = await fleet.start();
    const commit = new Source();
    const transaction = cache.transaction(() => cache.set('row:1', 'v1').then(() => commit.query(0)));
    await cache.set('row:1', 'v2');
    commit.open();
    await transaction;
    expect(await cache.get('row:1')).toBeUndefined();
  });

  scenario('refuses a bad option also when the key is a hit, and follows a changed options object', async (fleet) => {
    const { cache } = await fleet.start();
    const policy = { ttl: '1m', tags: ['first'] };
    for (let read = 0; read < 3; read++) await cache.getOrLoad('row:1', () => 1, policy);
    await expect(cache.getOrLoad('row:1', () => 1, { ...policy, ttl: 'soon' })).rejects.toThrow(/"ttl"/);
    policy.tags[0] = 'second';
    await cache.getOrLoad('row:2', () => 2, policy);
    await cache.invalidateTags('second');
    expect([await cache.get('row:1'), await cache.get('row:2')]).toEqual([1, undefined]);
  });

  scenario('counts each call of a burst, and keeps apart those on either side of an invalidation', async (fleet) => {
    const instance = await fleet.start();
    const row = new Row();
    row.value = { version: 1 };
    const values = await Promise.all(times(100, () => row.read(instance)));
    expect(new Set(values).size).toBe(100);
    expect(instance.cache.stats()).toMatchObject({ misses: 100, coalesced: 99, loads: 1 });

    const other = await fleet.start();
    const before = row.read(other);
    row.value = { version: 2 };
    await other.cache.delete(row.key);
    expect(await row.read(other)).toEqual({ version: 2 });
    await before;
  });
}
