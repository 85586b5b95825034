import { describe, expect } from '@jest/globals';
import { ManualClock } from '../../libs/cache-guard/src/integrations/testing/manual-clock.js';
import { withOwnRedis, withSharedRedis } from '../support/fleet.js';
import { heardBy, untilStored, type Instance } from '../support/instance.js';
import { times } from '../support/row.js';
import { monitor } from '../support/server-view.js';
import { HEAD_SLOT, slotOfEntry, slotOwners } from '../support/shards.js';
import { startCluster, startSentinel, startSingle } from '../support/topologies.js';
import { until } from '../support/until.js';

const HOUR = { ttl: '1h', jitter: 0 } as const;

async function keysOf({ cache }: Instance, prefix?: string): Promise<string[]> {
  const keys = [];
  for await (const key of cache.keys({ prefix })) keys.push(key);
  return keys.sort();
}

describe.each([
  ['memory only', undefined],
  ['one Redis', () => startSingle()],
  ['Sentinel', () => startSentinel()],
  ['Cluster', () => startCluster()],
])('keys and inspect: %s', (_name, start) => {
  const scenario = withSharedRedis(start);

  scenario('give each key once, and each variant of it', async (fleet) => {
    let tenant = '';
    const [a, b] = await fleet.pair({ partition: () => tenant, version: 2 });
    const keys = ['a*', 'ab', 'ab}', '\0odd'];
    for (tenant of ['acme', 'a@b.test']) {
      for (const key of keys) await a.cache.getOrLoad(key, () => 'secret', { ...HOUR, tags: [tenant] });
    }
    await untilStored(a);

    for (const instance of [a, b]) {
      expect(await keysOf(instance)).toEqual(keys.toSorted());
      expect([await keysOf(instance, 'a*'), await keysOf(instance, 'ab}')]).toEqual([['a*'], ['ab}']]);
      const common = {
        state: 'fresh',
        ageMs: expect.any(Number),
        expiresInMs: expect.any(Number),
        bytes: expect.any(Number),
        inMemory: instance === a,
        inRedis: fleet.hasRedis,
      };
      for (const key of keys) {
        expect(await instance.cache.inspect(key)).toEqual([
          { ...common, variant: expect.stringMatching(/^#/), tags: ['a@b.test'] },
          { ...common, variant: 'v1.2p4.acme', tags: ['acme'] },
        ]);
      }
    }
  });

  scenario('leave out what a read would miss', async (fleet) => {
    const [a, b] = await fleet.pair();
    const both = [a, b];
    await a.cache.set('cleared', 1);
    await heardBy(both, () => a.cache.clear());
    await a.cache.set('tagged', 1, { tags: ['gone'] });
    await a.cache.getOrLoad('outer', () => a.cache.getOrLoad('inner', () => 1));
    await a.cache.set('expired', 1, HOUR);
    await a.cache.set('stale', 1, { ...HOUR, strategy: 'logical', logicalTtl: '10m' });
    await a.cache.set('forever', 1, { ttl: 'never' });
    await untilStored(a);
    await a.cache.invalidateTags('gone');
    await a.cache.delete('inner');
    await a.cache.expire(['expired', 'stale']);

    for (const instance of both) {
      const { cache } = instance;
      expect(await keysOf(instance)).toEqual(['forever', 'stale']);
      for (const key of ['cleared', 'tagged', 'inner', 'outer', 'expired'])
        expect(await cache.inspect(key)).toEqual([]);
      expect(await cache.inspect('forever')).toMatchObject([{ variant: '', state: 'fresh', expiresInMs: Infinity }]);
      const [stale] = await cache.inspect('stale');
      expect(stale!.state).toBe('stale');
      expect(Math.abs(stale!.ageMs + stale!.expiresInMs - 3_600_000)).toBeLessThanOrEqual(1);
    }
  });

  scenario('count as no read, and fill no L1', async (fleet) => {
    const [a, b] = await fleet.pair();
    await heardBy([b], () => a.cache.set('row', 1));
    for (const instance of [a, b]) {
      const before = instance.cache.stats();
      expect([await keysOf(instance), (await instance.cache.inspect('row')).length]).toEqual([['row'], 1]);
      expect([instance.cache.stats(), instance.cache.hotKeys()]).toEqual([before, []]);
    }
  });

  scenario('give a hundred variants at most, and know a long key by its hash', async (fleet) => {
    let tenant = 0;
    const [a, b] = await fleet.pair({ partition: () => tenant });
    const long = 'k'.repeat(2000);
    for (; tenant < 150; tenant++) await a.cache.getOrLoad(long, () => 1);
    await untilStored(a);
    const [hash] = await keysOf(b);
    expect(await b.cache.inspect(hash!)).toHaveLength(100);
    expect(await a.cache.inspect(long)).toMatchObject(times(100, () => ({ inMemory: true, inRedis: fleet.hasRedis })));
  });
});

describe('keys and inspect in memory', () => {
  const scenario = withSharedRedis();

  scenario("follow the cache's clock", async (fleet) => {
    const clock = new ManualClock();
    const a = await fleet.start({ clock });
    await a.cache.set('row', 1, { ttl: 1000, jitter: 0, strategy: 'logical', logicalTtl: 400 });
    await clock.advance(400);
    expect(await a.cache.inspect('row')).toMatchObject([{ state: 'stale', ageMs: 400, expiresInMs: 600 }]);
    await clock.advance(600);
    expect([await keysOf(a), await a.cache.inspect('row')]).toEqual([[], []]);
  });

  scenario('refuse what is no key or prefix', async (fleet) => {
    const a = await fleet.start();
    await expect(a.cache.inspect(1 as any)).rejects.toThrow('inspect was given one of type number');
    await expect(keysOf(a, 1 as any)).rejects.toThrow('"prefix" of keys is 1: it must be a string');
  });
});

describe('keys and inspect with a Redis of their own', () => {
  withOwnRedis(startSingle)('scan only for a key that may have variants', async (fleet) => {
    const a = await fleet.start();
    await a.cache.set('row', 1, { memory: false });
    const lines = await monitor(fleet.server, async () => {
      expect(await a.cache.inspect('row')).toMatchObject([{ inMemory: false, inRedis: true }]);
    });
    expect(lines.join()).not.toContain('"scan"');
  });

  withOwnRedis(startSingle)('answer from L1 while Redis is away', async (fleet) => {
    const a = await fleet.start();
    await a.cache.set('held', 1);
    await a.cache.set('shared', 1, { memory: false });
    await fleet.server.kill();
    await until(() => a.cache.stats().redis === 'away');
    expect(await keysOf(a)).toEqual(['held']);
    expect(await a.cache.inspect('held')).toMatchObject([{ inMemory: true, inRedis: false }]);
  });

  withOwnRedis(startCluster)('list the other shards while one is away, and log that', async (fleet) => {
    const a = await fleet.start();
    const keys = times(30, (id) => `row:${id}`);
    for (const key of keys) await a.cache.set(key, 1, { memory: false });
    const ownerOf = await slotOwners(fleet.topology);
    const lost = fleet.topology.servers.find((server) => server !== ownerOf(HEAD_SLOT))!;
    await lost.kill();
    await until(() => a.cache.stats().shardsAway === 1);
    expect(await keysOf(a)).toEqual(keys.filter((key) => ownerOf(slotOfEntry(key)) !== lost).sort());
    expect(a.logs.at(-1)).toContain('keys() has left out part of Redis');
  });
});
