import { once } from 'node:events';
import { connect } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect } from '@jest/globals';
import type { RedisProcess } from '../../tools/redis/redis-process.js';
import { Failover } from '../support/failover.js';
import { withOwnRedis, type Fleet } from '../support/fleet.js';
import { untilConnected, untilStored, type Instance } from '../support/instance.js';
import { command } from '../support/redis-address.js';
import { Row, times } from '../support/row.js';
import { monitor } from '../support/server-view.js';
import { HEAD_SLOT, slotOwners } from '../support/shards.js';
import { startCluster, startSentinel, startSingle } from '../support/topologies.js';
import { until } from '../support/until.js';
import { Catalog } from './catalog.js';

const ONE_BY_ONE = { concurrent: false };

async function deleteMany({ cache }: Instance, count: number): Promise<void> {
  for (let first = 0; first < count; first += 500) await cache.delete(times(500, (id) => `changed:${first + id}`));
}

/** Waits until each instance has written to the present primaries, and has had time to send whatever it means to. */
async function untilSettled(...instances: Instance[]): Promise<void> {
  const probes = times(20, (id) => `probe:${id}`);
  for (let round = 0; round < 3; round++) {
    await sleep(500);
    for (const { cache } of instances) await until(async () => (await cache.delete(probes)).propagated, 40_000);
    await untilConnected(...instances.map(({ cache }) => cache));
  }
}

/** Asks for a snapshot as `redis-cli --rdb` does. The first one gives a server a new replication id. */
async function takeSnapshot(server: RedisProcess): Promise<void> {
  const socket = connect(server.port, '127.0.0.1');
  socket.write('SYNC\r\n');
  await once(socket, 'data');
  socket.destroy();
}

async function primaryWithHead({ topology, server }: Fleet): Promise<RedisProcess> {
  return topology.sentinels[0] ? server : (await slotOwners(topology))(HEAD_SLOT);
}

describe.each([
  ['Sentinel', () => startSentinel()],
  ['Cluster', () => startCluster({ replicas: true })],
])('a planned failover on %s', (_name, start) => {
  withOwnRedis(start, ONE_BY_ONE)('after 10,500 unrelated changes reloads nothing else', async (fleet) => {
    const [a, b] = await fleet.pair();
    const catalog = await new Catalog(100).fill(a);
    await deleteMany(a, 10_500);
    const primary = await primaryWithHead(fleet);
    await (await Failover.prepare(fleet.topology, primary)).promoteReplica();
    await untilSettled(a, b);
    expect(await catalog.reloadsOn([a, b, await fleet.start()])).toHaveLength(0);
  });
});

describe.each([
  ['one Redis', () => startSingle()],
  ['Cluster', () => startCluster()],
])('a backup of %s', (_name, start) => {
  withOwnRedis(start, ONE_BY_ONE)('after 10,500 unrelated changes reloads nothing else', async (fleet) => {
    const [a, b] = await fleet.pair();
    const catalog = await new Catalog(100).fill(a);
    await deleteMany(a, 10_500);
    await takeSnapshot(fleet.server);
    // The new id may go unnoticed until the next connection.
    await command(fleet.server, 'CLIENT', 'KILL', 'TYPE', 'normal');
    await untilSettled(a, b);
    expect(await catalog.reloadsOn([a, b, await fleet.start()])).toHaveLength(0);
  });
});

describe('a failover to a replica that lags', () => {
  const scenario = withOwnRedis(startSentinel, ONE_BY_ONE);

  /** Loses `count` deletes with the primary. Gives the last one's row, and the step that promotes the replica. */
  async function loseDeletes(fleet: Fleet, instance: Instance, count: number) {
    const row = new Row({}, `changed:${count - 1}`);
    await row.read(instance);
    await untilStored(instance);
    const failover = await Failover.prepare(fleet.topology, fleet.server);
    await failover.stallReplica();
    row.value = 'v2';
    await deleteMany(instance, count);
    return { row, failOver: () => fleet.server.kill().then(() => failover.promoteReplica()) };
  }

  scenario('gets each lost change once, however many instances heard it', async (fleet) => {
    const instances = await Promise.all(times(3, () => fleet.startProxied()));
    const { row, failOver } = await loseDeletes(fleet, instances[0]!, 500);
    const heardAll = ({ events }: Instance) =>
      events.some((event) => event.type === 'invalidation' && event.keys.includes(row.key));
    await until(() => instances.every(heardAll));
    // A promotion closes the replica's connections, so the watch can begin only after it.
    for (const { proxy } of instances) proxy.cut();
    await failOver();
    const replica = fleet.topology.servers[1]!;
    const seen = await monitor(replica, async () => {
      for (const { proxy } of instances) proxy.heal();
      await untilSettled(...instances);
      await command(replica, 'CLIENT', 'KILL', 'TYPE', 'pubsub');
      await untilSettled(...instances);
    });
    expect(seen.filter((line) => /\] "(del|unlink)"/i.test(line) && line.includes(`{e:${row.key}}"`)).length).toBe(1);
    expect(await row.read(await fleet.start())).toBe('v2');
  });

  scenario('gets 200,000 lost changes, and no clear', async (fleet) => {
    const [a, b] = await fleet.pair();
    const catalog = await new Catalog(100).fill(a);
    const { row, failOver } = await loseDeletes(fleet, a, 200_000);
    await failOver();
    await untilSettled(a, b);
    const fresh = await fleet.start();
    expect(await row.readOn(fresh, a, b)).toEqual(['v2', 'v2', 'v2']);
    expect(await catalog.reloadsOn([fresh, a, b])).toHaveLength(0);
  });
});

describe('changes made while Redis is away', () => {
  const scenario = withOwnRedis(startSingle, ONE_BY_ONE);

  /** Deletes `count` keys while cut off, and expects both ends of them to arrive. Gives the size that the outbox had. */
  async function replay(fleet: Fleet, b: Instance, count: number): Promise<number> {
    const a = await fleet.startProxied();
    const rows = [0, count - 1].map((id) => new Row({}, `changed:${id}`));
    for (const row of rows) await row.read(b);
    a.proxy.cut();
    for (const row of rows) row.value = 'v2';
    await deleteMany(a, count);
    const { outbox } = a.cache.stats();
    a.proxy.heal();
    await untilConnected(a.cache);
    for (const row of rows) await row.untilCurrentOn(b);
    return outbox;
  }

  scenario('are no clear at 200,000', async (fleet) => {
    const b = await fleet.start();
    const catalog = await new Catalog(100).fill(b);
    await replay(fleet, b, 200_000);
    expect(await catalog.reloadsOn([b, await fleet.start()])).toHaveLength(0);
  });

  scenario('are not all kept at 1,500,000, and still all hold', async (fleet) => {
    expect(await replay(fleet, await fleet.start(), 1_500_000)).toBeLessThan(1_250_000);
  });
});
