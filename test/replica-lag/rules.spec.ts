import { describe, expect, it } from '@jest/globals';
import { ManualClock } from '../../libs/cache-guard/src/integrations/testing/manual-clock.js';
import { withSharedRedis, type Fleet } from '../support/fleet.js';
import { gate } from '../support/gate.js';
import { heardBy, startInstance, untilStored } from '../support/instance.js';
import { startSingle } from '../support/topologies.js';
import { until } from '../support/until.js';

const fail = (): never => {
  throw new Error('down');
};

describe('replicaLag, in memory,', () => {
  const scenario = withSharedRedis();
  async function start(fleet: Fleet) {
    const clock = new ManualClock();
    return { clock, ...(await fleet.start({ clock, replicaLag: '1s' })) };
  }

  scenario('drops only what was loaded within it of its own invalidation', async (fleet) => {
    const { cache, clock } = await start(fleet);
    const kept = () => Promise.all(['n:1', 'n:2', 'written', 'after'].map((key) => cache.get(key)));
    await cache.delete(['n:1', 'after']);
    await cache.set('written', 'set');
    await clock.advance(400);
    await cache.getOrLoadMany([1, 2], (ids) => new Map(ids.map((id) => [id, id])), { key: (id) => `n:${id}` });
    await clock.advance(599);
    expect(await kept()).toEqual([1, 2, 'set', undefined]);
    await clock.advance(1);
    await cache.getOrLoad('after', () => 'loaded');
    await clock.advance('1m');
    expect(await kept()).toEqual([undefined, 2, 'set', 'loaded']);
  });

  scenario('leaves no stale value to serve, and no not-found', async (fleet) => {
    const { cache, clock } = await start(fleet);
    const policies = { a: { staleIfError: '1h' }, b: { logicalTtl: 100, ttl: '1h' }, c: {} };
    for (const [key, policy] of Object.entries(policies)) {
      await cache.delete(key);
      await cache.getOrLoad(key, () => (key === 'c' ? null : 'old'), policy);
      await clock.advance('1s');
      await expect(cache.getOrLoad(key, fail, policy)).rejects.toThrow('down');
    }
  });

  scenario('gives a load that outlasts it only to its own caller', async (fleet) => {
    const { cache, clock } = await start(fleet);
    const slow = gate();
    await cache.delete('price');
    const first = cache.getOrLoad('price', () => slow.opened.then(() => 'old'));
    await clock.advance('2s');
    const joiner = cache.getOrLoad('price', () => 'new');
    slow.open();
    expect([await first, await joiner, await cache.get('price')]).toEqual(['old', 'new', 'new']);
  });

  scenario('counts the invalidations that it has had to forget', async (fleet) => {
    const { cache, clock } = await start(fleet);
    await cache.delete(Array.from({ length: 150_000 }, (_, id) => `n:${id}`));
    await cache.getOrLoad('n:0', () => 'old');
    await clock.advance('1s');
    expect(await cache.get('n:0')).toBeUndefined();
  });
});

describe('replicaLag, on Redis,', () => {
  const scenario = withSharedRedis(startSingle, { concurrent: false });
  const lifeMs = async (fleet: Fleet, key: string) =>
    (await fleet.topology.onPrimaries('PTTL', `${fleet.namespace}:{e:${key}}`))[0];

  scenario('follows an instance that keeps no records, and lets nobody keep the value for errors', async (fleet) => {
    const [plain, lagged] = [await fleet.start(), await fleet.start({ replicaLag: '1m' })];
    await heardBy([lagged], () => plain.cache.delete('price'));
    await lagged.cache.getOrLoad('price', () => 'old', { ttl: 'never', staleIfError: '1h' });
    await untilStored(lagged);
    expect([await plain.cache.get('price'), plain.cache.stats().memory.entries]).toEqual(['old', 0]);
    expect(await lifeMs(fleet, 'price')).toBeGreaterThan(0);
    expect(await lifeMs(fleet, 'price')).toBeLessThanOrEqual(60_000);
  });

  scenario('keeps a bounded number of records, and counts those that it drops', async (fleet) => {
    const writer = await fleet.start({ replicaLag: '1m' });
    await writer.cache.invalidateTags('first');
    await writer.cache.delete(Array.from({ length: 101_000 }, (_, id) => `n:${id}`));
    const ledger = (command: string, ...args: string[]) =>
      fleet.topology.onPrimaries(command, `${fleet.namespace}:{ns}:lag`, ...args);
    await until(async () => (await ledger('ZSCORE', 't:first'))[0] === null);
    expect((await ledger('ZCARD'))[0]).toBeLessThanOrEqual(100_000);
    const late = await fleet.start({ replicaLag: '1m' });
    await late.cache.getOrLoad('price', () => 'old', { tags: ['first'] });
    await untilStored(late);
    expect(await lifeMs(fleet, 'price')).toBeGreaterThan(0);
    expect(await lifeMs(fleet, 'price')).toBeLessThanOrEqual(60_000);
  });
});

it('refuses a replicaLag that is no duration', async () => {
  await expect(startInstance({ replicaLag: 'soon' })).rejects.toThrow(/replicaLag/);
});
