import { expect, it } from '@jest/globals';
import DataLoader from 'dataloader';
import { start } from '../nest/harness.js';

it('does not store a row that a DataLoader remembers from before an invalidation', async () => {
  const { cache } = await start({});
  let price = 1;
  const loader = new DataLoader(async (ids: readonly number[]) => ids.map(() => price));
  const read = (id: number) => cache.getOrLoad(`price:${id}`, () => loader.load(id));
  await loader.load(1);
  expect([await read(1), await cache.get('price:1')]).toEqual([1, 1]);
  price = 2;
  await cache.delete('price:1');
  expect([await read(1), await read(2)]).toEqual([1, 2]);
  expect(await cache.getMany(['price:1', 'price:2'])).toEqual([undefined, 2]);
});

it('goes by the age of the row, and not of the DataLoader', async () => {
  const { cache } = await start({});
  const cacheMap = new Map();
  const newLoader = () => new DataLoader(async (ids: readonly number[]) => ids, { cacheMap });
  const early = newLoader();
  await early.load(1);
  await cache.delete('row:1');
  await cache.getOrLoad('old', () => newLoader().load(1));
  await cache.getOrLoad('new', () => early.loadMany([2, 2]));
  expect(await cache.getMany(['old', 'new'])).toEqual([undefined, [2, 2]]);
});

it('takes a row that other code has primed for old, since nothing says when it was read', async () => {
  const { cache } = await start({});
  const loader = new DataLoader(async (ids: readonly number[]) => ids.map(() => 'new'));
  await cache.delete('row:1');
  loader.prime(1, 'read before the delete');
  await cache.getOrLoad('row:1', () => loader.load(1));
  expect(await cache.get('row:1')).toBeUndefined();
});
