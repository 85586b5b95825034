import { nameOf, type Shard, scanShard } from '../connection/router.js';
import { causeOf } from '../connection/errors.js';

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
