import { expect } from '@jest/globals';
import { NotFoundException } from '@nestjs/common';
import type { Scenario } from '../support/fleet.js';
import { Row, times } from '../support/row.js';
import { until } from '../support/until.js';
import { outcome, Source } from './source.js';

const ids = (count: number, from = 1) => times(count, (index) => index + from);

export function missingData(scenario: Scenario): void {
  scenario('caches a 404 with its class and body, under its tags', async (fleet) => {
    const [a, b] = await fleet.pair();
    const row = new Row({ tags: (result) => (result === undefined ? ['absent'] : []) });
    row.value = new NotFoundException('no such row');
    for (const instance of [a, a, b]) {
      const error = await row.read(instance).catch((thrown) => thrown);
      expect(error).toBeInstanceOf(NotFoundException);
      expect(error.getResponse()).toEqual(row.value.getResponse());
    }
    expect(row.loads).toBe(1);
    row.value = 'created';
    await a.cache.invalidateTags('absent');
    expect(await row.read(a)).toBe('created');
  });

  scenario('does not cache missing data with notFoundTtl 0', async (fleet) => {
    const instance = await fleet.start();
    const row = new Row({ notFoundTtl: 0 });
    for (row.value of [null, undefined, new NotFoundException(), null]) await outcome(row.read(instance));
    expect(row.loads).toBe(4);
  });

  scenario('keeps a scan of missing ids from the loader, and stores nothing for it', async (fleet) => {
    const [a, b] = await fleet.pair();
    let builds = 0;
    const options = { capacity: 2000, probeRate: 0, source: () => (builds++, ids(2000)) };
    await Promise.all([...new Set([a, b])].map(({ cache }) => cache.createBloomFilter('rows', options)));
    expect(builds).toBe(1);
    const read = (id: number) =>
      b.cache.getOrLoad(`row:${id}`, () => 'loaded', { bloom: { name: 'rows', id, absent: () => 'absent' } });
    const scan = await Promise.all(ids(5000, 1e6).map(read));
    const loaded = scan.filter((value) => value === 'loaded').length;
    expect(loaded).toBeLessThan(15);
    expect(b.cache.stats()).toMatchObject({ bloomRejections: 5000 - loaded, memory: { entries: loaded } });
    expect(new Set(await Promise.all(ids(2000).map(read)))).toEqual(new Set(['loaded']));
  });

  scenario('knows an added id everywhere, as text', async (fleet) => {
    const [a, b] = await fleet.pair();
    for (const { cache } of new Set([a, b])) await cache.createBloomFilter('rows', { capacity: 100, source: () => [] });
    expect(await b.cache.bloomFilter('rows').mightContain(7)).toBe(false);
    await a.cache.transaction(async () => {
      await a.cache.bloomFilter('rows').add(7n);
      expect(await b.cache.bloomFilter('rows').mightContain(7)).toBe(false);
    });
    expect(await b.cache.bloomFilter('rows').mightContain('7')).toBe(true);
  });

  scenario('rebuilds without refusing: drops deleted ids, keeps those added meanwhile, and grows', async (fleet) => {
    const [a, b] = await fleet.pair();
    let rows = ['deleted', 'kept'];
    let database: Source | undefined = undefined;
    async function* source() {
      yield* (await database?.query(rows)) ?? rows;
    }
    for (const { cache } of new Set([a, b])) await cache.createBloomFilter('rows', { capacity: 10, source });
    const filter = b.cache.bloomFilter('rows');
    rows = ['kept', ...ids(5000).map(String)];
    const slow = (database = new Source());
    const rebuilt = a.cache.bloomFilter('rows').rebuild();
    await until(() => slow.queries === 1);
    await filter.add('meanwhile');
    expect(await filter.mightContain('kept')).toBe(true);
    slow.open();
    await rebuilt;
    expect(await Promise.all([...rows, 'meanwhile'].map((id) => filter.mightContain(id)))).not.toContain(false);
    const strangers = await Promise.all(['deleted', ...ids(1000, 1e6)].map((id) => filter.mightContain(id)));
    expect(strangers[0]).toBe(false);
    expect(strangers.filter(Boolean).length).toBeLessThan(6);
  });

  scenario('takes in ids added behind its back at rebuildEvery', async (fleet) => {
    const { cache } = await fleet.start();
    const rows = [1];
    const filter = await cache.createBloomFilter('rows', { capacity: 10, source: () => rows, rebuildEvery: 100 });
    rows.push(2);
    await until(() => filter.mightContain(2));
    expect(await filter.mightContain(3)).toBe(false);
  });

  scenario('answers "maybe" after a source that failed halfway', async (fleet) => {
    const { cache } = await fleet.start();
    function* source() {
      yield 1;
      throw new Error('down');
    }
    await expect(cache.createBloomFilter('rows', { capacity: 10, source })).rejects.toThrow('down');
    expect(await cache.bloomFilter('rows').mightContain(2)).toBe(true);
  });

  scenario('names what is wrong with a filter or an id', async (fleet) => {
    const { cache } = await fleet.start();
    const source = () => [];
    await expect(cache.createBloomFilter('rows', { capacity: 0, source })).rejects.toThrow(/"capacity".*"rows" is 0/);
    await expect(cache.createBloomFilter('rows', { capacity: 1e12, source })).rejects.toThrow(/256 MiB/);
    // This many would fit if each id were asked for in one spelling only.
    await expect(cache.createBloomFilter('rows', { capacity: 129e6, source })).rejects.toThrow(/256 MiB/);
    await expect(cache.getOrLoad('k', () => 1, { bloom: { name: 'rows', id: 1 } })).rejects.toThrow(/no Bloom filter/);
    await cache.createBloomFilter('rows', { capacity: 10, source });
    await expect(cache.createBloomFilter('rows', { capacity: 10, source })).rejects.toThrow(/already/);
    await expect(cache.getOrLoad('k', () => 1, { bloom: { name: 'rows' } })).rejects.toThrow(/set bloom.id/);
  });
}
