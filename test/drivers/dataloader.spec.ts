import { setImmediate as nextTurn } from 'node:timers/promises';
import { describe, expect, it, jest } from '@jest/globals';
import DataLoader from 'dataloader';
import { start } from '../nest/harness.js';
import { gate } from '../support/gate.js';

const echo = async (ids: readonly number[]) => ids;

/** An app that watches DataLoaders, since one of its loads has used one. */
async function startWatching() {
  const app = await start({});
  await app.cache.getOrLoad('first', () => new DataLoader(echo).load(1));
  return app;
}

it('leaves DataLoaders alone until a load uses one, and takes their rows from then for old', async () => {
  const { cache } = await start({});
  const cacheKeyFn = jest.fn((id) => id);
  const loader = new DataLoader(echo, { cacheKeyFn });
  await loader.load(1);
  expect(cacheKeyFn).toHaveBeenCalledTimes(1);
  expect(loader).toHaveProperty('_batchLoadFn', echo);
  await cache.delete('row:1');
  await cache.getOrLoad('row:1', () => loader.load(1));
  expect(await cache.get('row:1')).toBeUndefined();
});

it('does not store a row that a DataLoader remembers from before an invalidation', async () => {
  const { cache } = await startWatching();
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
  const { cache } = await startWatching();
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
  const { cache } = await startWatching();
  const loader = new DataLoader(async (ids: readonly number[]) => ids.map(() => 'new'));
  await cache.delete('row:1');
  loader.prime(1, 'read before the delete');
  await cache.getOrLoad('row:1', () => loader.load(1));
  expect(await cache.get('row:1')).toBeUndefined();
});

/** A DataLoader whose batch function reads `inner`, after a wait. */
const over = (inner, options = {}) =>
  new DataLoader(async (ids: readonly number[]) => (await nextTurn(), inner.loadMany(ids)), options);

/** `prices` remembers 1 for row 1, which has become 2 since. */
async function startWithOldRow() {
  const { cache } = await startWatching();
  let price = 1;
  const prices = new DataLoader(async (ids: readonly number[]) => ids.map(() => price));
  await prices.load(1);
  price = 2;
  await cache.delete('price:1');
  return { cache, prices };
}

describe.each([1, 3])('a chain of %i DataLoaders over one that remembers an old row', (length) => {
  const chain = (inner, options = {}) => Array.from({ length }).reduce((last) => over(last, options), inner) as any;

  it.each([true, false])('has none of the loads stored that share a batch, with cache: %s', async (remembers) => {
    const { cache, prices } = await startWithOldRow();
    const outer = chain(prices, { cache: remembers });
    const reads = [cache.getOrLoad('a', () => outer.load(2)), cache.getOrLoad('b', () => outer.loadMany([1, 2]))];
    expect(await Promise.all(reads)).toEqual([2, [1, 2]]);
    expect(await cache.get('b')).toBeUndefined();
  });

  it.each([{ batch: false }, { maxBatchSize: 2 }])(
    'stores the loads of the other batches, with %j',
    async (options) => {
      const { cache, prices } = await startWithOldRow();
      const outer = chain(prices, options);
      const read = (key, ids) => cache.getOrLoad(key, () => outer.loadMany(ids));
      await Promise.all([read('a', [1, 2]), read('b', [3, 4])]);
      expect(await cache.getMany(['a', 'b'])).toEqual([undefined, [2, 2]]);
    },
  );

  it('has no load stored that joins a batch which was begun outside', async () => {
    const { cache, prices } = await startWithOldRow();
    const asked = gate();
    const outer = over(chain(prices), { batchScheduleFn: (send) => void asked.opened.then(send) });
    const outside = outer.load(2);
    expect([await cache.getOrLoad('a', () => (asked.open(), outer.load(1))), await outside]).toEqual([1, 2]);
    expect(await cache.get('a')).toBeUndefined();
  });

  it('has no load stored that takes a row made from it, on its way or later', async () => {
    const { cache, prices } = await startWithOldRow();
    const outer = chain(prices);
    const read = (key, loader) => cache.getOrLoad(key, () => loader.load(1));
    expect(await Promise.all([outer.load(1), read('early', outer)])).toEqual([1, 1]);
    const further = over(outer);
    await further.load(1);
    expect([await read('late', outer), await read('further', further)]).toEqual([1, 1]);
    expect(await cache.getMany(['early', 'late', 'further'])).toEqual([undefined, undefined, undefined]);
  });

  it('has no load stored whose batch function gives a promise for each row', async () => {
    const { cache, prices } = await startWithOldRow();
    const inner = chain(prices);
    const outer = new DataLoader(async (ids: readonly number[]) => ids.map((id) => inner.load(id)));
    expect(await Promise.all([outer.load(1), cache.getOrLoad('a', () => outer.load(1))])).toEqual([1, 1]);
    await cache.getOrLoad('b', () => outer.load(1));
    expect(await cache.getMany(['a', 'b'])).toEqual([undefined, undefined]);
  });

  it('has a load stored whose batches take only new rows, beside one that takes the old row', async () => {
    const { cache, prices } = await startWithOldRow();
    await prices.load(2);
    const [stale, fresh] = [chain(prices), chain(prices)];
    const read = (key, id) => cache.getOrLoad(key, () => fresh.load(id));
    await Promise.all([stale.load(1), fresh.load(2), read('a', 2), read('b', 3)]);
    expect(await cache.getMany(['a', 'b'])).toEqual([2, 2]);
  });
});

it('stores a load whose batch takes a row that the load itself has read, but no other load', async () => {
  const { cache, prices } = await startWithOldRow();
  const outer = over(prices);
  await cache.getOrLoad('own', async () => {
    await prices.load(2);
    await cache.delete('unrelated');
    return outer.load(2);
  });
  await cache.getOrLoad('other', () => outer.load(2));
  expect(await cache.getMany(['own', 'other'])).toEqual([2, undefined]);
});

it('stores a load whose row comes from a batch that reads what it has primed', async () => {
  const { cache, prices } = await startWithOldRow();
  const outer = new DataLoader((ids: readonly number[]) => Promise.all(ids.map((id) => prices.prime(id, 2).load(id))));
  await outer.load(2);
  await cache.getOrLoad('a', () => outer.load(2));
  expect(await cache.get('a')).toBe(2);
});

it('leaves what a batch function returns or throws to DataLoader', async () => {
  await startWatching();
  const load = (batch) => new DataLoader(batch).load(1);
  let runs = 0;
  expect([await load(() => ({ then: (resolve) => Promise.resolve([++runs]).then(resolve) })), runs]).toEqual([1, 1]);
  await expect(load(() => [1])).rejects.toThrow('did not return a Promise');
  await expect(load(() => JSON.parse('{'))).rejects.toThrow('errored synchronously');
  await expect(load(() => Promise.reject(new Error('down')))).rejects.toThrow('down');
});

it('calls the batch function of a sealed subclass on its loader, and goes on caching', async () => {
  const { cache, logs } = await startWatching();
  class Prices extends DataLoader<number, number> {
    price = 7;
  }
  const loader = new Prices(async function (this: Prices, ids) {
    return ids.map(() => this.price);
  });
  await cache.getOrLoad('a', () => Object.seal(loader).load(1));
  expect([await cache.get('a'), logs]).toEqual([7, []]);
});

it('wraps a batch function once for all batches and apps', async () => {
  const loader: any = new DataLoader(echo);
  const wrappers = new Set();
  for (const id of [1, 2, 3]) {
    const { module } = await startWatching();
    await loader.load(id);
    wrappers.add(loader._batchLoadFn);
    await module.close();
  }
  expect(wrappers.size).toBe(1);
});

it('follows a batch for one app while another closes, and answers the callers of both', async () => {
  const closing = await startWatching();
  const { cache, prices } = await startWithOldRow();
  const [begun, closed] = [gate(), gate()];
  const outer = new DataLoader(
    async (ids: readonly number[]) => (begun.open(), await closed.opened, prices.loadMany(ids)),
  );
  const reads = [outer.load(2), cache.getOrLoad('a', () => outer.load(1))];
  await begun.opened;
  await closing.module.close();
  closed.open();
  expect([await Promise.all(reads), await cache.get('a')]).toEqual([[2, 1], undefined]);
});
