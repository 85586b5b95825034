import assert from 'node:assert/strict';
import { startInstance } from './instance.js';
import { connect } from './library.js';

let runs = 0;

/** Runs a library under `track`, with more loads at once than it has connections. `provided` takes its client's place. */
export async function runTracking(name: string, ids: number[], provided?: object): Promise<void> {
  const library = await connect(name);
  const instance = await startInstance(
    `tracked-${++runs}`,
    { ...library, client: provided ?? library.client },
    { track: true },
  );
  const { cache, log } = instance;

  /** Reads every product, and gives the first one's price and the ids that had to be loaded. */
  async function readAll(): Promise<[number | undefined, number[]]> {
    const loaded: number[] = [];
    const load = async (id: number) => (loaded.push(id), (await library.find(id))!.price);
    const prices = await Promise.all(ids.map((id) => cache.getOrLoad(`price:${id}`, () => load(id))));
    return [prices[0], loaded];
  }

  try {
    await instance.inJob(async () => void (await readAll()));
    await instance.inJob(async () => {
      const cause = log.filter((line) => line.includes('not cached')).join();
      assert.match(cause, library.onMariaDb ? /it queries MySQL/ : /^$/);
      assert.equal((await readAll())[1].length, library.onMariaDb ? ids.length : 0);
    });
    if (library.onMariaDb) return;
    for (const [index, caller] of (['inJob', 'inPost'] as const).entries()) {
      const price = 100 * runs + index;
      await instance[caller](async () => {
        await library.transaction(async (tx) => void (await library.setPrice(ids[0]!, price, tx)));
        assert.deepEqual(await readAll(), [price, [ids[0]]]);
      });
    }
  } finally {
    await instance.close();
    await library.close();
  }
}
