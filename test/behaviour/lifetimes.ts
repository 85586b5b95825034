import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from '@jest/globals';
import { NotFoundException } from '@nestjs/common';
import { ManualClock } from '../../libs/cache-guard/src/integrations/testing/manual-clock.js';
import type { Scenario } from '../support/fleet.js';
import type { Instance } from '../support/instance.js';
import { Row, times } from '../support/row.js';
import { until } from '../support/until.js';

// Redis expires keys in real time, so these tests let short lifetimes really pass. A busy machine can only make a
// step late, so they assert "not before" on when a reload happened, and "not after" on a read made after the end.
const ROUNDING_MS = 20;

/** Lets a lifetime that began before now run out. */
export const outlive = (lifetimeMs: number): Promise<void> => sleep(lifetimeMs + ROUNDING_MS);

/** Reads until the row is loaded again, and gives how long after `since` that was. */
async function reloadDelay(row: Row, instance: Instance, since: number): Promise<number> {
  await until(async () => (await row.read(instance), row.loads > 1));
  return row.loadTimes[1]! - since + ROUNDING_MS;
}

/** When an entry stops being fresh, and what happens then. */
export function lifetimes(scenario: Scenario): void {
  scenario('gives nobody an expired value under mutex', async (fleet) => {
    const [a, b] = await fleet.pair();
    const row = new Row({ ttl: (value) => (value === 'v1' ? 300 : '1m'), jitter: 0 });
    await row.readOn(a, b);
    const before = row.loads;
    row.value = 'v2';
    await outlive(300);
    expect(await Promise.all([a, b, a, b].map((instance) => row.read(instance)))).toEqual(times(4, () => 'v2'));
    expect(row.loads).toBe(before + 1);
  });

  scenario('gives ten old values at once, refreshes once, then gives the new value everywhere', async (fleet) => {
    const [a, b] = await fleet.pair();
    await new Row({ logicalTtl: 300, ttl: '1m', jitter: 0 }).readOn(a, b);
    await outlive(300);
    const row = Object.assign(new Row({ logicalTtl: '30s', ttl: '1m' }), { value: 'v2' });
    const release = row.holdNextLoad();
    expect(await Promise.all(times(10, (index) => row.read(index % 2 ? a : b)))).toEqual(times(10, () => 'v1'));
    await until(() => row.loads > 0);
    release();
    await row.untilCurrentOn(a, b);
    expect(row.loads).toBe(1);
  });

  scenario('counts freshness from the end of a load that took longer than logicalTtl', async (fleet) => {
    const [a, b] = await fleet.pair();
    const row = new Row({ logicalTtl: '300ms', jitter: 0 });
    const slow = await row.beginSlowRead(a);
    await outlive(500);
    const endedAt = performance.now();
    await slow.finish();
    expect(await reloadDelay(row, b, endedAt)).toBeGreaterThanOrEqual(300);
  });

  scenario('waits for a load once the whole ttl of a logical entry has passed', async (fleet) => {
    const [a, b] = await fleet.pair();
    const row = new Row({ logicalTtl: 100, ttl: 300, jitter: 0 });
    await row.read(a);
    row.value = 'v2';
    await outlive(300);
    expect(await row.readOn(b, a)).toEqual(['v2', 'v2']);
  });

  scenario('stores an entry whose jittered lifetime is fractional', async (fleet) => {
    const [a, b] = await fleet.pair({ random: () => 0.123456789 });
    const row = new Row({ ttl: 60_001.5, logicalTtl: 30_000.25, staleIfError: 0.5, jitter: 0.37 });
    await row.readOn(a, b);
    expect(row.loads).toBe(1);
  });

  scenario('lengthens a lifetime by a jitter that is a duration', async (fleet) => {
    const [a, b] = await fleet.pair({ random: () => 0.999 });
    const row = new Row({ ttl: 200, jitter: '200ms' });
    await row.read(a);
    expect(await reloadDelay(row, b, row.loadTimes[0]!)).toBeGreaterThanOrEqual(399);
  });

  scenario('spreads lifetimes by default, all within their ttl', async (fleet) => {
    const clock = new ManualClock();
    let draws = 0;
    const a = await fleet.start({ clock, random: () => (draws++ % 100) / 100 });
    const rows = times(100, (id) => new Row({ ttl: '100s' }, `row:${id}`));
    await Promise.all(rows.map((row) => row.read(a)));
    const inMemoryAfter = async (duration: string) => {
      await clock.advance(duration);
      const before = a.cache.stats().memoryHits;
      await Promise.all(rows.map(({ key }) => a.cache.get(key)));
      return a.cache.stats().memoryHits - before;
    };
    expect([await inMemoryAfter('90s'), await inMemoryAfter('5s')]).toEqual([100, 50]);
    if (a.cache.stats().redis === 'none') expect(await inMemoryAfter('5s')).toBe(0);
  });

  for (const jitter of [undefined, 1, '1m']) {
    scenario(`never serves a token past the ttl that it gives, with a jitter of ${jitter}`, async (fleet) => {
      const [a, b] = await fleet.pair({ random: () => 0.5 });
      const expiresAt = performance.now() + 600;
      const row = new Row({ ttl: () => expiresAt - performance.now(), jitter });
      await row.readOn(a, b);
      row.value = 'renewed';
      await until(() => performance.now() > expiresAt + 2);
      expect(await row.readOn(b, a)).toEqual(['renewed', 'renewed']);
      expect(a.logs.join()).not.toContain('ttl');
    });
  }

  scenario('counts the ttl of a set from the call, not from the end of its transaction', async (fleet) => {
    const [a, b] = await fleet.pair();
    await a.cache.transaction(async () => {
      await a.cache.set('token', 'v1', { ttl: 200 });
      await outlive(200);
    });
    expect([await a.cache.get('token'), await b.cache.get('token')]).toEqual([undefined, undefined]);
  });

  scenario("keeps an entry whose ttl is 'never'", async (fleet) => {
    const clock = new ManualClock();
    const [a, b] = await fleet.pair({ clock });
    const row = new Row({ ttl: 'never', tags: ['rows'] });
    await row.read(a);
    await clock.advance('400d');
    await row.readOn(a, b);
    expect(row.loads).toBe(1);
  });

  scenario('keeps a thrown 404 for notFoundTtl, and not at all when that is 0', async (fleet) => {
    const [a, b] = await fleet.pair();
    for (const [notFoundTtl, loads] of [['1m', 1] as const, [0, 2] as const]) {
      const row = Object.assign(new Row({ notFoundTtl }, `row:${loads}`), { value: new NotFoundException('no row') });
      await expect(row.read(a)).rejects.toBeInstanceOf(NotFoundException);
      await expect(row.read(b)).rejects.toMatchObject({ status: 404, message: 'no row' });
      expect(row.loads).toBe(loads);
    }
  });

  scenario('finds a row that appears once notFoundTtl has passed', async (fleet) => {
    const [a, b] = await fleet.pair();
    const row = Object.assign(new Row({ notFoundTtl: 200, jitter: 0 }), { value: null as unknown });
    await row.readOn(a, b);
    row.value = 'v1';
    await outlive(200);
    expect(await row.readOn(a, b)).toEqual(['v1', 'v1']);
  });

  scenario('lets an expired value stand in for a failed load under staleIfError', async (fleet) => {
    const [a, b] = await fleet.pair();
    const row = new Row({ ttl: 100, staleIfError: '1m', jitter: 0 });
    await row.read(a);
    await outlive(100);
    row.value = new Error('database down');
    expect(await row.readOn(a, b)).toEqual(['v1', 'v1']);
    expect(row.loads).toBeGreaterThan(1);
  });
}
