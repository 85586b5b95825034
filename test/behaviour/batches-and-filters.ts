import { expect } from '@jest/globals';
import type { Scenario } from '../support/fleet.js';
import { untilInvalidated, type Instance } from '../support/instance.js';
import { Row, times } from '../support/row.js';
import { until } from '../support/until.js';

/** A table in which only odd ids exist. */
class Table {
  version = 'v1';
  readonly asked: number[] = [];
  gate: Promise<unknown> | undefined;

  read({ cache }: Instance, ids: number[]) {
    const load = async (missing: number[]) => {
      const rows = new Map(missing.filter((id) => id % 2).map((id) => [id, `${id} ${this.version}`]));
      this.asked.push(...missing);
      await this.gate;
      return rows;
    };
    return cache.getOrLoadMany(ids, load, { key: (id) => `row:${id}`, tags: ['rows'] });
  }
}

const IDS = times(200, Number);
const expected = (version: string) => IDS.map((id) => (id % 2 ? `${id} ${version}` : undefined));

/** The calls that touch many keys, and so many Cluster slots, at once. */
export function batchesAndFilters(scenario: Scenario): void {
  scenario('gives one slot for each id, loads each once, and shares entries with single reads', async (fleet) => {
    const [a, b] = await fleet.pair();
    const table = new Table();
    expect(await Promise.all([table.read(a, IDS), table.read(b, IDS)])).toEqual([expected('v1'), expected('v1')]);
    expect(table.asked.sort((x, y) => x - y)).toEqual(IDS);
    expect(await b.cache.getOrLoad('row:7', () => 'loaded again')).toBe('7 v1');
    expect(await table.read(a, [3, 1, 3])).toEqual(['3 v1', '1 v1', '3 v1']);
    expect(await table.read(a, [])).toEqual([]);
  });

  scenario("leaves no error unhandled where one id's hit cannot be copied and another's load fails", async (fleet) => {
    class Money {
      readonly #cents = 1;
      get cents() {
        return this.#cents;
      }
    }
    let decode = () => new Money();
    const { cache } = await fleet.start({
      types: [{ type: Money, encode: (money: Money) => money.cents, decode: () => decode() }],
    });
    await cache.set('money:2', new Money());
    expect(await cache.get('money:2')).toBeInstanceOf(Money);
    decode = () => {
      throw new Error('cannot decode');
    };
    const load = () => Promise.reject(new Error('cannot load'));
    await expect(cache.getOrLoadMany([1, 2], load, { key: (id) => `money:${id}` })).rejects.toThrow('cannot decode');
    // An unhandled rejection fails the test.
    await until(() => cache.stats().failures === 1);
    await new Promise(setImmediate);
  });

  scenario('keeps a batch that a tag overtook out of every tier', async (fleet) => {
    const [a, b] = await fleet.pair();
    const table = new Table();
    table.gate = untilInvalidated(a);
    const slow = table.read(a, IDS);
    await until(() => table.asked.length === IDS.length);
    table.version = 'v2';
    await b.cache.invalidateTags('rows');
    await slow;
    expect([await table.read(b, IDS), await table.read(a, IDS)]).toEqual([expected('v2'), expected('v2')]);
  });

  scenario('builds a Bloom filter once, and lets through only what was built in or added', async (fleet) => {
    const [a, b] = await fleet.pair();
    let builds = 0;
    const options = { capacity: 10_000, probeRate: 0, source: () => (builds++, IDS) };
    for (const { cache } of new Set([a, b])) await cache.createBloomFilter('rows', options);
    const row = (id: number) => new Row({ bloom: { name: 'rows', id, absent: () => 'absent' } }, `row:${id}`);
    expect([await row(7).read(b), await row(900).read(b), builds]).toEqual(['v1', 'absent', 1]);
    await a.cache.bloomFilter('rows').add(900);
    expect(await row(900).read(b)).toBe('v1');
    await b.cache.bloomFilter('rows').rebuild();
    expect(await a.cache.bloomFilter('rows').mightContain('7')).toBe(true);
  });

  scenario('shares one rate limit among the instances', async (fleet) => {
    const [a, b] = await fleet.pair();
    const outcomes = [];
    for (const [index, instance] of [a, b, a, b].entries()) {
      const row = new Row({ rateLimit: { perSecond: 0.001, burst: 3 } }, `row:${index}`);
      outcomes.push(await row.read(instance).catch((error) => error.code));
    }
    expect(outcomes).toEqual(['v1', 'v1', 'v1', 'RATE_LIMITED']);
  });
}
