import assert from 'node:assert/strict';
import { describe } from './instance.js';
import type { World } from './world.js';

/** A check, which is given a new product at the price of 10. */
export type Case = (world: World, id: number) => Promise<void>;

const ROLLBACK = new Error('Roll back');

const transactionCases = (caller: 'inPost' | 'inJob', place: string): Record<string, Case> => ({
  async [`a row that is rolled back ${place} is not cached`](world, id) {
    const { library, products } = world;
    const work = async (tx: unknown) => {
      await library.setPrice(id, 99, tx);
      assert.equal((await products.read(id, tx))?.price, 99);
      throw ROLLBACK;
    };
    await world[caller](() => assert.rejects(library.transaction(work), ROLLBACK));
    assert.deepEqual(await world.prices(id), [10, 10]);
  },

  async [`an eviction ${place} holds after the commit`](world, id) {
    const work = async (tx: unknown) => {
      await world.products.reprice(id, 99, tx);
      assert.deepEqual(await world.prices(id), [10, 10]);
    };
    await world[caller](async () => void (await world.library.transaction(work)));
    assert.deepEqual(await world.prices(id), [99, 99]);
  },

  async [`a transaction ${place} reads its own change`](world, id) {
    const { library, products, cache } = world;
    const transaction = () =>
      library.transaction(async (tx) => {
        await library.setPrice(id, 99, tx);
        assert.equal((await products.read(id, tx))?.price, 99);
      });
    // A hit sends no statement, so a job has to declare the transaction of a library that the cache does not know.
    const mustDeclare = caller === 'inJob' && !library.watchedAs;
    await world.prices(id);
    await world[caller](async () => void (await (mustDeclare ? cache.transaction(transaction) : transaction())));
  },
});

/** What holds for every library. */
export const CASES: Record<string, Case> = {
  async 'the client is found'({ library, log }) {
    const expected = library.watchedAs ? [`Watching the transactions of ${library.watchedAs}.`] : [];
    assert.deepEqual(
      log.filter((line) => line.includes('the transactions of')),
      expected,
    );
  },

  // It comes before the second instance has loaded anything.
  async 'a hit equals a miss, also from Redis on a second instance'({ library, inJob, get }, id) {
    let value: unknown;
    await inJob(async () => {
      const found = await library.find(id);
      value = describe(library.plain?.(found) ?? found);
    });
    assert.deepEqual(await get('here', `read/${id}`), { value, loaded: true });
    assert.deepEqual(await get('here', `read/${id}`), { value, loaded: false });
    assert.deepEqual(await get('there', `read/${id}`), { value, loaded: false });
  },

  ...transactionCases('inPost', 'in a POST'),
  ...transactionCases('inJob', 'in a job'),

  async 'a read, a change and a write in the transaction of a POST lose nothing'(world, id) {
    const { library, products, sql } = world;
    await world.prices(id);
    await sql(`UPDATE products SET price = 7 WHERE id = ${id}`);
    const work = async (tx: unknown) => products.reprice(id, (await products.read(id, tx))!.price - 1, tx);
    await world.inPost(async () => void (await library.transaction(work)));
    assert.deepEqual(await world.prices(id), [6, 6]);
  },
};

/** What holds for a library that can save an entity. */
export const ENTITY_CASES: Record<string, Case> = {
  async 'saving an entity in a POST loses nothing'({ library, products, sql, get, inPost }, id) {
    const saved = async (changes: object) => {
      await inPost(async () => void (await library.save!(await products.found(id), changes)));
      return sql(`SELECT name, price FROM products WHERE id = ${id}`);
    };
    await get('here', `found/${id}`);
    await sql(`UPDATE products SET price = 7 WHERE id = ${id}`);
    assert.deepEqual(await saved({ name: 'desk' }), [{ name: 'desk', price: 7 }]);
    // To the cached entity, this would be no change.
    assert.deepEqual(await saved({ price: 10 }), [{ name: 'desk', price: 10 }]);
  },
};

/** What holds for a library whose entities cannot be cached. */
export const UNCACHED_CASES: Record<string, Case> = {
  async 'an entity is returned uncached, and the log says so'({ library, log, inJob, get }, id) {
    let value: unknown;
    await inJob(async () => void (value = describe(await library.find(id))));
    for (const where of ['here', 'here', 'there'] as const) {
      assert.deepEqual(await get(where, `found/${id}`), { value, loaded: true });
    }
    assert.match(log.join('\n'), new RegExp(`is not cached: .*${library.watchedAs}`));
  },
};

/** Two callers who differ in these headers get their own prices, and each then shares with its like. */
async function assertApart({ get }: World, id: number, callers: [headers: object, price?: number][]): Promise<void> {
  for (const [round, where] of (['here', 'here', 'there'] as const).entries()) {
    for (const [headers, price] of callers) {
      const { value, loaded } = await get(where, `read/${id}`, headers);
      const caller = { round, headers };
      assert.deepEqual({ caller, price: value.json?.price, loaded }, { caller, price, loaded: round === 0 });
    }
  }
}

/**
 * What holds for the settings of a request's entity manager. By now only the first instance has flushed, and so has
 * entered a storage that the second has not.
 */
export const MIKRO_ORM_CASES: Record<string, Case> = {
  "a request's filter parameters keep callers apart": (world, id) =>
    assertApart(world, id, [[{ 'x-budget': '20' }, 10], [{ 'x-budget': '5' }]]),

  async "a request's schema keeps callers apart"(world, id) {
    await world.sql('CREATE SCHEMA south');
    await world.sql('CREATE TABLE south.products AS SELECT id, name, 20 AS price, weight, added FROM products');
    await assertApart(world, id, [
      [{}, 10],
      [{ 'x-schema': 'south' }, 20],
    ]);
  },
};
