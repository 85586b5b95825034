import type { CacheGuardModuleOptions, CachePolicy } from 'nestjs-cache-guard';
import { Child } from '../../../../tools/child.js';
import type { PostgresListener } from '../../../../tools/postgres/postgres-process.js';
import type { RedisProcess } from '../../../../tools/redis/redis-process.js';
import { readConfig } from '../../../demo/src/config.js';
import type { SlowQueries } from '../shop/metered-database.js';
import type { QueryRecord } from '../shop/query-meter.js';
import type { InstanceApi } from './instance-main.js';
import { holdsWithin } from './wait.js';

/** The namespace of every rig's cache. */
export const NAMESPACE = 'lab';

/** A shop's process. */
export type Instance = Child<InstanceApi>;

/** Starts a process that is ready to run a shop. */
export const forkInstance = (): Instance => new Child(new URL('./instance-main.js', import.meta.url));

/** How a drill's shops differ from the one that `npm start` runs. */
interface Setup {
  slowQueries?: SlowQueries;
  warmProducts?: number;
  cache?: CacheGuardModuleOptions;
  /** Fills the cache before the drill. What it does is neither counted nor charted. */
  prepare?: () => Promise<unknown>;
}

/** Shop processes with a Redis and a database that are theirs alone, for a drill to load and break. */
export class Rig {
  urls: string[] = [];
  private staleAnswers = 0;

  constructor(
    readonly instances: [Instance, ...Instance[]],
    readonly database: PostgresListener,
    readonly redis: RedisProcess | undefined,
  ) {}

  /** Undoes the last drill, and starts every shop at once on an empty Redis. Resolves when they listen. */
  async launch({ slowQueries, warmProducts = 0, cache }: Setup): Promise<void> {
    await this.onEach((instance) => instance.call('stop'));
    await Promise.all([this.database.reopen(), this.redis?.restart()]);
    const shop = readConfig({ DATABASE_URL: this.database.url, REDIS_URL: this.redis?.url });
    const config = {
      ...shop,
      warmProducts,
      cache: { ...shop.cache, namespace: NAMESPACE, ...cache },
    };
    this.urls = await this.onEach((instance) => instance.call('start', config, slowQueries));
  }

  /** Launches, waits for start-up to end, prepares, and only then begins to measure. */
  async start(setup: Setup): Promise<void> {
    await this.launch(setup);
    const settled = await holdsWithin(30_000, () => this.allSay((instance) => instance.call('settled')));
    if (!settled) throw new Error('The instances did not finish starting within 30 s.');
    await setup.prepare?.();
    await this.onEach((instance) => instance.call('beginMeasuring'));
  }

  /** Caches the products with the ids from 1 to `count`, in one go. */
  fill(count: number, policy: CachePolicy): Promise<void> {
    const ids = Array.from({ length: count }, (_, index) => index + 1);
    return this.instances[0].call('fill', ids, policy);
  }

  /** The queries that have ended on any instance since the last call. */
  async takeQueries(): Promise<QueryRecord[]> {
    return (await this.onEach((instance) => instance.call('takeQueries'))).flat();
  }

  /** For the charts. A shop cannot tell that its answer was stale, so the drill's client says so. */
  countStaleAnswer(): void {
    this.staleAnswers++;
  }

  /** How many were counted since the last call. */
  takeStaleAnswers(): number {
    const count = this.staleAnswers;
    this.staleAnswers = 0;
    return count;
  }

  onEach<T>(ask: (instance: Instance) => Promise<T>): Promise<T[]> {
    return Promise.all(this.instances.map(ask));
  }

  async allSay(ask: (instance: Instance) => Promise<boolean>): Promise<boolean> {
    return (await this.onEach(ask)).every(Boolean);
  }
}
