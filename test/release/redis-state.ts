import type { Fleet } from '../support/fleet.js';
import { command } from '../support/redis-address.js';
import { until } from '../support/until.js';

const ENTRY = /\{e:.*\}(:v:[^:]+)?$/;
const isLease = (key: string): boolean => key.endsWith(':l');

/** Waits until Redis holds this many entries and no lease. A load may answer its caller before it has stored. */
export async function untilStored(fleet: Fleet, entries = 1): Promise<void> {
  await until(async () => {
    const keys = await fleet.keys();
    return keys.filter((key) => ENTRY.test(key)).length === entries && !keys.some(isLease);
  });
}

/** Waits until an instance has marked the one lease in Redis as waited for. */
export async function untilLeaseAwaited(fleet: Fleet): Promise<void> {
  const lease = await until(async () => (await fleet.keys()).find(isLease));
  // On a Cluster, only the primary that owns the key answers.
  const primaries = await fleet.topology.primaries();
  await until(async () => (await Promise.any(primaries.map((each) => command(each, 'GET', lease)))).endsWith('!'));
}
