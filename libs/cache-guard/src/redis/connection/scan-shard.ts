import type { Shard } from './router.js';

/** How many keys Redis looks at in one step, which takes it about a millisecond. */
export const SCAN_STEP = 1000;

/** The names that match, one step's at a time. A cursor means nothing to another server, so it stays on one connection. */
export async function* scanShard({ ready: connection, trouble }: Shard, pattern: string): AsyncGenerator<string[]> {
  if (!connection) throw trouble ?? new Error('not connected yet');
  let cursor = '0';
  do {
    const step = await connection.send<[string, string[]]>('scan', [cursor, 'MATCH', pattern, 'COUNT', SCAN_STEP]);
    cursor = step[0];
    yield step[1];
  } while (cursor !== '0');
}
