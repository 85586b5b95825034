import { nameOf } from '../connection/discovery.js';
import { causeOf } from '../connection/errors.js';
import type { Shard } from '../connection/router.js';

/** How many keys Redis looks at in one step, which takes it about a millisecond. */
export const SCAN_STEP = 1000;

/** Part of Redis could not be read, so what was found is not all. */
export class Incomplete extends Error {}

/**
 * The names that match, one step's at a time. A name may come twice. It goes on past a shard that fails, and then
 * throws {@link Incomplete} at the end.
 */
export async function* scan(shards: readonly Shard[], pattern: string): AsyncGenerator<string[]> {
  const failures: string[] = [];
  for (const shard of shards) {
    try {
      yield* scanShard(shard, pattern);
    } catch (error) {
      failures.push(`${shard.address ? `The shard ${nameOf(shard.address)}` : 'Redis'} is away (${causeOf(error)})`);
    }
  }
  if (failures.length > 0) throw new Incomplete(failures.join('. '));
}

/** A cursor means nothing to another server, so it stays on one connection. */
async function* scanShard({ ready: connection, trouble }: Shard, pattern: string): AsyncGenerator<string[]> {
  if (!connection) throw trouble ?? new Error('not connected yet');
  let cursor = '0';
  do {
    const step = await connection.send<[string, string[]]>('scan', [cursor, 'MATCH', pattern, 'COUNT', SCAN_STEP]);
    cursor = step[0];
    yield step[1];
  } while (cursor !== '0');
}
