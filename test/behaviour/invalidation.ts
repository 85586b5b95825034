import { expect } from '@jest/globals';
import type { Scenario } from '../support/fleet.js';
import { INVALIDATIONS, Row, times } from '../support/row.js';
import { until } from '../support/until.js';
import { outlive } from './lifetimes.js';

/** What each invalidation reaches, and what it leaves. */
export function invalidation(scenario: Scenario): void {
  for (const [name, invalidate] of Object.entries(INVALIDATIONS)) {
    scenario(`${name} holds here at once, and reaches the other instance`, async (fleet) => {
      const [a, b] = await fleet.pair();
      const row = new Row({ tags: ['rows'] });
      await row.readOn(a, b);
      row.value = 'v2';
      expect(await invalidate(a, row)).toEqual({ propagated: true });
      expect(await row.read(a)).toBe('v2');
      await row.untilCurrentOn(b);
      expect(row.loads).toBe(name === 'set' ? 1 : 2);
    });

    scenario(`${name} leaves no old value for a logical entry to serve`, async (fleet) => {
      const [a, b] = await fleet.pair();
      const row = new Row({ tags: ['rows'], logicalTtl: 50, ttl: '1m', jitter: 0 });
      await row.read(a);
      await outlive(50);
      row.value = 'v2';
      await invalidate(a, row);
      expect(await row.readOn(b, a)).toEqual(['v2', 'v2']);
    });

    if (name === 'set') continue;
    scenario(`${name} leaves no old value to stand in for a failure`, async (fleet) => {
      const [a, b] = await fleet.pair();
      const row = new Row({ tags: ['rows'], ttl: 50, staleIfError: '1m', jitter: 0 });
      await row.read(a);
      await outlive(50);
      row.value = new Error('database down');
      await invalidate(a, row);
      for (const instance of [a, b]) await expect(row.read(instance)).rejects.toBe(row.value);
    });
  }

  scenario('deletes several keys, and only those', async (fleet) => {
    const [a, b] = await fleet.pair();
    const rows = times(30, (index) => new Row({}, `row:${index}`));
    await Promise.all(rows.map((row) => row.read(a)));
    await a.cache.delete(rows.slice(10).map((row) => row.key));
    await a.cache.delete([]);
    await Promise.all(rows.map((row) => row.read(b)));
    expect(rows.map((row) => row.loads)).toEqual(times(30, (index) => (index < 10 ? 1 : 2)));
  });

  scenario('invalidates the entries with any of the tags, and only those', async (fleet) => {
    const [a, b] = await fleet.pair();
    const tagSets = [['x'], ['y', 'z'], ['\ud800'], ['z'], [], ['X'], ['\ud801'], ['x,y']];
    const rows = tagSets.map((tags, index) => new Row({ tags }, `row:${index}`));
    await Promise.all(rows.map((row) => row.read(a)));
    await a.cache.invalidateTags(['x', 'y', '\ud800']);
    await Promise.all(rows.map((row) => row.readOn(b, a)));
    expect(rows.map((row) => row.loads)).toEqual([2, 2, 2, 1, 1, 2, 1, 1]);
  });

  scenario('tags an entry by its result, a not-found one too', async (fleet) => {
    const [a, b] = await fleet.pair();
    const row = Object.assign(new Row({ tags: (value) => [`owner:${value ?? 'none'}`] }), { value: null as unknown });
    await row.read(a);
    row.value = 'ann';
    await a.cache.invalidateTags('owner:none');
    expect(await row.read(a)).toBe('ann');
    row.value = 'bob';
    await a.cache.invalidateTags('owner:ann');
    expect(await row.readOn(b, a)).toEqual(['bob', 'bob']);
  });

  scenario('set stores a copy, with its tags and its lifetime', async (fleet) => {
    const [a, b] = await fleet.pair();
    const value = { sizes: [1] };
    const stored = a.cache.set('tagged', value, { tags: ['rows'] });
    value.sizes.push(2);
    await Promise.all([stored, a.cache.set('brief', 1, { ttl: 100, jitter: 0 })]);
    expect([await a.cache.get('tagged'), await b.cache.get('tagged')]).toEqual([{ sizes: [1] }, { sizes: [1] }]);
    await b.cache.invalidateTags('rows');
    await outlive(100);
    expect([await b.cache.get('tagged'), await b.cache.get('brief')]).toEqual([undefined, undefined]);
  });

  scenario('set removes the old value when the new one cannot be kept', async (fleet) => {
    const [a, b] = await fleet.pair();
    await a.cache.set('key', 'v1');
    await a.cache.set('key', { callback: () => 1 });
    expect([await a.cache.get('key'), await b.cache.get('key')]).toEqual([undefined, undefined]);
  });

  scenario('keeps the order of writes that are not awaited one by one', async (fleet) => {
    const [a, b] = await fleet.pair();
    await Promise.all([a.cache.set('x', 1), a.cache.set('x', 2), a.cache.set('y', 1), a.cache.delete('y')]);
    await Promise.all([a.cache.set('z', 1, { tags: ['rows'] }), a.cache.invalidateTags('rows')]);
    for (const { cache } of [a, b]) {
      expect(await cache.get('x')).not.toBe(1);
      expect([await cache.get('y'), await cache.get('z')]).toEqual([undefined, undefined]);
    }
  });

  scenario('expire makes a mutex entry load again, and keeps it to stand in', async (fleet) => {
    const [a, b] = await fleet.pair();
    const row = new Row({ staleIfError: '1m' });
    await row.read(a);
    row.value = new Error('database down');
    expect(await a.cache.expire(row.key)).toEqual({ propagated: true });
    expect(await row.read(b)).toBe('v1');
    expect(row.loads).toBe(2);
    row.value = 'v2';
    expect(await row.read(a)).toBe('v2');
  });

  scenario('expire makes a logical entry old: served at once, and refreshed', async (fleet) => {
    const [a, b] = await fleet.pair();
    const row = new Row({ logicalTtl: '1m' });
    await row.readOn(a, b);
    row.value = 'v2';
    await a.cache.expire([row.key, 'no such key']);
    expect(await row.read(a)).toBe('v1');
    await until(() => row.loads === 2);
    await row.untilCurrentOn(a, b);
    expect(row.loads).toBe(2);
  });
}
