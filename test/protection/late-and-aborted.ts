import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from '@jest/globals';
import { ManualClock } from '../../libs/cache-guard/src/integrations/testing/manual-clock.js';
import type { Fleet, Scenario } from '../support/fleet.js';
import { untilStored, type Instance } from '../support/instance.js';
import { INVALIDATIONS, Row, times } from '../support/row.js';
import { until } from '../support/until.js';
import { outcome } from './source.js';

/** A load that has read "v1", and whose caller has had a timeout. */
async function timedOutLoad(fleet: Fleet) {
  const clock = new ManualClock();
  const [a, b] = await fleet.pair({ clock });
  const row = new Row({ timeout: '1s', tags: ['rows'] });
  const slow = await row.beginSlowRead(a);
  await clock.advance('1s');
  const finish = async () => {
    expect(await outcome(slow.finish())).toBe('TIMEOUT');
    await untilIdle(a);
  };
  return { a, b, row, finish };
}

async function untilIdle(instance: Instance) {
  await until(() => instance.cache.stats().running === 0);
  await untilStored(instance);
}

/** Loads that lose their caller. */
export function lateAndAborted(scenario: Scenario): void {
  scenario('stores a result that comes after the timeout', async (fleet) => {
    const { a, b, row, finish } = await timedOutLoad(fleet);
    await finish();
    expect([...(await row.readOn(a, b)), row.loads]).toEqual(['v1', 'v1', 1]);
  });

  for (const [name, invalidate] of Object.entries(INVALIDATIONS)) {
    scenario(`does not store a late result after ${name}`, async (fleet) => {
      const { a, b, row, finish } = await timedOutLoad(fleet);
      row.value = 'v2';
      await invalidate(b, row);
      await finish();
      expect(await row.read(b)).toBe('v2');
      await row.untilCurrentOn(a);
    });
  }

  scenario('does not store what a loader returns once its signal has cut it short', async (fleet) => {
    const clock = new ManualClock();
    const a = await fleet.start({ clock });
    const partial = ({ signal }: { signal: AbortSignal }) => sleep(60_000, 'all', { signal }).catch(() => 'partial');
    const read = outcome(a.cache.getOrLoad('row:1', partial, { timeout: '1s' }));
    await until(() => a.cache.stats().running === 1);
    await clock.advance('1s');
    await untilIdle(a);
    expect([await read, await a.cache.get('row:1')]).toEqual(['TIMEOUT', undefined]);
  });

  scenario('loads again, once, for those who joined a load that its own caller aborted', async (fleet) => {
    const { cache } = await fleet.start();
    const controller = new AbortController();
    const first = outcome(cache.getOrLoad('row:1', () => sleep(60_000, 'first', { signal: controller.signal })));
    await until(() => cache.stats().running === 1);
    const joiners = Promise.all(times(20, () => cache.getOrLoad('row:1', () => 'own')));
    controller.abort();
    expect([await first, new Set(await joiners), cache.stats().loads]).toEqual(['ABORT_ERR', new Set(['own']), 2]);
  });

  scenario('lets no number of aborts open the breaker, nor run once for every caller', async (fleet) => {
    const { cache } = await fleet.start();
    await cache.getOrLoad('row:fine', () => 1);
    const aborted = () => sleep(1, 0, { signal: AbortSignal.abort() });
    for (let id = 0; id < 20; id++) await outcome(cache.getOrLoad(`row:${id}`, aborted));
    expect(cache.stats().names.row!.breaker).toBe('closed');
    await Promise.all(times(50, () => outcome(cache.getOrLoad('row:hot', aborted))));
    expect(cache.stats().loads).toBe(1 + 20 + 4);
  });

  scenario('opens the breaker for a source that only ever runs into the loader’s own deadline', async (fleet) => {
    const { cache } = await fleet.start();
    for (let id = 0; id < 10; id++)
      await outcome(cache.getOrLoad(`row:${id}`, () => sleep(1, 0, { signal: AbortSignal.abort() })));
    expect(cache.stats().names.row!.breaker).toBe('open');
  });

  scenario('lets a later load replace a late result', async (fleet) => {
    const { b, row, finish } = await timedOutLoad(fleet);
    row.value = 'v2';
    const release = row.holdNextLoad();
    const later = row.read(b);
    await until(() => row.loads === 2);
    const finishing = finish();
    await until(async () => (await b.cache.get(row.key)) === 'v1');
    release();
    await Promise.all([later, finishing]);
    await untilStored(b);
    expect(await row.read(b)).toBe('v2');
  });
}
