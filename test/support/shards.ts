import slotOf from 'cluster-key-slot';
import type { RedisProcess } from '../../tools/redis/redis-process.js';
import { command } from './redis-address.js';
import type { Topology } from './topologies.js';
import { until } from './until.js';

const NOTICE_MS = 2000;
const AGREE_MS = 40_000;

/** The Cluster slot of a cache key's entry. It is the same in every namespace. */
export const slotOfEntry = (key: string): number => slotOf(`{e:${key}}`);

/** The Cluster slot of every namespace's head and tags. */
export const HEAD_SLOT = slotOf('{ns}');

/** Which primary serves each slot now. */
export async function slotOwners(topology: Topology): Promise<(slot: number) => RedisProcess> {
  const [asked] = await topology.primaries();
  const ranges = await command<[number, number, [string, number]][]>(asked!, 'CLUSTER', 'SLOTS');
  return (slot) => {
    const [, , [, port]] = ranges.find(([first, last]) => first <= slot && slot <= last)!;
    return topology.servers.find((server) => server.port === port)!;
  };
}

/**
 * Kills a primary that has no replica, and resolves when the others have declared it failed. With `fullCoverage` they
 * then refuse every key. The function that it gives brings the primary back, and waits until the Cluster is whole.
 */
export async function killShard(
  topology: Topology,
  primary: RedisProcess,
  { fullCoverage }: { fullCoverage: boolean },
): Promise<() => Promise<void>> {
  const others = topology.servers.filter((server) => server !== primary);
  const configure = (name: string, value: string | number) =>
    Promise.all(others.map((server) => command(server, 'CONFIG', 'SET', name, value)));
  const untilAllSay = async (servers: RedisProcess[], state: RegExp) => {
    for (const server of servers)
      await until(async () => state.test(await command(server, 'CLUSTER', 'INFO')), AGREE_MS);
  };

  const [, usualTimeout] = await command(primary, 'CONFIG', 'GET', 'cluster-node-timeout');
  await configure('cluster-require-full-coverage', fullCoverage ? 'yes' : 'no');
  await configure('cluster-node-timeout', NOTICE_MS);
  await primary.kill();
  await untilAllSay(others, /cluster_slots_fail:[1-9]/);
  return async () => {
    await primary.restart();
    await untilAllSay(topology.servers, /cluster_state:ok.*cluster_slots_ok:16384/s);
    await configure('cluster-node-timeout', usualTimeout);
  };
}
