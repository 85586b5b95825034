import { describe, expect } from '@jest/globals';
import { Failover } from '../support/failover.js';
import { withOwnRedis, type Fleet } from '../support/fleet.js';
import { untilConnected, untilRecovered, type Instance } from '../support/instance.js';
import { command } from '../support/redis-address.js';
import { INVALIDATIONS, Row, times } from '../support/row.js';
import { startCluster, startSentinel } from '../support/topologies.js';
import { until } from '../support/until.js';
import { expectEverythingToWork } from './workout.js';

/** Enough rows to have some on every node. Half of them will be deleted, and half invalidated by tag. */
function makeRows(): Row[] {
  return times(24, (id) => new Row({ tags: id % 2 ? ['odd'] : [] }, `row:${id}`));
}

async function change(rows: Row[], { cache }: Instance): Promise<void> {
  for (const row of rows) row.value = 'v2';
  await cache.delete(rows.filter((_, id) => id % 2 === 0).map((row) => row.key));
  await cache.invalidateTags('odd');
}

async function valuesOn(rows: Row[], instance: Instance): Promise<Set<unknown>> {
  return new Set(await Promise.all(rows.map((row) => row.read(instance))));
}

/** The primary that holds the namespace's tag records, or one that does not. */
async function primaryOf(fleet: Fleet, holdsTags: boolean) {
  for (const primary of await fleet.topology.primaries()) {
    if ((await command(primary, 'KEYS', '*{ns}*')).length > 0 === holdsTags) return primary;
  }
  throw new Error('No such primary');
}

describe.each([
  ['Sentinel', () => startSentinel(), true],
  ['the Cluster node with the tags', () => startCluster({ replicas: true }), true],
  ['another Cluster node', () => startCluster({ replicas: true }), false],
])('a failover of %s', (_name, start, holdsTags) => {
  const scenario = withOwnRedis(start);

  scenario('does not bring back what a lagging replica never heard was invalidated', async (fleet) => {
    const [a, b] = await fleet.pair({ redisTimeout: '2s' });
    const rows = makeRows();
    const filter = await a.cache.createBloomFilter('ids', { capacity: 1000, source: () => [1] });
    for (const instance of [a, b]) await valuesOn(rows, instance);
    const primary = await primaryOf(fleet, holdsTags);
    const failover = await Failover.prepare(fleet.topology, primary);

    await failover.stallReplica();
    await change(rows, a);
    await filter.add(2);
    await primary.kill();
    await failover.promoteReplica();

    expect(await valuesOn(rows, a)).toEqual(new Set(['v2']));
    await untilRecovered(a, b);
    for (const instance of [await fleet.start(), a, b]) expect(await valuesOn(rows, instance)).toEqual(new Set(['v2']));
    expect(await filter.mightContain(2)).toBe(true);
  });

  scenario('does not bring it back when the instance that invalidated it is gone', async (fleet) => {
    const [a, b] = await fleet.pair({ redisTimeout: '2s' });
    const rows = makeRows();
    await valuesOn(rows, a);
    const primary = await primaryOf(fleet, holdsTags);
    const failover = await Failover.prepare(fleet.topology, primary);

    await failover.stallReplica();
    await change(rows, a);
    await until(() => b.events.some((event) => event.type === 'invalidation' && event.tags.length > 0));
    await a.close();
    await primary.kill();
    await failover.promoteReplica();

    await untilRecovered(b);
    for (const instance of [b, await fleet.start()]) expect(await valuesOn(rows, instance)).toEqual(new Set(['v2']));
  });

  scenario('is followed when the old primary stays up', async (fleet) => {
    const [a, b] = await fleet.pair({ redisTimeout: '2s' });
    const rows = makeRows();
    for (const instance of [a, b]) await valuesOn(rows, instance);
    await (await Failover.prepare(fleet.topology, await primaryOf(fleet, holdsTags))).promoteReplica();

    await change(rows, a);
    expect(await valuesOn(rows, a)).toEqual(new Set(['v2']));
    const fresh = await fleet.start();
    for (const row of rows) await row.untilCurrentOn(b, fresh);
    await untilConnected(a.cache, b.cache);
  });
});

describe('a Sentinel that is dead', () => {
  withOwnRedis(startSentinel)('does not keep an instance from finding the primary', async (fleet) => {
    const a = await fleet.start();
    await fleet.topology.sentinels[0]!.kill();
    await expectEverythingToWork(a, await fleet.start());
  });
});

describe('a Cluster that moves slots to another node', () => {
  withOwnRedis(startCluster)('gives right answers during the move and after it', async (fleet) => {
    const [a, b] = await fleet.pair();
    const { servers } = fleet.topology;
    const row = new Row({ tags: ['rows'] });
    const expectChangesToStick = async () => {
      for (const invalidate of Object.values(INVALIDATIONS)) {
        row.value += '+';
        await invalidate(a, row);
        expect(await row.read(a)).toBe(row.value);
      }
    };

    for (const hashTag of ['{e:row:1}', '{ns}']) {
      await row.readOn(a, b);
      const slot = await command<number>(fleet.server, 'CLUSTER', 'KEYSLOT', hashTag);
      const counts = await Promise.all(servers.map((node) => command(node, 'CLUSTER', 'COUNTKEYSINSLOT', slot)));
      const [from, to] = [servers[counts.findIndex(Boolean)]!, servers[counts.indexOf(0)]!];
      const [fromId, toId] = await Promise.all([from, to].map((node) => command(node, 'CLUSTER', 'MYID')));
      await command(to, 'CLUSTER', 'SETSLOT', slot, 'IMPORTING', fromId);
      await command(from, 'CLUSTER', 'SETSLOT', slot, 'MIGRATING', toId);
      await expectChangesToStick();
      await until(async () => {
        const keys = await command<string[]>(from, 'CLUSTER', 'GETKEYSINSLOT', slot, 100);
        if (keys.length > 0) await command(from, 'MIGRATE', '127.0.0.1', to.port, '', 0, 5000, 'KEYS', ...keys);
        return keys.length === 0;
      });
      for (const node of new Set([to, from, ...servers])) await command(node, 'CLUSTER', 'SETSLOT', slot, 'NODE', toId);
      await row.untilCurrentOn(b);
      await untilConnected(a.cache, b.cache);
      await expectChangesToStick();
      await row.untilCurrentOn(b);
    }
  });
});
