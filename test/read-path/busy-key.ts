import { expect } from '@jest/globals';
import { gate } from '../support/gate.js';
import type { Scenario } from '../support/fleet.js';
import { heardBy } from '../support/instance.js';
import { ROW_INVALIDATIONS } from '../support/page.js';
import { Row } from '../support/row.js';

// More than the 64 slots of a name.
const WRITES = 80;

/** Every write outdates the load before it, and no load ends until the writes have. */
export function busyKey(scenario: Scenario): void {
  for (const name of ['delete', 'expire', 'invalidateTags'] as const) {
    for (const place of ['here', 'elsewhere']) {
      scenario(`leaves slots for other keys under ${name} ${place}, and gives nobody an old value`, async (fleet) => {
        const [a, b] = await fleet.pair();
        const row = Object.assign(new Row({ tags: ['rows'] }), { value: 0 });
        const database = gate();
        fleet.atEnd(database.open);
        const load = async () => (await Promise.all([row.load(), database.opened]))[0];
        const reads = [];
        for (; row.value < WRITES; row.value++) {
          await heardBy([a], () => ROW_INVALIDATIONS[name](place === 'here' ? a : b, row));
          reads.push(a.cache.getOrLoad(row.key, load, row.policy));
          for (const trip of [1, 2]) await a.cache.get(`round trip ${trip}`);
        }
        expect(row.loads).toBeLessThanOrEqual(4);
        expect(await new Row({}, 'row:2').read(a)).toBe('v1');
        database.open();
        expect((await Promise.all(reads)).filter((value, askedAt) => value < askedAt)).toEqual([]);
      });
    }
  }
}
