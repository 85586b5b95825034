import { pathToFileURL } from 'node:url';
import { Child } from '../../tools/child.js';
import type { Fleet } from '../support/fleet.js';
import type { RedisAddress } from '../support/redis-address.js';
import type { HeavyCaller } from './heavy-caller.js';

/** A child process with a small heap, in the fleet's namespace. The address `''` means no Redis. */
export async function startHeavyCaller(
  fleet: Fleet,
  address: RedisAddress = fleet.topology.address,
  heapMb = 400,
): Promise<Child<HeavyCaller>> {
  const program = pathToFileURL('build/test/processes/heavy-caller.js');
  const child = new Child<HeavyCaller>(program, [`--max-old-space-size=${heapMb}`]);
  fleet.atEnd(() => child.stop());
  await child.call('boot', address, { namespace: fleet.namespace, redisTimeout: '5s' });
  return child;
}
