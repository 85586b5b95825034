import { expect } from '@jest/globals';
import type { CachePolicy } from 'nestjs-cache-guard';
import { ManualClock } from '../../libs/cache-guard/src/integrations/testing/manual-clock.js';
import { outlive } from '../behaviour/lifetimes.js';
import type { Scenario } from '../support/fleet.js';
import { untilStored } from '../support/instance.js';
import { Row } from '../support/row.js';
import { until } from '../support/until.js';

/** Callers share a lookup and a load, but each one's policy counts, plans and judges for itself. */
export function mixedPolicies(scenario: Scenario): void {
  scenario('counts a miss under each name, and the load under the first', async (fleet) => {
    const a = await fleet.start();
    await Promise.all(['first', 'second', 'second'].map((name) => new Row({ name }).read(a)));
    expect(a.cache.stats().names).toMatchObject({
      first: { misses: 1, coalesced: 0, loads: 1 },
      second: { misses: 2, coalesced: 2, loads: 0 },
    });
  });

  scenario('counts a hit under each name, in either tier', async (fleet) => {
    const [a, b] = await fleet.pair();
    await new Row().read(a);
    await untilStored(a);
    for (let round = 0; round < 2; round++) {
      await Promise.all(['first', 'second'].map((name) => new Row({ name }).read(b)));
    }
    const hits = a === b ? { redisHits: 0, memoryHits: 2 } : { redisHits: 1, memoryHits: 1 };
    expect(b.cache.stats().names).toMatchObject({ first: hits, second: hits });
  });

  for (const pace of ['at once', 'in turn']) {
    for (const order of [
      ['mutex', 'refresh-ahead'],
      ['refresh-ahead', 'mutex'],
    ] as const) {
      scenario(`refreshes ahead with that caller's loader, after ${order.join(' and ')} ${pace}`, async (fleet) => {
        const clock = new ManualClock();
        const [a, b] = await fleet.pair({ clock, defaults: { ttl: '100s', jitter: 0 } });
        await new Row().read(a);
        await untilStored(a);
        const rows = order.map((strategy) => new Row({ strategy }));
        if (pace === 'at once') await Promise.all(rows.map((row) => row.read(b)));
        else for (const row of rows) await row.read(b);
        await clock.advance('90s');
        await until(() => b.cache.stats().refreshes > 0, 5000);
        expect(rows.map(({ loads }) => loads)).toEqual(order.map((strategy) => (strategy === 'mutex' ? 0 : 1)));
      });
    }
  }

  for (const order of [
    ['logical', 'mutex'],
    ['mutex', 'logical'],
  ] as const) {
    scenario(`gives no stale value to the mutex caller of ${order.join(' and ')}`, async (fleet) => {
      const [a, b] = await fleet.pair();
      await new Row({ logicalTtl: 50, ttl: '1m', jitter: 0 }).read(a);
      await untilStored(a);
      await outlive(50);
      const policies: Record<string, CachePolicy> = { logical: { logicalTtl: '1m' }, mutex: {} };
      const values = await Promise.all(order.map((name) => b.cache.getOrLoad('row:1', () => 'v2', policies[name])));
      expect(values[order.indexOf('mutex')]).toBe('v2');
    });
  }

  scenario('gives each caller of a failed load its own fallback', async (fleet) => {
    const a = await fleet.start();
    const fail = () => Promise.reject<string>(new Error('database down'));
    const policies = [{ fallback: () => 'first' }, { fallback: () => 'second' }, {}];
    const reads = policies.map((policy) => a.cache.getOrLoad('key', fail, policy).catch(({ message }) => message));
    expect(await Promise.all(reads)).toEqual(['first', 'second', 'database down']);
  });
}
