import { pathToFileURL } from 'node:url';
import { Child } from '../../tools/child.js';
import type { Fleet } from '../support/fleet.js';
import type { RedisAddress } from '../support/redis-address.js';
import type { HeavyCaller } from './heavy-caller.js';

/** A child process with a heap of 400 MB, in the fleet's namespace. The address `''` means no Redis. */
export async function startHeavyCaller(
  fleet: Fleet,
  address: RedisAddress = fleet.topology.address,
): Promise<Child<HeavyCaller>> {
  const program = pathToFileURL('build/test/processes/heavy-caller.js');
  const child = new Child<HeavyCaller>(program, ['--max-old-space-size=400']);
  fleet.atEnd(() => child.stop());
  await child.call('boot', address, { namespace: fleet.namespace, redisTimeout: '5s' });
  return child;
}
