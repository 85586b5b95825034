import assert from 'node:assert/strict';
import DataLoader from 'dataloader';
import { gate } from '../support/gate.js';
import { POOL_SIZE, type Handle, type Style } from '../transactions/stack.js';
import { amountOf, update } from '../transactions/world.js';
import type { Case, World } from './world.js';

const FAILURE = new Error('rolled back');

const rolledBack = (transaction: Style, work: (handle: Handle) => Promise<unknown>) =>
  assert.rejects(
    transaction(async (handle) => {
      await work(handle);
      throw FAILURE;
    }),
    /rolled back/,
  );

/** Begins a transaction in a helper, whose caller is outside the library's callback. */
async function begin({ transaction }: World): Promise<Handle & { end(commits: boolean): Promise<unknown> }> {
  return new Promise((resolve, reject) => {
    const ended: Promise<unknown> = transaction(
      (handle) =>
        new Promise<void>((commit, rollBack) =>
          resolve({
            ...handle,
            end: (commits) => (commits ? (commit(), ended) : (rollBack(FAILURE), ended.catch(() => undefined))),
          }),
        ),
    );
    ended.catch(reject);
  });
}

/** What holds wherever the transaction runs. */
const ANYWHERE: Record<string, Case> = {
  async 'never caches a row that is rolled back'({ transaction, read, job }) {
    await rolledBack(transaction, async (handle) => {
      await update(handle, 20);
      assert.deepEqual([await read(handle), await job(read)], [20, 10]);
    });
    assert.equal(await read(), 10);
  },

  async 'never caches a rolled-back row that a merged statement has read'({ cache, transaction, query }) {
    const keys = ['first', 'second', 'slow', 'remembered'];
    await rolledBack(transaction, async (handle) => {
      await update(handle, 20);
      const [allAsked, asked] = [gate(), new Set<string>()];
      const amounts = new DataLoader(
        async (ids: readonly string[]) => Array<number>(ids.length).fill(await amountOf(handle.query)),
        { batchScheduleFn: (send) => void allAsked.opened.then(() => process.nextTick(send)) },
      );
      const ask = (id: string) => (asked.add(id).size === 3 && allAsked.open(), amounts.load(id));
      const loaded = await Promise.all([
        cache.getOrLoad('first', () => ask('first')),
        cache.getOrLoad('second', () => ask('second')),
        cache.getOrLoad('slow', () => ask('slow').finally(() => query('SELECT 1'))),
      ]);
      assert.deepEqual([...loaded, await cache.getOrLoad('remembered', () => ask('first'))], [20, 20, 20, 20]);
    });
    assert.deepEqual(await Promise.all(keys.map((key) => cache.get(key))), Array(4).fill(undefined));
  },

  async "caches other callers' loads while it writes and reads"({ cache, transaction, read, job }) {
    const [started, isOver] = [gate(), gate()];
    const slow = job(() => cache.getOrLoad('slow', () => (started.open(), isOver.opened.then(() => 'kept'))));
    await transaction(async (handle) => {
      await Promise.all([started.opened, update(handle, 20)]);
      await amountOf(handle.query);
      await job(() => new Promise(setImmediate).then(() => Promise.all([read(), isOver.open(), slow])));
      assert.deepEqual(await job(() => Promise.all([cache.get('slow'), cache.get('price')])), ['kept', 10]);
    });
  },

  async 'keeps an eviction that another caller has undone before the commit'({ cache, transaction, read, job }) {
    await transaction(async (handle) => {
      await update(handle, 20);
      await cache.delete('price');
      assert.equal(await job(read), 10);
    });
    assert.equal(await read(), 20);
  },

  async 'keeps an eviction that came before the write'({ cache, transaction, read, job }) {
    await transaction(async (handle) => {
      await cache.delete('price');
      await job(read);
      await update(handle, 20);
    });
    assert.equal(await read(), 20);
  },

  async 'shows nobody a set that is rolled back'({ cache, transaction, job }) {
    await rolledBack(transaction, async (handle) => {
      await update(handle, 20);
      await cache.set('price', 20);
      assert.equal(await job(() => cache.get('price')), undefined);
    });
    assert.equal(await cache.get('price'), undefined);
  },

  async 'covers a @CachePut method that it is handed to'({ cache, transaction, read, put, job }) {
    await read();
    await rolledBack(transaction, async (handle) => {
      assert.deepEqual([await put(handle, 20), await put(handle, 30), await job(read)], [20, 30, 10]);
    });
    assert.equal(await cache.get('price'), undefined);
  },

  async 'caches nothing of a loader that leaves its own transaction open'(world) {
    const { cache, job } = world;
    let begun!: Awaited<ReturnType<typeof begin>>;
    await cache.getOrLoad('price', async () => {
      begun = await begin(world);
      return update(begun, 20).then(() => amountOf(begun.query));
    });
    const seen = await job(() => cache.get('price'));
    await begun.end(false);
    assert.equal(seen, undefined);
  },

  async 'keeps no set after a failed statement that was swallowed'({ cache, transaction, read, query }) {
    const committing = transaction(async (handle) => {
      await update(handle, 20);
      await handle.query('SELECT no_such_column FROM prices').catch(() => undefined);
      await cache.set('price', 20);
    });
    // Some libraries notice, and throw.
    await committing.catch(() => undefined);
    // PostgreSQL has rolled back, and MariaDB has not.
    assert.equal(await read(), await amountOf(query));
  },

  async 'keeps no set of a savepoint that is rolled back'({ cache, transaction, read }) {
    await transaction(async (handle) => {
      await handle.query('SAVEPOINT part');
      await update(handle, 20);
      await cache.set('price', 20);
      await handle.query('ROLLBACK TO SAVEPOINT part');
      await update(handle, 30);
      assert.equal(await cache.getOrLoad('other', () => amountOf(handle.query)), 30);
    });
    assert.deepEqual([await cache.get('other'), await read()], [undefined, 30]);
  },

  async "caches what a loader's own transaction has read, unless it wrote and rolled back"({ cache, transaction }) {
    await cache.getOrLoad('read', () => transaction((handle) => amountOf(handle.query)));
    let amount = 0;
    const tryOut = async (handle: Handle) => (amount = await update(handle, 20).then(() => amountOf(handle.query)));
    await cache.getOrLoad('tried', () => rolledBack(transaction, tryOut).then(() => amount));
    assert.deepEqual([await cache.get('read'), await cache.get('tried')], [10, undefined]);
  },

  async "leaves other callers' values alone if it only reads"({ cache, transaction, job }) {
    await transaction(async (handle) => {
      await handle.query('SELECT count(*) FROM prices WHERE id IN (1, 2)');
      await job(() => cache.set('note', 'kept'));
    });
    assert.equal(await cache.get('note'), 'kept');
  },
};

/** What holds in a request that may write. */
const IN_A_REQUEST: Record<string, Case> = {
  async 'reads its own change, though a helper began it'(world) {
    const { read, job } = world;
    await read();
    const begun = await begin(world);
    await update(begun, 20);
    const amounts = [await read(begun), await job(read)];
    await begun.end(false);
    assert.deepEqual([...amounts, await read()], [20, 10, 10]);
  },

  async 'shows its set only after the commit'({ cache, transaction, job }) {
    await cache.set('note', 'old');
    await transaction(async (handle) => {
      await update(handle, 20);
      await cache.set('note', 'new');
      assert.equal(await job(() => cache.get('note')), 'old');
    });
    assert.equal(await cache.get('note'), 'new');
  },

  async 'hides its set from others, though a helper began it'(world) {
    const { cache, read, job } = world;
    const begun = await begin(world);
    await update(begun, 20);
    await cache.set('price', 20);
    const others = await job(read);
    await begun.end(true);
    assert.deepEqual([others, await read()], [10, 20]);
  },

  async "does not wait for another caller's load while transactions hold the pool"({
    transaction,
    read,
    request,
    job,
  }) {
    const full = gate();
    let held = 0;
    let outsider: Promise<number> | undefined;
    const readInside = async (handle: Handle) => {
      if (++held === POOL_SIZE) {
        outsider = job(read);
        full.open();
      }
      await full.opened;
      return read(handle);
    };
    const amounts = await Promise.all(Array.from({ length: POOL_SIZE }, () => request(() => transaction(readInside))));
    assert.deepEqual([...amounts, await outsider], Array(POOL_SIZE + 1).fill(10));
  },

  async "leaves other callers' values alone"({ cache, transaction, job }) {
    await transaction((handle) => update(handle, 20).then(() => job(() => cache.set('note', 'kept'))));
    assert.equal(await cache.get('note'), 'kept');
  },

  async 'evicts for each of two at once when it commits, and keeps no set of the one that fails'(world) {
    const { cache, transaction, read, job } = world;
    const [written, checked] = [gate(), gate()];
    const failing = rolledBack(transaction, async (handle) => {
      await handle.query('UPDATE prices SET amount = 98 WHERE id = 2');
      await cache.set('other', 98);
      written.open();
      await checked.opened;
    });
    await transaction(async (handle) => {
      await written.opened;
      await update(handle, 20);
      await cache.delete('price');
      await job(read);
    });
    const seen = [await job(read), await job(() => cache.get('other'))];
    checked.open();
    await failing;
    assert.deepEqual([...seen, await cache.get('other')], [20, undefined, undefined]);
  },

  async 'does not hold back the eviction or the set of a plain write beside it'(world) {
    const { cache, read, job } = world;
    await read();
    const begun = await begin(world);
    await update(world, 20);
    await cache.delete('price');
    const seen = [await job(read)];
    await update(world, 30);
    await cache.set('price', 30);
    seen.push(await job(read));
    await begun.end(false);
    assert.deepEqual([...seen, await read()], [20, 30, 30]);
  },

  async 'is followed after its request has been answered'(world) {
    const { cache, read, request, job } = world;
    const answered = gate();
    let rest!: Promise<unknown>;
    await request(async () => {
      const begun = await begin(world);
      rest = answered.opened.then(async () => {
        await update(begun, 20);
        await cache.delete('price');
        await job(read);
        await begun.end(true);
      });
    });
    answered.open();
    await rest;
    assert.equal(await read(), 20);
  },
};

const within = (place: 'job' | 'request', cases: Record<string, Case>) =>
  Object.entries(cases).map(([name, run]): [string, Case] => [
    `in a ${place}, ${name}`,
    (world) => world[place](() => run(world)),
  ]);

/** What holds for a transaction of any library. */
export const CASES: Record<string, Case> = Object.fromEntries([
  ...within('job', ANYWHERE),
  ...within('request', { ...ANYWHERE, ...IN_A_REQUEST }),
]);
