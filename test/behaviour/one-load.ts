import { expect } from '@jest/globals';
import { ManualClock } from '../../libs/cache-guard/src/integrations/testing/manual-clock.js';
import type { Scenario } from '../support/fleet.js';
import { Row, times } from '../support/row.js';
import { until } from '../support/until.js';

/** However many callers miss a key, one loader runs. */
export function oneLoad(scenario: Scenario): void {
  for (const policy of [{}, { logicalTtl: '1m' }, { strategy: 'refresh-ahead' as const }, { memory: false }]) {
    scenario(`makes one load for 500 callers under ${JSON.stringify(policy)}`, async (fleet) => {
      const [a, b] = await fleet.pair();
      const row = new Row(policy);
      const release = row.holdNextLoad();
      const reads = Promise.all(times(500, (index) => row.read(index % 2 ? a : b)));
      await until(() => row.loads > 0);
      release();
      expect(await reads).toEqual(times(500, () => 'v1'));
      expect(row.loads).toBe(1);
    });
  }

  scenario("gives all callers the loader's very error, and loads again on the next call", async (fleet) => {
    const a = await fleet.start();
    const error = new Error('database down');
    const row = Object.assign(new Row(), { value: error as unknown });
    const outcomes = await Promise.all(times(5, () => row.read(a).catch((thrown) => thrown)));
    expect(outcomes.filter((outcome) => outcome === error)).toHaveLength(5);
    expect(row.loads).toBe(1);
    row.value = 'v2';
    expect(await row.read(a)).toBe('v2');
  });

  scenario('ends the wait for a loader that never settles at timeout, and frees the key', async (fleet) => {
    const clock = new ManualClock();
    const a = await fleet.start({ clock });
    let signal: AbortSignal | undefined;
    const hang = (context: { signal: AbortSignal }) => ((signal = context.signal), new Promise(() => undefined));
    const codes: string[] = [];
    times(3, () => a.cache.getOrLoad('key', hang, { timeout: '4s' }).catch((error) => codes.push(error.code)));
    await until(() => signal);
    await clock.advance(3999);
    expect([codes, signal!.aborted]).toEqual([[], false]);
    await clock.advance(1);
    await until(() => codes.length === 3);
    expect([codes, signal!.aborted]).toEqual([['TIMEOUT', 'TIMEOUT', 'TIMEOUT'], true]);
    expect(await a.cache.getOrLoad('key', () => 'v2')).toBe('v2');
  });

  scenario('does not let a load that timed out overwrite the next one', async (fleet) => {
    const clock = new ManualClock();
    const [a, b] = await fleet.pair({ clock });
    const row = new Row({ timeout: '4s' });
    const late = await row.beginSlowRead(a);
    await clock.advance('4s');
    row.value = 'v2';
    expect(await row.read(a)).toBe('v2');
    await expect(late.finish()).rejects.toMatchObject({ code: 'TIMEOUT' });
    await a.cache.get('a round trip');
    expect(await row.readOn(a, b)).toEqual(['v2', 'v2']);
  });

  scenario("does not hold up one key for another's load", async (fleet) => {
    const a = await fleet.start();
    const slow = await new Row().beginSlowRead(a);
    expect(await a.cache.getOrLoad('row:2', () => 'other')).toBe('other');
    expect(await slow.finish()).toBe('v1');
  });
}
