import { describe, expect, it, jest } from '@jest/globals';
import { EVERYTHING, INDEPENDENT } from './dependencies.js';
import { DependencyCollector } from './dependency-collector.js';

const version = { epoch: 'e', stamp: 1 };
const proofOf = (...keys: string[]) => ({ version, generations: new Map(keys.map((key) => [key, 'g'])) });
const prove = async () => proofOf();

describe('a dependency collector', () => {
  it('lists the keys and tags at every depth, and merges their proofs', async () => {
    const collector = new DependencyCollector(1);
    collector.add('a', { tags: ['t'], builtFrom: ['deep'] }, async () => proofOf('a', 'deep'));
    collector.add('b', { tags: ['t', 'u'], builtFrom: [] }, async () => proofOf('b'));
    expect(collector.dependencies).toEqual({ tags: ['t', 'u'], builtFrom: ['a', 'deep', 'b'] });
    expect(await collector.proof).toEqual(proofOf('a', 'deep', 'b'));
  });

  it('skips an entry that is read again, but not another entry of its key', () => {
    const collector = new DependencyCollector(1);
    const counted = jest.fn(prove);
    for (const entry of [INDEPENDENT, INDEPENDENT, { tags: ['t'], builtFrom: [] }]) collector.add('a', entry, counted);
    expect([counted.mock.calls.length, collector.dependencies.tags]).toEqual([2, ['t']]);
  });

  it.each([
    [1, 10_000, 'builtFrom'],
    [1, 10_000, 'tags'],
    [1000, 250, 'builtFrom'],
  ] as const)('for %i entries lists %i in %s, and then depends on everything', async (entries, limit, list) => {
    const collector = new DependencyCollector(entries);
    collector.add('0', { ...INDEPENDENT, [list]: Array.from({ length: limit }, (_, index) => `${index}`) }, prove);
    expect(collector.dependencies[list]).toHaveLength(limit);
    collector.add('0', { ...INDEPENDENT, [list]: ['one more'] }, prove);
    expect([collector.dependencies.builtFrom, await collector.proof]).toEqual([EVERYTHING, undefined]);
  });

  it.each([
    [99, ['a']],
    [100, EVERYTHING],
  ])('inside %i other loads is built from %p', (depth, builtFrom) => {
    const collector = new DependencyCollector(1, depth);
    collector.add('a', INDEPENDENT, prove);
    expect(collector.dependencies.builtFrom).toEqual(builtFrom);
  });

  it('depends on everything for good once it has read an entry that does', () => {
    const collector = new DependencyCollector(1);
    collector.add('a', { tags: [], builtFrom: EVERYTHING }, prove);
    collector.add('b', INDEPENDENT, prove);
    expect(collector.dependencies.builtFrom).toBe(EVERYTHING);
  });
});
