import slotOf from 'cluster-key-slot';
import { messageOf } from '../../support/errors.js';
import type { Keyspace } from '../keyspace.js';
import { isAboutKey, isReplyError } from './errors.js';
import type { Connection } from './connection.js';

/** Enough keys that no sharded server has them all in one place. */
const SAMPLES = 16;

/** Whether the namespace's keys lie in several slots. They do unless `keyPrefix` has a hash tag. */
export function spansSlots(keys: Keyspace): boolean {
  return new Set(sampleKeys(keys).map((key) => slotOf(key))).size > 1;
}

/** Whether the server behind one address is sharded, and so refuses a script with keys of several slots. */
export async function refusesManySlots(connection: Connection, keys: Keyspace): Promise<boolean> {
  const samples = sampleKeys(keys);
  return connection.opening(connection.client.eval('return 0', samples.length, ...samples)).then(
    () => false,
    (error: unknown) => isAboutSlots(error) || Promise.reject(error),
  );
}

/** The channel of the bus: the usual one, unless the server lets a script publish only within its own slot. */
export async function busChannelOf(connection: Connection, keys: Keyspace): Promise<string> {
  // Every release ignores a message that it cannot read.
  const lua = `return type(redis.pcall('PUBLISH', ARGV[1], '1 hello')) == 'number' and 1 or 0`;
  const isAllowed = await connection
    .opening(connection.client.eval(lua, 1, keys.head, keys.channel))
    .catch((error: unknown) => (isAboutSlots(error) ? 0 : Promise.reject(error)));
  return isAllowed ? keys.channel : keys.headChannel;
}

/** Servers word it differently. An error that passes, such as BUSY, must not be taken for a rule. */
function isAboutSlots(error: unknown): boolean {
  return isReplyError(error) && !isAboutKey(error) && /slot|shard|non local/i.test(messageOf(error));
}

/** Keys of the namespace that are spread over its slots. */
export function sampleKeys(keys: Keyspace): string[] {
  return Array.from({ length: SAMPLES }, (_, index) => keys.generation(String(index)));
}
