import { expect } from '@jest/globals';
import type { Scenario } from '../support/fleet.js';
import { untilInvalidated } from '../support/instance.js';
import { Row } from '../support/row.js';
import { untilStored } from './redis-state.js';
import type { Side } from './side.js';

const LONG = 'x'.repeat(2000);

/** A tag matches wherever the old release alone would match it, and elsewhere as far as either side can tell. */
export function letterCase(scenario: Scenario, old: Side, present: Side): void {
  // Who stores, who invalidates, who reads, and the pairs of a stored and an invalidated tag.
  const same = [
    ['Ab', 'Ab'],
    [`A${LONG}`, `A${LONG}`],
  ];
  const cases: [Side, Side, Side, string[][]][] = [
    [old, present, old, [...same, ['ab', 'AB']]],
    [present, old, old, [...same, ['AB', 'ab']]],
    [old, present, present, [...same, ['Ab', 'aB'], ['É', 'é']]],
    [present, old, present, [...same, ['Ab', 'aB'], ['é', 'É']]],
  ];
  for (const [storer, invalidator, reader, pairs] of cases) {
    scenario(`stored by ${storer.name}, invalidated by ${invalidator.name}, read by ${reader.name}`, async (fleet) => {
      const [a, b, c] = [await storer.start(fleet), await invalidator.start(fleet), await reader.start(fleet)];
      const rowsOf = (tier: string) => pairs.map(([tag], at) => new Row({ tags: [`${at}${tag}`] }, `${tier}:${at}`));
      const [inL1, inRedis] = [rowsOf('l1'), rowsOf('redis')];
      const rows = [...inL1, ...inRedis];
      for (const row of rows) await row.read(a);
      await untilStored(fleet, rows.length);
      for (const row of rows) row.value = 'v2';
      for (const row of inL1) expect(await row.read(c)).toBe('v1');
      await b.cache.invalidateTags(pairs.map(([, tag], at) => `${at}${tag}`));
      await untilInvalidated(c);
      for (const row of rows) expect([row.key, await row.read(c)]).toEqual([row.key, 'v2']);
    });
  }

  for (const builder of [old, present]) {
    scenario(`ids match in a filter that ${builder.name} built, whoever adds to it`, async (fleet) => {
      const options = { capacity: 100, errorRate: 1e-9, source: () => ['UPPER', 'lower', 'Mixed'] };
      const filterOf = async (side: Side) => (await side.start(fleet)).cache.createBloomFilter('ids', options);
      await filterOf(builder);
      const [ofOld, ofPresent] = [await filterOf(old), await filterOf(present)];
      await ofOld.add(['OLD', 'OldMixed']);
      await ofPresent.add('New');
      const refusedBy = async (filter: typeof ofOld, ids: string[]) => {
        const answers = await Promise.all(ids.map((id) => filter.mightContain(id)));
        return ids.filter((_, at) => !answers[at]);
      };
      const written = ['UPPER', 'lower', 'Mixed', 'OLD', 'OldMixed', 'New', 'Stranger'];
      expect(await refusedBy(ofOld, [...written, 'new'])).toEqual(['Stranger']);
      expect(await refusedBy(ofPresent, [...written, 'upper', 'LOWER', 'Old', 'nEW'])).toEqual(['Stranger']);
    });
  }
}
