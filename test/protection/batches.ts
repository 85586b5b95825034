import { expect } from '@jest/globals';
import { NotFoundException } from '@nestjs/common';
import type { Scenario } from '../support/fleet.js';
import { times } from '../support/row.js';
import { until } from '../support/until.js';
import { failing, outcome, Source } from './source.js';

const key = (id: number) => `row:${id}`;

/** A table of the rows with odd ids, which notes what it is asked for. */
function table(source?: Source) {
  const asked: number[][] = [];
  const load = async (ids: number[]) => {
    asked.push(ids);
    await source?.query(undefined);
    return new Map(ids.filter((id) => id % 2).map((id) => [id, { id }]));
  };
  return { asked, load };
}

export function batches(scenario: Scenario): void {
  scenario('gives one slot for each id, in order, and remembers the missing ones', async (fleet) => {
    const [a, b] = await fleet.pair();
    const { asked, load } = table();
    for (const { cache } of [a, a, a, b]) {
      const rows = await cache.getOrLoadMany([3, 2, 1, 3], load, { key });
      expect(rows).toEqual([{ id: 3 }, undefined, { id: 1 }, { id: 3 }]);
      expect(rows[0]).not.toBe(rows[3]);
    }
    expect(asked).toEqual([[3, 2, 1]]);
    expect(await a.cache.getOrLoadMany([], load, { key })).toEqual([]);
  });

  scenario('loads no id twice for overlapping batches and single reads', async (fleet) => {
    const [a, b] = await fleet.pair();
    const source = new Source();
    const { asked, load } = table(source);
    const first = a.cache.getOrLoadMany([1, 3, 5], load, { key });
    await until(() => source.queries === 1);
    const second = b.cache.getOrLoadMany([5, 3, 7], load, { key });
    const single = b.cache.getOrLoad(key(1), failing);
    await until(() => source.queries === 2);
    source.open();
    expect([...(await first), ...(await second), await single].map((row) => row!.id)).toEqual([1, 3, 5, 5, 3, 7, 1]);
    expect(asked).toEqual([[1, 3, 5], [7]]);
  });

  scenario('takes one call, one slot and one token for a thousand ids', async (fleet) => {
    const { cache } = await fleet.start();
    const { asked, load } = table();
    const policy = { key, concurrency: 1, queue: 0, rateLimit: { perSecond: 0.01, burst: 1 } };
    const rows = await cache.getOrLoadMany(times(1000, Number), load, policy);
    expect(rows.filter(Boolean)).toHaveLength(500);
    expect(asked.map((ids) => ids.length)).toEqual([1000]);
  });

  scenario('fences each id against an invalidation during the load', async (fleet) => {
    const [a, b] = await fleet.pair();
    const source = new Source();
    const { asked, load } = table(source);
    const policy = { key, tags: (row: any) => [`tag:${row?.id}`] };
    const read = a.cache.getOrLoadMany([1, 3, 5], load, policy);
    await until(() => source.queries === 1);
    await Promise.all([b.cache.delete(key(1)), b.cache.invalidateTags('tag:5')]);
    source.open();
    await read;
    await b.cache.getOrLoadMany([1, 3, 5], load, policy);
    expect(asked[1]).toEqual([1, 5]);
  });

  scenario("takes a single read's 404 as a missing id, and its own loader's as an error", async (fleet) => {
    const { cache } = await fleet.start();
    const notFound = () => Promise.reject(new NotFoundException());
    await outcome(cache.getOrLoad(key(1), notFound));
    expect(await cache.getOrLoadMany([1], failing, { key })).toEqual([undefined]);
    await expect(cache.getOrLoadMany([3, 5], notFound, { key })).rejects.toBeInstanceOf(NotFoundException);
    expect(await cache.getOrLoadMany([3], table().load, { key })).toEqual([{ id: 3 }]);
  });

  for (const error of [new NotFoundException(), new Error('malformed id')]) {
    scenario(`keeps one id's ${error.constructor.name} from those who share the batch's other ids`, async (fleet) => {
      const { cache } = await fleet.start();
      const load = (ids: number[]) => (ids.includes(9) ? Promise.reject(error) : table().load(ids));
      const reads = await Promise.allSettled([
        cache.getOrLoadMany([1, 9], load, { key }),
        cache.getOrLoadMany([1, 3], load, { key }),
        cache.getOrLoad(key(1), () => ({ id: 1 })),
      ]);
      expect(reads).toMatchObject([{ reason: error }, { value: [{ id: 1 }, { id: 3 }] }, { value: { id: 1 } }]);
    });
  }

  scenario('makes a few loads, not one each, for a hundred equal batches while the source is down', async (fleet) => {
    const { cache } = await fleet.start();
    const outcomes = await Promise.all(times(100, () => outcome(cache.getOrLoadMany([1, 2, 3], failing, { key }))));
    expect([new Set(outcomes), cache.stats().loads]).toEqual([new Set(['down']), 3]);
  });

  scenario('asks the Bloom filter about each id', async (fleet) => {
    const { cache } = await fleet.start();
    await cache.createBloomFilter('rows', { capacity: 100, probeRate: 0, source: () => [1, 3] });
    const { asked, load } = table();
    const rows = await cache.getOrLoadMany([1, 9, 3], load, { key, bloom: { name: 'rows' } });
    expect([rows, asked]).toEqual([[{ id: 1 }, undefined, { id: 3 }], [[1, 3]]]);
  });

  scenario('refuses a loader that returns no Map, and a policy with no key', async (fleet) => {
    const { cache } = await fleet.start();
    await expect(cache.getOrLoadMany([1], async () => [] as any, { key })).rejects.toThrow(/must return a Map/);
    await expect(cache.getOrLoadMany([1], table().load, {} as any)).rejects.toThrow(/"key" of getOrLoadMany/);
  });
}
