import slotOf from 'cluster-key-slot';
import type { Redis } from 'ioredis';
import { messageOf } from '../../support/errors.js';
import type { Keyspace } from '../keyspace.js';
import type { Connection, History } from './connection.js';
import { isAboutKey, isReplyError, unsupported } from './errors.js';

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

/** `undefined` where Redis does not tell, as for a user who may not run INFO. */
export async function historyOf(client: Redis): Promise<History | undefined> {
  try {
    const info = await client.info();
    const runId = /^run_id:(\w+)/m.exec(info)?.[1];
    return runId === undefined ? undefined : historyIn(info, runId);
  } catch (error) {
    if (isReplyError(error)) return undefined;
    throw unsupported('INFO', error);
  }
}

/** Ends a connection whose server has been a replica since it was opened. */
export async function checkHistory(connection: Connection): Promise<void> {
  const { history } = connection;
  const info = history && (await connection.send<string>('info', ['replication']).catch(() => undefined));
  if (info && !continues(history, historyIn(info, history.runId))) connection.end(new Error('its role has changed'));
}

function historyIn(info: string, runId: string): History | undefined {
  // Its own replication id would not do: that also changes when a first replica or a backup attaches.
  const promotedFrom = /^master_replid2:0*(\w*)/m.exec(info)?.[1];
  if (!/^role:master/m.test(info) || promotedFrom === undefined) return undefined;
  const numberOf = (field: string): string | undefined => new RegExp(`^${field}:(\\d+)`, 'm').exec(info)?.[1];
  // Redis 6.2 has neither field. From 7 on, a restart from a file looks like a promotion in `master_replid2`.
  const wasReplica = (numberOf('total_net_repl_input_bytes') ?? (promotedFrom || '0')) !== '0';
  const hasLoaded = numberOf('rdb_last_load_keys_loaded') !== '0' && /^db\d+:keys=/m.test(info);
  const isFromSnapshot = hasLoaded && !wasReplica && numberOf('aof_enabled') !== '1';
  const seconds = Math.floor(Number(numberOf('server_time_usec') ?? 0) / 1e6);
  const startedAt = 1000 * (seconds - Number(numberOf('uptime_in_seconds') ?? 0) + 1);
  return { runId, promotedFrom, isFromSnapshot, startedAt };
}

/** Whether the later primary is known to have all that the earlier one had. */
export function continues(earlier: History | undefined, later: History | undefined): boolean {
  if (!earlier || earlier.runId !== later?.runId) return false;
  return later.promotedFrom === '' || later.promotedFrom === earlier.promotedFrom;
}
