import { expect } from '@jest/globals';
import type { Scenario } from '../support/fleet.js';
import { Row } from '../support/row.js';
import { untilStored } from './redis-state.js';
import type { Side } from './side.js';

/** What the old release lacks does it no harm, and reaches what it has stored. */
export function newFeatures(scenario: Scenario, old: Side, present: Side): void {
  scenario('a compressed entry is a miss for the old release', async (fleet) => {
    const [a, b] = [await present.start(fleet), await old.start(fleet)];
    const row = Object.assign(new Row(), { value: 'long '.repeat(1000) });
    await a.cache.set(row.key, row.value, { compress: true });
    expect([await row.read(b), row.loads]).toEqual([row.value, 1]);
  });

  for (const policy of [{}, { tags: ['rows'] }]) {
    scenario(`clearing a partition reaches the old release's entry with ${JSON.stringify(policy)}`, async (fleet) => {
      const [ann, bob] = [{ partition: () => 'ann' }, { partition: () => 'bob' }];
      const row = new Row(policy);
      await row.readOn(await old.start(fleet, ann), await old.start(fleet, bob));
      await untilStored(fleet, 2);
      row.value = 'v2';
      await (await present.start(fleet)).cache.clear({ partition: 'ann' });
      expect(await row.readOn(await present.start(fleet, ann), await present.start(fleet, bob))).toEqual(['v2', 'v1']);
    });
  }
}
