import { randomUUID } from 'node:crypto';
import { PostgresProcess } from '../../../tools/postgres/postgres-process.js';
import { RedisProcess } from '../../../tools/redis/redis-process.js';
import type { OnExit } from './program.js';

/** The given database, else an embedded one with a cache namespace of its own. */
export async function provideDatabase(
  given: string | undefined,
  onExit: OnExit,
): Promise<{ url: string; namespace?: string; description: string }> {
  if (given) return { url: given, description: 'PostgreSQL at DATABASE_URL' };

  const postgres = new PostgresProcess();
  onExit(() => postgres.stop());
  const { url } = await postgres.listen();
  // These rows are new and this run's alone: what a lasting Redis holds from another run does not describe them.
  return { url, namespace: `shop-${randomUUID().slice(0, 8)}`, description: `embedded PGlite at ${url}` };
}

/** The given Redis, else one started here, else none. */
export async function provideRedis(
  given: string | undefined,
  onExit: OnExit,
): Promise<{ url?: string; description: string }> {
  if (given) return { url: given, description: 'at REDIS_URL' };
  try {
    const redis = await RedisProcess.start();
    onExit(() => redis.stop());
    return { url: redis.url, description: `started at ${redis.url}` };
  } catch (error) {
    return { description: `none, so the cache is memory only. ${(error as Error).message}` };
  }
}
