import { setTimeout as sleep } from 'node:timers/promises';
import pg from 'pg';
import { Child } from '../../../tools/child.js';
import { PostgresServer } from '../../../tools/postgres/postgres-server.js';
import { RedisProcess } from '../../../tools/redis/redis-process.js';
import { Random } from '../../chaos/random.js';
import { FAULTS, type World } from './faults.js';
import { now, SEEDED, type History } from './history.js';
import type { InstanceApi, InstanceOptions } from './instance.js';
import type { Mechanism } from './mutants.js';
import { Writer, WRITERS } from './writer.js';

const INSTANCES = 3;
const CALM_MS = 1500;
const TABLE = `CREATE ROLE app LOGIN; GRANT CREATE ON SCHEMA public TO app; SET ROLE app;
  CREATE TABLE items (id integer PRIMARY KEY, version integer NOT NULL);
  INSERT INTO items SELECT generate_series(0, ${SEEDED - 1}), 1`;

/** One instance's place, which a killed process leaves and a new one takes. */
class Slot {
  /** The process, once it has started. */
  ready: Child<InstanceApi> | undefined;
  private process: Child<InstanceApi> | undefined;

  constructor(private readonly options: InstanceOptions) {}

  async start(): Promise<void> {
    this.process = new Child(new URL('./instance.js', import.meta.url));
    await this.process.call('start', this.options);
    this.ready = this.process;
  }

  async kill(): Promise<void> {
    this.ready = undefined;
    await this.process?.stop();
  }
}

/** Goes through whole rounds of all the faults, until at least `writes` rows have been committed. */
export async function runHistory(seed: number, writes: number, without?: Mechanism): Promise<History> {
  const [postgres, redis] = await Promise.all([PostgresServer.start(), RedisProcess.start({ persistent: true })]);
  const database = postgres.url.replace('postgres@', 'app@');
  const pool = new pg.Pool({ connectionString: database }).on('error', () => undefined);
  const instances = Array.from({ length: INSTANCES }, () => new Slot({ database, redis: redis.url, without }));
  const history: History = { writes: [], rolledBack: 0, reads: [], faults: [] };
  const writers = Array.from(
    { length: WRITERS },
    (_, index) => new Writer(index, pool, new Random(seed + index), history),
  );
  const loops: Promise<void>[] = [];
  let going = true;
  const repeat = async (step: () => Promise<unknown>) => {
    while (going) await step().then(() => sleep(10));
  };
  try {
    const admin = new pg.Pool({ connectionString: postgres.url });
    await admin.query(TABLE).finally(() => admin.end());
    await Promise.all(instances.map((instance) => instance.start()));

    const random = new Random(seed + WRITERS);
    // Only the first instance ever calls sync(), which would hide how the others fare by polling.
    const read = async (slot: Slot, index: number) => {
      const ids = Array.from({ length: 20 }, () => random.pick(writers).idToRead(random));
      const process = slot.ready;
      const reads = process?.call('read', ids, index === 0 && random.below(10) === 0);
      history.reads.push(
        ...((await reads?.catch((error) => (slot.ready === process ? Promise.reject(error) : []))) ?? []),
      );
    };
    loops.push(...writers.map((writer) => repeat(() => writer.transact())));
    loops.push(...instances.map((slot, index) => repeat(() => read(slot, index))));
    await Promise.race([
      ...loops,
      causeFaults({ postgres, redis, instances, random: new Random(seed - 1) }, history, writes),
    ]);
    return history;
  } finally {
    going = false;
    await Promise.allSettled(loops);
    await Promise.all([pool.end(), ...instances.map((instance) => instance.kill())]);
    await Promise.all([postgres.stop(), redis.stop()]);
  }
}

async function causeFaults(world: World, history: History, writes: number): Promise<void> {
  do {
    for (const [name, fault] of world.random.shuffled(Object.entries(FAULTS))) {
      await sleep(CALM_MS);
      const start = now();
      await fault(world);
      history.faults.push({ name, start, end: now() });
    }
  } while (history.writes.filter(({ committedAt }) => committedAt < Infinity).length < writes);
  await sleep(CALM_MS);
}
