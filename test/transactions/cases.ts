import assert from 'node:assert/strict';
import { gate } from '../support/gate.js';
import { POOL_SIZE, type Handle } from './stack.js';
import { amountOf, update, type Case, type World } from './world.js';

const FAILURE = new Error('rolled back');

const rolledBack = (run: (work: (handle: Handle) => Promise<any>) => Promise<unknown>, work: (handle: Handle) => any) =>
  assert.rejects(
    run(async (handle) => {
      await work(handle);
      throw FAILURE;
    }),
    (error) => error === FAILURE,
  );

/** A page whose loader reads the price through the cache, in a transaction of its own. */
const pageOf = ({ cache, prices, transaction }: World) =>
  cache.getOrLoad('page', () => transaction(async (handle) => `Now ${await prices.read(handle)}`));

/** What holds for every way to run a transaction. */
export const CASES: Record<string, Case> = {
  async 'never serves a value that was rolled back'({ prices, transaction, elsewhere }) {
    await rolledBack(transaction, async (handle) => {
      await update(handle, 20);
      assert.equal(await prices.read(handle), 20);
      assert.equal(await elsewhere(() => prices.read()), 10);
      assert.equal(await prices.read(handle), 20);
    });
    assert.deepEqual([await prices.read(), prices.loads], [10, 3]);
  },

  async 'evicts at the commit, in each app that shares the client'({ prices, transaction, elsewhere, start }) {
    const other = await start();
    await transaction(async (handle) => {
      await prices.write(handle, 20);
      assert.equal(await elsewhere(() => prices.read()), 10);
      assert.equal(await other.prices.read(handle), 20);
    });
    assert.equal(await prices.read(), 20);
  },

  async "does not join another request's load while transactions hold the pool"({ prices, transaction, elsewhere }) {
    const full = gate();
    let held = 0;
    let outsider: Promise<number> | undefined;
    const read = async (handle: Handle) => {
      if (++held === POOL_SIZE) {
        outsider = elsewhere(() => prices.read());
        full.open();
      }
      await full.opened;
      return prices.read(handle);
    };
    const amounts = await Promise.all(Array.from({ length: POOL_SIZE }, () => transaction(read)));
    assert.deepEqual([...amounts, await outsider], Array(POOL_SIZE + 1).fill(10));
  },

  async 'stores a set at the commit, and not if that fails'({ cache, transaction, elsewhere }) {
    await transaction(async () => {
      await cache.set('note', 'committed');
      assert.equal(await elsewhere(() => cache.get('note')), undefined);
    });
    assert.equal(await cache.get('note'), 'committed');
    const violation = transaction(async (handle) => {
      await update(handle, 99);
      await cache.set('note', 'refused');
    });
    await assert.rejects(violation);
    assert.equal(await cache.get('note'), undefined);
  },

  async 'holds on past a savepoint, and drops a set that one rolled back'({ cache, prices, transaction, elsewhere }) {
    await transaction(async (handle) => {
      if (handle.savepoint) await rolledBack(handle.savepoint, () => cache.set('note', 'rolled back'));
      await (handle.savepoint?.((inner) => prices.write(inner, 20)) ?? prices.write(handle, 20));
      assert.deepEqual([await elsewhere(() => prices.read()), await prices.read(handle)], [10, 20]);
    });
    assert.deepEqual([await cache.get('note'), await prices.read()], [undefined, 20]);
  },

  async 'evicts for a second transaction inside it when that commits'({ prices, transaction, elsewhere }) {
    await prices.read();
    await transaction(async () => {
      await transaction((inner) => prices.write(inner, 20));
      assert.equal(await elsewhere(() => prices.read()), 20);
    });
  },

  async 'follows a second transaction that outlives it'({ prices, transaction, elsewhere }) {
    const [begun, ended] = [gate(), gate()];
    let second: Promise<void> | undefined;
    await transaction(async () => {
      second = transaction(async (inner) => {
        begun.open();
        await ended.opened;
        await prices.write(inner, 20);
        assert.deepEqual([await prices.read(inner), await elsewhere(() => prices.read())], [20, 10]);
      });
      await begun.opened;
    });
    ended.open();
    await second;
    assert.equal(await prices.read(), 20);
  },

  async 'lets work that it did not await use the cache afterwards'({ cache, transaction }) {
    const ended = gate();
    let later: Promise<unknown> | undefined;
    await transaction(async () => {
      later = ended.opened.then(() => cache.set('note', 'later')).then(() => cache.get('note'));
    });
    ended.open();
    assert.equal(await later, 'later');
  },

  async 'leaves work that began beside it alone'({ cache, transaction }) {
    const [begun, done] = [gate(), gate()];
    const open = transaction(() => (begun.open(), done.opened));
    await begun.opened;
    await cache.set('note', 'beside');
    const note = await cache.get('note');
    done.open();
    await open;
    assert.equal(note, 'beside');
  },

  async 'caches what is not transactional'({ cache, transaction }) {
    let loads = 0;
    const rate = () => cache.getOrLoad('rate', () => ++loads, { transactional: false });
    await rolledBack(transaction, async () => assert.deepEqual([await rate(), await rate()], [1, 1]));
    assert.equal(await rate(), 1);
  },

  async "caches the result of a loader's own transaction, until what it read is invalidated"(world) {
    const { cache, prices, stack, start } = world;
    const strictly = async () => (await start()).cache.get('page');
    for (const invalidate of [() => cache.delete('price'), () => cache.invalidateTags('prices')]) {
      const page = `Now ${await amountOf(stack.query)}`;
      const loads = prices.loads + 1;
      assert.deepEqual([await pageOf(world), await pageOf(world), await strictly()], [page, page, page]);
      assert.equal(prices.loads, loads);
      await update(stack, 20 + loads);
      await invalidate();
      assert.deepEqual([await cache.get('page'), await strictly()], [undefined, undefined]);
    }
  },

  async 'can still be wrapped in cache.transaction'({ cache, transaction }) {
    await cache.transaction(() => transaction(() => cache.set('note', 'wrapped')));
    assert.equal(await cache.get('note'), 'wrapped');
  },
};
