import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect } from '@jest/globals';
import { Failover } from '../support/failover.js';
import { withOwnRedis, type Fleet } from '../support/fleet.js';
import { untilConnected, untilStored } from '../support/instance.js';
import { command } from '../support/redis-address.js';
import { Row, times } from '../support/row.js';
import { monitor } from '../support/server-view.js';
import { HEAD_SLOT, killShard, slotOfEntry, slotOwners } from '../support/shards.js';
import { SlotMove } from '../support/slot-move.js';
import { startCluster } from '../support/topologies.js';
import { until } from '../support/until.js';
import { Catalog } from './catalog.js';

const ONE_BY_ONE = { concurrent: false };

/** The head's primary and the two others, each with a key of its own. */
async function shardsOf({ topology }: Fleet) {
  const ownerOf = await slotOwners(topology);
  const primaries = await topology.primaries();
  const keyOn = (server: unknown) =>
    times(99, (id) => `row:${id}`).find((key) => ownerOf(slotOfEntry(key)) === server)!;
  const others = primaries.filter((server) => server !== ownerOf(HEAD_SLOT));
  return { ownerOf, head: ownerOf(HEAD_SLOT), others: others.map((server) => ({ server, key: keyOn(server) })) };
}

describe("the head's slot moves while nothing is sent to it", () => {
  withOwnRedis(startCluster, ONE_BY_ONE)('and an instance that started meanwhile finds it', async (fleet) => {
    const move = await SlotMove.begin(fleet.topology, HEAD_SLOT);
    const a = await fleet.start({ connected: false });
    await a.cache.delete('key');
    await move.finish();
    await untilConnected(a.cache);
    expect(await a.cache.delete('key')).toEqual({ propagated: true });
  });
});

describe('while one shard is dead', () => {
  const scenario = withOwnRedis(() => startCluster({ persistent: true }), ONE_BY_ONE);

  scenario('a change that another shard turned away is sent once that takes it', async (fleet) => {
    const { head, others } = await shardsOf(fleet);
    const [dead, alive] = others;
    const a = await fleet.start();
    const row = new Row({}, alive!.key);
    await row.read(a);
    await untilStored(a);
    await killShard(fleet.topology, dead!.server, { fullCoverage: false });
    const slot = slotOfEntry(row.key);
    await command(alive!.server, 'CLUSTER', 'SETSLOT', slot, 'MIGRATING', await command(head, 'CLUSTER', 'MYID'));
    row.value = 'v2';
    expect(await a.cache.delete(row.key)).toEqual({ propagated: false });
    await command(alive!.server, 'CLUSTER', 'SETSLOT', slot, 'STABLE');
    await until(() => a.cache.stats().outbox === 0);
    expect(await row.read(await fleet.start({ connected: false }))).toBe('v2');
  });

  scenario('the changes that wait for it are not sent again by all who heard them', async (fleet) => {
    const [dead] = (await shardsOf(fleet)).others;
    const instances = await Promise.all(times(4, () => fleet.startProxied()));
    const revive = await killShard(fleet.topology, dead!.server, { fullCoverage: false });
    await instances[0]!.cache.delete(dead!.key);
    await until(() => instances.every(({ events }) => events.some(({ type }) => type === 'invalidation')));
    await instances.shift()!.close();
    for (const { proxy } of instances) proxy.cut();
    await revive();
    const seen = await monitor(dead!.server, async () => {
      for (const { proxy } of instances) proxy.heal();
      await untilConnected(...instances.map(({ cache }) => cache));
      // The longest that a hearer leaves a change to its author.
      await sleep(5000);
    });
    const deletes = seen.filter((line) => /\] "unlink"/i.test(line) && line.includes(`{e:${dead!.key}}"`));
    expect(deletes.length).toBeGreaterThan(0);
    expect(deletes.length).toBeLessThan(instances.length);
  });

  withOwnRedis(() => startCluster({ replicas: true }), ONE_BY_ONE)(
    'a planned failover of another shard does not repeat a clear',
    async (fleet) => {
      const { head, others, ownerOf } = await shardsOf(fleet);
      const a = await fleet.start();
      const failover = await Failover.prepare(fleet.topology, head);
      for (const server of fleet.topology.servers)
        await command(server, 'CONFIG', 'SET', 'cluster-node-timeout', 60_000);
      await others[0]!.server.kill();
      await a.cache.delete(others[0]!.key);
      await a.cache.clear();
      const catalog = await new Catalog(100).fill(a);
      await until(async () =>
        (await command<string[]>(head, 'KEYS', '*{s:*')).some((key) => !key.endsWith(':checkpoint')),
      );
      await sleep(1200);
      await failover.promoteReplica();
      await until(async () => (await a.cache.invalidateTags('probe')).propagated, 25_000);
      const kept = catalog.keys.filter((key) => ownerOf(slotOfEntry(key)) !== others[0]!.server);
      expect(await catalog.reloadsOn([a], kept)).toEqual([]);
    },
  );
});
