import { expect } from '@jest/globals';
import { ManualClock } from '../../libs/cache-guard/src/integrations/testing/manual-clock.js';
import type { Fleet, Scenario } from '../support/fleet.js';
import { times } from '../support/row.js';
import { until } from '../support/until.js';
import { outcome } from './source.js';

/** An instance on a manual clock, with a source that takes `queryMs()` on it. */
async function slowSource(fleet: Fleet, defaults: object, queryMs: () => number) {
  const clock = new ManualClock();
  const { cache } = await fleet.start({ clock, defaults });
  const ends: { outcome: unknown; askedAt: number; at: number }[] = [];
  let asked = 0;
  const ask = async (count: number) => {
    const askedAt = clock.now();
    const query = () => new Promise((resolve) => clock.after(queryMs(), () => resolve('ok')));
    for (let left = count; left > 0; left--) {
      const read = outcome(cache.getOrLoad(`row:${asked++}`, query));
      void read.then((outcome) => ends.push({ outcome, askedAt, at: clock.now() }));
    }
    await until(() => ends.length + cache.stats().running + cache.stats().queued === asked);
  };
  return { cache, clock, ends, ask, endedWith: (wanted: string) => ends.filter((end) => end.outcome === wanted) };
}

/** More loads than the source can serve. */
export function overload(scenario: Scenario): void {
  scenario('serves all that the source can, and refuses the rest before they wait', async (fleet) => {
    const { cache, clock, ask, endedWith } = await slowSource(fleet, { concurrency: 8, timeout: '10s' }, () => 1000);
    for (let second = 0; second < 30; second++) {
      await ask(40);
      await clock.advance('1s');
    }
    expect(endedWith('ok')).toHaveLength(8 * 30);
    expect(endedWith('TIMEOUT')).toEqual([]);
    // It takes two rounds of loads to know their pace.
    expect(endedWith('QUEUE_FULL').filter(({ askedAt, at }) => askedAt >= 2000 && at > askedAt)).toEqual([]);
    expect(cache.stats()).toMatchObject({ failures: 0, names: { row: { breaker: 'closed' } } });
  });

  scenario('refuses nothing for one slow round, as a cold pool makes', async (fleet) => {
    let queries = 0;
    const queryMs = () => (queries++ < 8 ? 6000 : 10);
    const { clock, ask, endedWith } = await slowSource(fleet, { concurrency: 8, timeout: '10s' }, queryMs);
    await ask(400);
    await clock.advance('7s');
    expect(endedWith('ok')).toHaveLength(400);
  });

  scenario('does not blame the source for time spent in the queue', async (fleet) => {
    const defaults = { concurrency: 3, timeout: 1000, breaker: { volumeThreshold: 1, errorThresholdPercentage: 1 } };
    const { cache, clock, ask, endedWith } = await slowSource(fleet, defaults, () => 600);
    await ask(6);
    await clock.advance('2s');
    expect([endedWith('ok').length, endedWith('TIMEOUT').length]).toEqual([3, 3]);
    expect(cache.stats()).toMatchObject({ failures: 0, names: { row: { breaker: 'closed' } } });
    expect(await cache.get('row:5')).toBe('ok');
  });

  scenario('answers a burst far beyond ten thousand keys', async (fleet) => {
    const { cache } = await fleet.start({ defaults: { timeout: '5m' } });
    const count = fleet.hasRedis ? 12_000 : 50_000;
    const reads = times(count, (id) =>
      cache.getOrLoad(`row:${id}`, () => new Promise((resolve) => setImmediate(resolve, 'ok'))),
    );
    expect(new Set(await Promise.all(reads))).toEqual(new Set(['ok']));
  });
}
