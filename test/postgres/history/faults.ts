import { setTimeout as sleep } from 'node:timers/promises';
import type { PostgresServer } from '../../../tools/postgres/postgres-server.js';
import type { RedisProcess } from '../../../tools/redis/redis-process.js';
import type { Random } from '../../chaos/random.js';
import { POSTGRES_RESTART } from './checker.js';

/** What a fault can break. */
export interface World {
  postgres: PostgresServer;
  redis: RedisProcess;
  instances: { kill(): Promise<void>; start(): Promise<void> }[];
  random: Random;
}

const aWhile = (random: Random) => sleep(200 + random.below(800));

/** Each resolves when all is running again. */
export const FAULTS: Record<string, (world: World) => Promise<unknown>> = {
  async 'an instance is killed'({ instances, random }) {
    const instance = random.pick(instances);
    await instance.kill();
    await instance.start();
  },
  async 'Redis restarts with its data'({ redis, random }) {
    await redis.kill();
    await aWhile(random);
    await redis.restart();
  },
  async 'Redis restarts empty'({ redis, random }) {
    await redis.kill();
    await aWhile(random);
    await redis.restart({ empty: true });
  },
  async 'every instance is killed while Redis is away'({ redis, instances, random }) {
    await redis.kill();
    await aWhile(random);
    await Promise.all(instances.map((instance) => instance.kill()));
    await redis.restart();
    await Promise.all(instances.map((instance) => instance.start()));
  },
  [POSTGRES_RESTART]: ({ postgres }) => postgres.restart(),
};
