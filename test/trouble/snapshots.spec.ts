import { describe, expect } from '@jest/globals';
import { Cache } from '../../libs/cache-guard/src/core/cache.js';
import type { Supervisor } from '../../libs/cache-guard/src/redis/supervisor.js';
import { Failover } from '../support/failover.js';
import { withOwnRedis, type Fleet } from '../support/fleet.js';
import { heardBy, untilConnected, untilRecovered, untilStored, type Instance } from '../support/instance.js';
import { command } from '../support/redis-address.js';
import { Row, times } from '../support/row.js';
import { HEAD_SLOT, slotOwners } from '../support/shards.js';
import { startCluster, startSentinel, startSingle } from '../support/topologies.js';
import { until } from '../support/until.js';
import { Catalog } from './catalog.js';

/** Runs the maintenance of 20 s at once, so that the instances forget the changes so far. */
async function forget(...instances: Instance[]): Promise<void> {
  for (const { app } of instances) {
    const { supervisor } = app.get(Cache).shared as unknown as { supervisor: Supervisor };
    for (let interval = 0; interval < 40; interval++) await supervisor['maintain'](true);
    await until(async () => (await supervisor['maintain'](true), supervisor['journal'].isEmpty));
  }
}

/** Rows on every shard, in a snapshot, and then changed: half of them by key and half by tag. */
async function changeAfterSnapshot(fleet: Fleet, instances: Instance[]) {
  const [a] = instances as [Instance];
  const rows = times(24, (id) => new Row({ tags: id % 2 ? ['odd'] : [] }, `row:${id}`));
  for (const row of rows) await row.read(a);
  await untilStored(a);
  // It is refused while a replica is being sent its copy.
  await until(() => fleet.topology.onPrimaries('SAVE'));
  for (const row of rows) row.value = 'v2';
  await heardBy(instances, () => a.cache.delete(rows.filter((_, id) => id % 2 === 0).map(({ key }) => key)));
  await heardBy(instances, () => a.cache.invalidateTags('odd'));
  return async (...readers: Instance[]) => {
    const values = [];
    for (const row of rows) values.push(...(await row.readOn(...readers)));
    expect(new Set(values)).toEqual(new Set(['v2']));
  };
}

async function victimOf({ topology, server }: Fleet, isHead: boolean | undefined) {
  if (isHead === undefined) return server;
  const head = (await slotOwners(topology))(HEAD_SLOT);
  return isHead ? head : topology.servers.find((other) => other !== head)!;
}

/** Waits until they are back, and every shard takes their changes. */
async function untilBack(...instances: Instance[]): Promise<void> {
  await untilRecovered(...instances);
  for (const { cache } of instances) await until(async () => (await cache.delete(times(20, String))).propagated);
  await untilConnected(...instances.map(({ cache }) => cache));
}

const clearsOn = ({ events }: Instance) => events.filter((event) => event.type === 'invalidation' && event.all).length;

describe.each([
  ['one Redis', () => startSingle(), undefined],
  ["Sentinel's primary", () => startSentinel(), undefined],
  ["a Cluster's head", () => startCluster(), true],
  ['another node of a Cluster', () => startCluster(), false],
])('a restart of %s from a snapshot', (_name, start, isHead) => {
  withOwnRedis(start)('clears once if that lacks forgotten changes, and else reloads nothing', async (fleet) => {
    const victim = await victimOf(fleet, isHead);
    const instances = await fleet.trio();
    const expectCurrent = await changeAfterSnapshot(fleet, instances);
    await forget(...instances);
    await victim.restart();
    await untilBack(...instances);
    await expectCurrent(await fleet.start(), ...instances);
    // Two of the three hear each clear.
    expect(instances.reduce((sum, instance) => sum + clearsOn(instance), 0)).toBeLessThanOrEqual(2);

    const catalog = await new Catalog(50).fill(instances[0]);
    await forget(...instances);
    await until(() => command(victim, 'SAVE'));
    await instances[0].cache.delete('recent');
    for (const { logs } of instances) logs.length = 0;
    await victim.restart();
    await untilBack(...instances);
    expect(await catalog.reloadsOn([await fleet.start(), ...instances])).toEqual([]);
  });
});

describe('a restart from a snapshot', () => {
  const scenario = withOwnRedis(startSingle);

  scenario('brings nothing back if the only survivor started after the changes', async (fleet) => {
    const a = await fleet.start();
    const expectCurrent = await changeAfterSnapshot(fleet, [a]);
    const b = await fleet.start();
    await a.close();
    await forget(b);
    await fleet.server.restart();
    await untilBack(b);
    await expectCurrent(b);
  });

  scenario('brings nothing back if no instance survived', async (fleet) => {
    const a = await fleet.start();
    const expectCurrent = await changeAfterSnapshot(fleet, [a]);
    await a.close();
    await fleet.server.restart();
    const b = await fleet.start({ connected: false });
    await expectCurrent(b);
    await untilConnected(b.cache);
    await expectCurrent(await fleet.start());
  });

  scenario('is cleared by an instance that closes before it has waited for a survivor', async (fleet) => {
    const a = await fleet.start();
    const expectCurrent = await changeAfterSnapshot(fleet, [a]);
    await a.close();
    await fleet.server.restart();
    const script = await fleet.start({ connected: false });
    await script.close();
    expect(script.logs).toEqual([expect.stringContaining('the cache is cleared')]);
    const b = await fleet.start();
    await expectCurrent(b);
    expect(b.logs).toEqual([]);
  });

  scenario("forgets no filter's addition if no instance survived", async (fleet) => {
    const ids = [1];
    const filterOn = ({ cache }: Instance) => cache.createBloomFilter('ids', { capacity: 1000, source: () => ids });
    const a = await fleet.start();
    const filter = await filterOn(a);
    await command(fleet.server, 'SAVE');
    ids.push(2);
    await filter.add(2);
    await a.close();
    await fleet.server.restart();
    const rebuilt = await filterOn(await fleet.start({ connected: false }));
    expect(await rebuilt.mightContain(2)).toBe(true);
    await until(async () => !(await rebuilt.mightContain(3)));
    expect(await rebuilt.mightContain(2)).toBe(true);
  });

  scenario('that lost nothing is not cleared by a new instance which comes before the survivor', async (fleet) => {
    const a = await fleet.startProxied();
    const catalog = await new Catalog(50).fill(a);
    await command(fleet.server, 'SAVE');
    a.proxy.cut();
    await fleet.server.restart();
    const b = await fleet.start({ connected: false });
    a.proxy.heal();
    await untilConnected(a.cache, b.cache);
    expect(await catalog.reloadsOn([b, a])).toEqual([]);
  });

  scenario('is cleared by a survivor that knows more than the first one back', async (fleet) => {
    const [a, b] = [await fleet.startProxied(), await fleet.startProxied()];
    b.proxy.cut();
    const expectCurrent = await changeAfterSnapshot(fleet, [a]);
    await forget(a);
    a.proxy.cut();
    await fleet.server.restart();
    for (const instance of [b, a]) {
      instance.proxy.heal();
      await untilBack(instance);
      await forget(instance);
    }
    await expectCurrent(await fleet.start());
  });
});

describe('with no instance left', () => {
  withOwnRedis(() => startSingle({ persistent: true }))('an append-only file is trusted', async (fleet) => {
    const a = await fleet.start();
    const catalog = await new Catalog(50).fill(a);
    await a.close();
    await fleet.server.restart();
    expect(await catalog.reloadsOn([await fleet.start()])).toEqual([]);
  });

  withOwnRedis(startSentinel)('a promoted replica is trusted', async (fleet) => {
    const a = await fleet.start();
    const catalog = await new Catalog(50).fill(a);
    await a.close();
    await (await Failover.prepare(fleet.topology, fleet.server)).promoteReplica();
    expect(await catalog.reloadsOn([await fleet.start()])).toEqual([]);
  });
});

withOwnRedis(startSentinel)('a replica that lacks forgotten changes brings nothing back', async (fleet) => {
  const a = await fleet.start();
  const row = new Row();
  await row.read(a);
  await untilStored(a);
  const failover = await Failover.prepare(fleet.topology, fleet.server);
  await failover.stallReplica();
  row.value = 'v2';
  await a.cache.delete(row.key);
  await forget(a);
  await fleet.server.kill();
  await failover.promoteReplica();
  await untilBack(a);
  expect(await row.readOn(await fleet.start(), a)).toEqual(['v2', 'v2']);
});

withOwnRedis(startCluster)('a node that restarts empty costs only its own entries', async (fleet) => {
  const a = await fleet.start();
  const catalog = await new Catalog(90).fill(a);
  await a.cache.delete(times(20, String));
  await forget(a);
  await (await victimOf(fleet, false)).restart({ empty: true });
  await untilBack(a);
  expect((await catalog.reloadsOn([await fleet.start()])).length).toBeLessThan(45);
});
