import { describe, expect, it } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { BloomSource } from 'nestjs-cache-guard';
import { until } from '../support/until.js';
import { NO_POLLING, PRODUCTS, useShop } from './shop.js';

const shop = useShop();
const addTo = { bloom: 'ids', id: (row: any) => row.id };
const insert = (from: number, to: number) =>
  shop.sql('INSERT INTO products (id) SELECT generate_series($1::int, $2::int)', [from, to]);

@Injectable()
class Ids {
  @BloomSource('ids', { capacity: 200_000, errorRate: 1e-9 })
  async all() {
    return (await shop.sql('SELECT id FROM products')).map(({ id }) => id);
  }
}

describe.each([
  ['Redis', {}],
  ['no Redis', { redis: undefined }],
])('with %s', (_, options) => {
  async function start(table = {}) {
    const tables = { products: { ...PRODUCTS, addTo, ...table } };
    const instance = await shop.start({ ...NO_POLLING, tables }, { options, providers: [Ids] });
    const passes = (id: number) => instance.cache.bloomFilter('ids').mightContain(id);
    await until(async () => !(await passes(0)));
    return { ...instance, passes };
  }

  it('an inserted or renumbered row passes the filter of each instance, and a deleted one adds nothing', async () => {
    const added: number[] = [];
    const [a, b] = [
      await start(),
      await start({ addTo: { ...addTo, id: (row: any) => (added.push(row.id), row.id) } }),
    ];
    await shop.sql(
      'INSERT INTO products VALUES (3); UPDATE products SET id = 4 WHERE id = 2; DELETE FROM products WHERE id = 1',
    );
    for (const { service, passes } of [b, a]) {
      await service.sync();
      expect(await Promise.all([3, 4, 5].map(passes))).toEqual([true, true, false]);
    }
    expect(added).not.toContain(1);
  });

  it('the filter makes no probes', async () => {
    const { cache } = await start();
    expect(await cache.getOrLoad('row:7', () => 'loaded', { bloom: { name: 'ids', id: 7 } })).toBeUndefined();
  });

  it('thousands of rows invalidate their own entries and no others', async () => {
    const a = await start();
    await a.cache.set('unrelated', 1);
    await a.invalidated();
    await insert(3, 3502);
    expect(await a.invalidated()).toHaveLength(3500 + 1);
    expect([await a.cache.get('unrelated'), await a.passes(3502), await a.passes(3503)]).toEqual([1, true, false]);
    expect(await a.invalidated()).toEqual([]);
  });

  it('too many rows to name clear the cache, and pass the filter until it has been rebuilt', async () => {
    const [a, b] = [await start(), await start()];
    await Promise.all([a.price(100_003), b.price(100_003)]);
    await shop.sql('INSERT INTO products (id, price) SELECT generate_series(3, 100003), 7');
    for (const each of [a, b]) {
      await each.service.sync();
      expect([await each.price(100_003), await each.passes(100_003)]).toEqual([7, true]);
    }
    await until(async () => (await a.clock.advance(2000), !(await a.passes(0))));
    expect(await a.passes(100_003)).toBe(true);
  }, 60_000);

  it.each([
    ['throws', (row: any) => (row.id === 1 ? row.secret.length : `product:${row.id}`), 'TypeError at '],
    ['returns a number', (row: any) => (row.id === 1 ? 1 : `product:${row.id}`), 'must return a string'],
  ])('a row whose function %s clears the cache, is logged once, and holds up nothing', async (_, tags, cause) => {
    const a = await start({ tags });
    for (const price of [1, 2]) {
      await shop.sql('UPDATE products SET price = $1', [price]);
      expect(await a.invalidated()).toBe('everything');
    }
    expect(a.logs).toEqual([expect.stringContaining(cause)]);
    await shop.sql('DELETE FROM products WHERE id = 2');
    expect([await a.invalidated(), await a.invalidated()]).toEqual([['product:2'], []]);
  });

  it('a row whose id cannot be told is not refused', async () => {
    const a = await start({ addTo: { bloom: 'ids', id: (row: any) => row.sku } });
    await insert(3, 3);
    expect([await a.invalidated(), await a.passes(3)]).toEqual([['category:null', 'product:3'], true]);
    expect(a.logs).toEqual([expect.stringContaining('Is its column in "columns"?')]);
  });
});

it('an instance that lacks the filter does not leave the others refusing a row', async () => {
  const options = { ...NO_POLLING, tables: { products: { ...PRODUCTS, addTo } } };
  const [api, worker] = [await shop.start(options, { providers: [Ids] }), await shop.start(options)];
  await until(async () => !(await api.cache.bloomFilter('ids').mightContain(3)));
  await insert(3, 3);
  await worker.service.sync();
  expect(await api.cache.bloomFilter('ids').mightContain(3)).toBe(true);
  expect(worker.logs).toEqual([expect.stringContaining('There is no Bloom filter named "ids"')]);
});

describe('memory stays bounded', () => {
  const counting = () => {
    const seen = { rows: 0, table: { columns: ['id'], tags: (row: any) => (seen.rows++, `product:${row.id}`) } };
    return seen;
  };

  it('for a large transaction, of which only the first rows are recorded', async () => {
    await shop.sql('CREATE TABLE big (id integer) PARTITION BY LIST (id); CREATE TABLE rest PARTITION OF big DEFAULT');
    const seen = counting();
    const a = await shop.start({ ...NO_POLLING, tables: { big: seen.table } });
    await shop.sql('INSERT INTO big SELECT generate_series(1, 120000)');
    expect(await shop.sql(`SELECT count(*)::integer FROM ${await shop.changes()} WHERE source LIKE '%big"'`)).toEqual([
      { count: 100_001 },
    ]);
    expect([await a.invalidated(), seen.rows, await a.invalidated()]).toEqual(['everything', 0, []]);
  }, 120_000);

  it('for a backlog of many transactions', async () => {
    const seen = counting();
    const a = await shop.start({ ...NO_POLLING, tables: { products: seen.table } });
    for (const from of [100_000, 200_000]) await insert(from, from + 60_000);
    expect([await a.invalidated(), seen.rows, await a.invalidated()]).toEqual(['everything', 0, []]);
  }, 120_000);
});
