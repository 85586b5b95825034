import { PostgresProcess } from '../../../../tools/postgres/postgres-process.js';
import { RedisProcess } from '../../../../tools/redis/redis-process.js';
import { migrate } from '../../../demo/src/database/migrate.js';
import { forkInstance, Rig, type Instance } from './rig.js';

/**
 * Everything that drills run on. It starts its own databases and Redis servers and takes no address,
 * so a drill cannot reach the ones that the API uses.
 */
export class Lab {
  private readonly started: { stop(): Promise<void> }[] = [];

  /** Without Redis, each instance's cache is memory only. */
  async addRig(size: number, { withRedis } = { withRedis: true }): Promise<Rig> {
    const instances: [Instance, ...Instance[]] = [forkInstance(), ...Array.from({ length: size - 1 }, forkInstance)];
    // One for each rig, so that two sides that run at once do not wait for each other's queries.
    const postgres = new PostgresProcess();
    this.started.push(postgres, ...instances);
    const redis = withRedis ? await RedisProcess.start() : undefined;
    if (redis) this.started.push(redis);
    const database = await postgres.listen();
    // The first shop would do this, but seeding takes long enough to delay the first drill.
    await migrate(database.url);
    return new Rig(instances, database, redis);
  }

  async stop(): Promise<void> {
    await Promise.all(this.started.map((process) => process.stop()));
  }
}
