import { expect } from '@jest/globals';
import type { Scenario } from '../support/fleet.js';
import { heardBy, untilStored } from '../support/instance.js';
import { times } from '../support/row.js';

/** Spellings that a database may take for one. */
const SPELLINGS = [
  ['A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11', 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'],
  ['My-Slug', 'my-sluG'],
  ['ÉCOLE', 'école'],
  ['ΟΔΟΣ', 'οδοσ'],
  ['STRASSE', 'straße'],
  ['İzmir', 'izmir'],
  ['Long'.repeat(500), 'lonG'.repeat(500)],
  [`#${'A'.repeat(43)}`, `#${'a'.repeat(43)}`],
].flatMap(([one, other], at) => [
  [one, other],
  [`${other}${at}`, `${one}${at}`],
]) as [string, string][];

export function letterCase(scenario: Scenario): void {
  scenario('matches a tag in any case, on loaded, set and nested entries', async (fleet) => {
    const [a, b] = await fleet.pair();
    let value = 'old';
    const read = ({ cache }: typeof a) =>
      Promise.all(
        SPELLINGS.flatMap(([tag], at) => [
          cache.getOrLoad(`outer:${at}`, () => cache.getOrLoad(`inner:${at}`, () => value, { tags: () => [tag] })),
          cache.getOrLoad(`set:${at}`, () => value),
        ]),
      );
    for (const [at, [tag]] of SPELLINGS.entries()) await a.cache.set(`set:${at}`, 'old', { tags: [tag] });
    await read(a);
    await untilStored(a);
    value = 'new';
    expect(new Set(await read(a))).toEqual(new Set(['old']));
    await heardBy([a, b], () => b.cache.invalidateTags(SPELLINGS.map(([, tag]) => tag)));
    expect(new Set([...(await read(b)), ...(await read(a))])).toEqual(new Set(['new']));
  });

  scenario("matches an id in any case, in a filter's source and in its additions", async (fleet) => {
    const { cache } = await fleet.start();
    const options = { capacity: 100, errorRate: 1e-9 };
    const held = SPELLINGS.map(([id]) => id);
    const built = await cache.createBloomFilter('built', { ...options, source: () => held });
    const added = await cache.createBloomFilter('added', { ...options, source: () => [] });
    await added.add(held);
    for (const filter of [built, added]) {
      expect(await Promise.all(SPELLINGS.map(([, id]) => filter.mightContain(id)))).not.toContain(false);
      expect(await filter.mightContain('Stranger')).toBe(false);
    }
  });

  scenario('shows and counts a tag once, as it was written', async (fleet) => {
    const { cache, events } = await fleet.start();
    const tagsOf = (row: number) => times(1000, (at) => `Tag:${row}:${at}`);
    const inner = (row: number) => cache.getOrLoad(`inner:${row}`, () => row, { tags: tagsOf(row) });
    await cache.getOrLoad('outer', () => Promise.all(times(10, inner)));
    expect((await cache.inspect('inner:0'))[0]!.tags).toEqual(tagsOf(0));
    expect((await cache.inspect('outer'))[0]!.tags).toHaveLength(10_000);
    await cache.invalidateTags(['One', 'two']);
    expect(events.findLast(({ type }) => type === 'invalidation')).toMatchObject({ tags: ['One', 'two'] });
  });

  scenario('keeps keys and partitions apart that differ only in case', async (fleet) => {
    const { cache } = await fleet.start();
    const read = (tenant: string, key: string, value: string) =>
      cache.withPartition(tenant, () => cache.getOrLoad(key, () => value));
    expect([await read('Ann', 'k', '1'), await read('ann', 'k', '2'), await read('ann', 'K', '3')].join('')).toBe(
      '123',
    );
    await cache.clear({ partition: 'Ann' });
    expect([await read('Ann', 'k', 'new'), await read('ann', 'k', 'new')]).toEqual(['new', '2']);
  });
}
