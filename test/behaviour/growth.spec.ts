import { describe, expect } from '@jest/globals';
import { Cache } from '../../libs/cache-guard/src/core/cache.js';
import { withSharedRedis } from '../support/fleet.js';
import { heardBy, untilStored } from '../support/instance.js';
import { Row, times } from '../support/row.js';
import { monitor } from '../support/server-view.js';
import { startSingle } from '../support/topologies.js';

/** Reads a chain of `depth` loads around the leaf's, each of which adds one. */
function readChain(instance, depth, leaf, policy = {}) {
  const load = async () => (depth === 0 ? leaf() : 1 + (await readChain(instance, depth - 1, leaf, policy)));
  return instance.cache.getOrLoad(`level:${depth}`, load, policy);
}

describe('nested loads with Redis', () => {
  const scenario = withSharedRedis(startSingle, { concurrent: false });

  scenario('share one proof of an entry that they all hit, and all go with it', async (fleet) => {
    const [a, b] = await fleet.pair();
    const row = new Row();
    await row.read(a);
    await untilStored(a);
    const keys = times(50, (id) => `page:${id}`);
    let started = 0;
    let release;
    const allStarted = new Promise((resolve) => (release = resolve));
    const build = async () => {
      if (++started === keys.length) release();
      await allStarted;
      return row.read(a);
    };
    const lines = await monitor(fleet.server, async () => {
      await Promise.all(keys.map((key) => a.cache.getOrLoad(key, build)));
      await untilStored(a);
    });
    // Each proof asks for the row's entry, which nothing else here does.
    const proofs =
      lines
        .filter((line) => !line.includes(' lua]'))
        .join()
        .split(`${row.key}}"`).length - 1;
    expect(proofs).toBe(1);

    expect(await b.cache.getMany(keys)).toEqual(keys.map(() => 'v1'));
    await b.cache.delete(row.key);
    expect(await b.cache.getMany(keys)).toEqual(keys.map(() => undefined));
  });

  scenario('are shared up to 100 deep', async (fleet) => {
    const [a, b] = await fleet.pair();
    await readChain(a, 100, () => 0);
    await untilStored(a);
    expect(await b.cache.get('level:100')).toBe(100);
    expect(a.logs.join()).not.toContain('nested too deeply');
  });

  scenario('are kept in memory only over 100 deep, until any invalidation', async (fleet) => {
    const [a, b] = await fleet.pair();
    await readChain(a, 101, () => 0);
    await untilStored(a);
    expect([await a.cache.get('level:101'), await b.cache.get('level:101')]).toEqual([101, undefined]);
    expect(a.logs.join()).toContain('nested too deeply');
    await heardBy([a], () => b.cache.delete('unrelated'));
    expect(await a.cache.get('level:101')).toBeUndefined();
  });
});

describe('a deep chain of loads', () => {
  const scenario = withSharedRedis(undefined, { concurrent: false });

  scenario('does not overflow the stack where no loader waits before it reads', async (fleet) => {
    const a = await fleet.start();
    expect(await readChain(a, 1500, () => 0, { concurrency: 2000 })).toBe(1500);
  });

  scenario('passes on what its innermost load hears from the database', async (fleet) => {
    const a = await fleet.start();
    const leaf = () => {
      const load = a.app.get(Cache).scope.parent()!;
      load.heardFromDatabase();
      load.markUncommitted(undefined);
      return 0;
    };
    expect(await readChain(a, 8000, leaf, { timeout: '80s' })).toBe(8000);
    expect(await a.cache.get('level:8000')).toBeUndefined();
  });
});
