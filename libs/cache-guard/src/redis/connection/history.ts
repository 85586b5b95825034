import type { Redis } from 'ioredis';
import { isReplyError, unsupported } from './errors.js';

/** What tells whether a primary still has every write that it acknowledged. A restart or a failover may lose some. */
export interface History {
  /** The server's process. */
  readonly runId: string;
  /** The primary that it last took over from; `''` if none, or if it no longer says. */
  readonly promotedFrom: string;
  /** It began with keys from an RDB file, and not from a primary or an append-only file. The file may have any age. */
  readonly isFromSnapshot: boolean;
  /** When its process started, in milliseconds on its own clock, rounded up to a second. */
  readonly startedAt: number;
}

/** A connection, as far as its history goes. */
interface Followed {
  readonly history: History | undefined;
  send<T>(name: string, args: string[]): Promise<T>;
  end(reason: unknown): void;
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
export async function checkHistory(connection: Followed): Promise<void> {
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
