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
