import { randomUUID } from 'node:crypto';
import { SHOP_DEFAULTS } from '../../demo/src/config.js';
import { PostgresProcess } from '../../../tools/postgres/postgres-process.js';
import type { OnExit } from './program.js';
import { RedisProcess } from '../../../tools/redis/redis-process.js';

/** The given database, else an embedded one, with the cache namespace that goes with it. */
export async function provideDatabase(
  given: string | undefined,
  onExit: OnExit,
): Promise<{ url: string; namespace: string; description: string }> {
  const { namespace } = SHOP_DEFAULTS.cache;
  if (given) return { url: given, namespace, description: 'PostgreSQL at DATABASE_URL' };

  const postgres = new PostgresProcess();
  onExit(() => postgres.stop());
  const { url } = await postgres.listen();
  // These rows are new and this run's alone: what a lasting Redis holds from another run does not describe them.
  return { url, namespace: `${namespace}-${randomUUID().slice(0, 8)}`, description: `embedded PGlite at ${url}` };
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
