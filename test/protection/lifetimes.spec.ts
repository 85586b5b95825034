import { AsyncLocalStorage } from 'node:async_hooks';
import { describe, expect } from '@jest/globals';
import { ManualClock } from '../../libs/cache-guard/src/integrations/testing/manual-clock.js';
import { withSharedRedis, type Fleet } from '../support/fleet.js';
import type { InstanceOptions } from '../support/instance.js';
import { Row, times } from '../support/row.js';
import { outcome } from './source.js';

// Redis keeps its own time, so what needs a clock to be advanced runs without it.
const scenario = withSharedRedis();

async function start(fleet: Fleet, options: InstanceOptions = {}) {
  const clock = new ManualClock();
  return { clock, ...(await fleet.start({ clock, random: () => 0, ...options })) };
}

describe('lifetimes', () => {
  scenario('keeps missing data for the lesser of a minute and ttl', async (fleet) => {
    const instance = await start(fleet);
    const rows = [new Row({ ttl: '1h' }, 'long'), new Row({ ttl: '10s' }, 'short')];
    const loadsAfter = async (ms: number) => {
      await instance.clock.advance(ms);
      for (const row of rows) await Object.assign(row, { value: null }).read(instance);
      return rows.map((row) => row.loads);
    };
    expect([await loadsAfter(0), await loadsAfter(59_999), await loadsAfter(1)]).toEqual([
      [1, 1],
      [1, 2],
      [2, 2],
    ]);
  });

  scenario('takes ttl from the result', async (fleet) => {
    const { cache, clock } = await start(fleet);
    for (const ttl of [0, 1000, 2000]) await cache.getOrLoad(`row:${ttl}`, () => ttl, { ttl: (ms) => ms });
    await clock.advance(1000);
    expect(await Promise.all([0, 1000, 2000].map((ttl) => cache.get(`row:${ttl}`)))).toEqual([
      undefined,
      undefined,
      2000,
    ]);
  });

  scenario('lets an old value stand in only for staleIfError', async (fleet) => {
    const instance = await start(fleet);
    const row = new Row({ ttl: '1s', staleIfError: '10s' });
    await row.read(instance);
    row.value = new Error('down');
    await instance.clock.advance(10_999);
    expect(await row.read(instance)).toBe('v1');
    await instance.clock.advance(1);
    expect(await outcome(row.read(instance))).toBe('down');
  });

  scenario('keeps L1 within its bounds under keys that are never read again', async (fleet) => {
    const { cache } = await start(fleet, { memory: { maxEntries: 100 }, partition: () => 'tenant' });
    for (let id = 0; id < 20_000; id++) await cache.set(`row:${id}`, { id }, { tags: [`tag:${id}`] });
    expect(cache.stats().memory.entries).toBe(100);
  });
});

describe('refresh-ahead', () => {
  const policy = { strategy: 'refresh-ahead', ttl: '10s' } as const;

  scenario('keeps a key that is read fresh for ten lifetimes, with no miss', async (fleet) => {
    const instance = await start(fleet);
    const row = new Row(policy);
    for (let second = 0; second <= 100; second++) {
      row.value = second;
      expect(await row.read(instance)).toBeGreaterThan(second - 10);
      await instance.clock.advance('1s');
    }
    expect(instance.cache.stats()).toMatchObject({ misses: 1, staleHits: 0, refreshes: 13 });
  });

  scenario('leaves an idle or deleted key alone', async (fleet) => {
    const instance = await start(fleet);
    const [idle, readOnce, deleted] = ['idle', 'once', 'deleted'].map((key) => new Row(policy, key)) as [Row, Row, Row];
    for (const row of [idle, readOnce, readOnce, deleted, deleted]) await row.read(instance);
    await instance.cache.delete(deleted.key);
    await instance.clock.advance('1m');
    expect([idle.loads, readOnce.loads, deleted.loads, instance.clock.pending]).toEqual([1, 2, 1, 0]);
  });

  scenario('tries a failed refresh again before the entry expires', async (fleet) => {
    const instance = await start(fleet);
    const row = new Row(policy);
    await row.readOn(instance, instance);
    row.value = new Error('down');
    await instance.clock.advance(7600);
    row.value = 'v2';
    await instance.clock.advance(1000);
    expect([row.loads, await instance.cache.get(row.key)]).toEqual([3, 'v2']);
  });

  scenario("refreshes many keys on one timer, each in its reader's async context", async (fleet) => {
    const tenant = new AsyncLocalStorage<string>();
    const { cache, clock } = await start(fleet, { partition: () => tenant.getStore() });
    const read = (id: number) => tenant.run(`t${id}`, () => cache.getOrLoad('row', () => tenant.getStore(), policy));
    for (let round = 0; round < 2; round++) await Promise.all(times(50, read));
    expect(clock.pending).toBe(1);
    await clock.advance('12s');
    expect(await Promise.all(times(50, read))).toEqual(times(50, (id) => `t${id}`));
    expect(cache.stats()).toMatchObject({ misses: 50, refreshes: 50 });
  });
});
