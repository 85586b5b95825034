import { expect } from '@jest/globals';
import type { Scenario } from '../support/fleet.js';
import { Row, times } from '../support/row.js';

/** What the cache tells about itself. */
export function observation(scenario: Scenario): void {
  scenario('counts hits, misses and loads, in total and for each name', async (fleet) => {
    const a = await fleet.start();
    const row = new Row();
    await Promise.all(times(3, () => row.read(a)));
    await row.readOn(a, a);
    await a.cache.getOrLoad('plain', () => 1);
    const { names, ...totals } = a.cache.stats();
    expect(names.row).toMatchObject({ misses: 3, coalesced: 2, loads: 1, memoryHits: 2, redisHits: 0 });
    expect(names.default).toMatchObject({ misses: 1, loads: 1 });
    expect(totals).toMatchObject({ misses: 4, loads: 2, memoryHits: 2, running: 0, memory: { entries: 2 } });
  });

  scenario('lists the hottest keys first', async (fleet) => {
    const a = await fleet.start();
    for (const reads of [3, 9, 6]) await new Row({}, `row:${reads}`).readOn(...times(reads + 1, () => a));
    expect(a.cache.hotKeys(2)).toEqual([
      { key: 'row:9', hits: 9 },
      { key: 'row:6', hits: 6 },
    ]);
  });

  scenario('announces loads, failures and invalidations', async (fleet) => {
    const a = await fleet.start();
    const row = new Row();
    await row.read(a);
    await a.cache.delete(row.key);
    row.value = new Error('database down');
    await expect(row.read(a)).rejects.toBe(row.value);
    expect(a.events.filter((event) => event.type !== 'connection')).toMatchObject([
      { type: 'load', name: 'row', keys: [row.key] },
      { type: 'invalidation', origin: 'local', keys: [row.key] },
      { type: 'failure', name: 'row', error: row.value },
    ]);
  });
}
