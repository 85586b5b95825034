import { describe, expect } from '@jest/globals';
import { withOwnRedis, type Fleet } from '../support/fleet.js';
import { DEFAULT_TIMEOUT, untilConnected, untilStored, type InstanceOptions } from '../support/instance.js';
import { Row, times } from '../support/row.js';
import { countCommands } from '../support/server-view.js';
import { HEAD_SLOT, killShard, slotOfEntry, slotOwners } from '../support/shards.js';
import { startCluster } from '../support/topologies.js';
import { until } from '../support/until.js';
import { Catalog } from './catalog.js';

const scenario = withOwnRedis(() => startCluster({ persistent: true }), { concurrent: false });

/** Two instances, a catalog in Redis, and a cached row on the primary that will be lost and on one that will not. */
async function prepare(fleet: Fleet, { losesHead = false, options = {} as InstanceOptions } = {}) {
  const ownerOf = await slotOwners(fleet.topology);
  const victim = fleet.topology.servers.find((server) => (server === ownerOf(HEAD_SLOT)) === losesHead)!;
  const isLost = (key: string) => ownerOf(slotOfEntry(key)) === victim;
  const filler = await fleet.start();
  const catalog = await new Catalog(300, { memory: false }).fill(filler);
  const keys = times(50, (id) => `row:${id}`);
  const lost = new Row({}, keys.find(isLost));
  const kept = new Row(
    { tags: ['rows'] },
    keys.find((key) => !isLost(key)),
  );
  for (const row of [lost, kept]) await row.read(filler);
  await untilStored(filler);
  const [a, b] = await fleet.pair(options);
  for (const row of [lost, kept]) await row.readOn(a, b);
  return { a, b, victim, isLost, catalog, lost, kept };
}

describe('one of three primaries is down, and the head is on another', () => {
  scenario('only its share of the reads is lost, also on an instance that starts meanwhile', async (fleet) => {
    const { a, victim, isLost, catalog } = await prepare(fleet);
    await killShard(fleet.topology, victim, { fullCoverage: false });
    for (const instance of [a, a, await fleet.start({ connected: false })]) {
      const reloaded = await catalog.reloadsOn([instance]);
      expect(reloaded.filter((key) => !isLost(key)).length).toBe(0);
    }
  });

  scenario('only its share is lost when it is silent', async (fleet) => {
    const { a, victim, isLost, catalog } = await prepare(fleet, { options: DEFAULT_TIMEOUT });
    victim.freeze();
    // Long enough for the silence to be taken for a death.
    const elsewhere = [];
    for (const end = performance.now() + 5000; performance.now() < end;) {
      elsewhere.push((await catalog.reloadsOn([a])).filter((key) => !isLost(key)).length);
    }
    // A busy machine may hold up a round on a healthy node too.
    expect(elsewhere.filter(Boolean).length / elsewhere.length).toBeLessThan(0.2);
  });

  scenario('the bus goes on, and so do leases', async (fleet) => {
    const { a, b, victim, kept } = await prepare(fleet);
    await killShard(fleet.topology, victim, { fullCoverage: false });
    for (const invalidate of [() => a.cache.delete(kept.key), () => a.cache.invalidateTags('rows')]) {
      kept.value += '+';
      expect(await invalidate()).toEqual({ propagated: true });
      await kept.untilCurrentOn(b, a);
    }
    expect([kept.loads, a.cache.stats().bus, b.cache.stats().bus]).toEqual([3, 'up', 'up']);
    expect(a.cache.stats().shardsAway).toBe(1);
    expect(a.logs.filter((line) => line.includes('away'))).toEqual([expect.stringContaining(`:${victim.port} `)]);
  });

  scenario(
    'a delete that waits for it reaches the others at once, and lands though its author is gone',
    async (fleet) => {
      const { a, b, victim, lost } = await prepare(fleet);
      const revive = await killShard(fleet.topology, victim, { fullCoverage: false });
      lost.value = 'v2';
      await a.cache.delete(lost.key);
      await lost.untilCurrentOn(b);
      await a.close();
      await revive();
      await untilConnected(b.cache);
      await lost.untilCurrentOn(await fleet.start());
    },
  );

  scenario('a delete that waits for it does not hold back the others', async (fleet) => {
    const { a, b, victim, lost, kept } = await prepare(fleet);
    await killShard(fleet.topology, victim, { fullCoverage: false });
    lost.value = kept.value = 'v2';
    expect(await a.cache.delete(lost.key)).toEqual({ propagated: false });
    expect(await a.cache.delete(kept.key)).toEqual({ propagated: true });
    await kept.untilCurrentOn(b);
  });
});

describe.each([
  ['a primary', { losesHead: false, fullCoverage: false }],
  ['the primary with the head', { losesHead: true, fullCoverage: false }],
  ['a primary of a Cluster that requires full coverage', { losesHead: false, fullCoverage: true }],
])('when %s dies and returns with its data', (_name, { losesHead, fullCoverage }) => {
  scenario('every read is answered, deletes land, and nothing else is lost', async (fleet) => {
    const { a, b, victim, catalog, lost, kept } = await prepare(fleet, { losesHead });
    const revive = await killShard(fleet.topology, victim, { fullCoverage });
    await catalog.reloadsOn([a, b]);
    lost.value = kept.value = 'v2';
    expect(await a.cache.delete([lost.key, kept.key])).toEqual({ propagated: false });
    expect([await lost.read(a), await kept.read(a)]).toEqual(['v2', 'v2']);

    await revive();
    await untilConnected(a.cache, b.cache);
    const fresh = await fleet.start();
    expect(await catalog.reloadsOn([fresh])).toHaveLength(0);
    for (const row of [lost, kept]) {
      expect(await row.readOn(fresh, a)).toEqual(['v2', 'v2']);
      await row.untilCurrentOn(b);
    }
    await until(async () => (await catalog.reloadsOn([a, b])).length === 0);
  });
});

describe("the node with the namespace's head", () => {
  for (const [name, policy] of Object.entries({ plain: {}, tagged: { tags: ['items'] } })) {
    scenario(`gets about its share of the commands for ${name} hits`, async (fleet) => {
      const filler = await fleet.start();
      const catalog = await new Catalog(3000, policy).fill(filler);
      await filler.close();
      const a = await fleet.start();
      const { servers } = fleet.topology;
      const head = servers.indexOf((await slotOwners(fleet.topology))(HEAD_SLOT));
      const counts = await countCommands(servers, async () => {
        for (const key of catalog.keys) await catalog.read(a, key);
      });
      expect(a.cache.stats().redisHits).toBe(3000);
      expect(counts[head]! / counts.reduce((sum, count) => sum + count)).toBeLessThan(0.45);
    });
  }
});
