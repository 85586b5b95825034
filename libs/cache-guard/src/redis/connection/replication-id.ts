import { messageOf } from '../../support/errors.js';
import type { Connection } from './connection.js';

/**
 * Identifies the history that the primaries hold. It changes with every restart and failover, after which acknowledged
 * writes may be gone. `undefined` where Redis does not tell, as for a user who may not run INFO.
 */
export async function replicationIdOf(connection: Connection): Promise<string | undefined> {
  const ids = await Promise.all(
    connection.primaries().map(async (primary) => {
      const info = await connection.watchOpening(primary.info('replication').catch(unlessForbidden));
      return /^master_replid:(\w+)/m.exec(info)?.[1];
    }),
  );
  return ids.includes(undefined) ? undefined : ids.sort().join();
}

function unlessForbidden(error: unknown): string {
  if (/^(NOPERM|ERR unknown command)/.test(messageOf(error))) return '';
  throw error;
}
