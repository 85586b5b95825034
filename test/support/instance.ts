import { Test, type TestingModule } from '@nestjs/testing';
import {
  CacheGuardModule,
  CacheGuardService,
  type CacheGuardEvent,
  type CacheGuardModuleOptions,
} from 'nestjs-cache-guard';
import { Cache } from '../../libs/cache-guard/src/core/cache.js';
import { CACHE_GUARD_CLOCK, CACHE_GUARD_RANDOM } from '../../libs/cache-guard/src/nest/module-options.js';
import type { Clock } from '../../libs/cache-guard/src/support/clock.js';
import { redisOption, type RedisAddress } from './redis-address.js';
import { until } from './until.js';

/** The module's options, with what a test may put in place of the real thing. */
export type InstanceOptions = CacheGuardModuleOptions & {
  /** Where Redis is, in place of `redis`. */
  address?: RedisAddress;
  clock?: Clock;
  random?: () => number;
  /** `false` does not wait for Redis to be reached. */
  connected?: boolean;
};

/** Options that leave `redisTimeout` to the library, for a test of timing. */
export const DEFAULT_TIMEOUT = { redisTimeout: undefined };

/** One Nest app with a cache, and all that it has logged and announced. */
export interface Instance {
  app: TestingModule;
  cache: CacheGuardService;
  logs: string[];
  events: CacheGuardEvent[];
  close(): Promise<void>;
}

/** Boots an app. Its `redisTimeout` is long by default, so that a busy machine is not taken for an outage. */
export async function startInstance(options: InstanceOptions = {}): Promise<Instance> {
  const { address, clock, random, connected = true, ...given } = options;
  const redis = address === undefined ? given.redis : redisOption(address);
  const moduleOptions = redis ? { namespace: 'test', redisTimeout: '5s', ...given, redis } : given;

  const builder = Test.createTestingModule({ imports: [CacheGuardModule.forRoot(moduleOptions)] });
  if (clock) builder.overrideProvider(CACHE_GUARD_CLOCK).useValue(clock);
  if (random) builder.overrideProvider(CACHE_GUARD_RANDOM).useValue(random);

  const app = await builder.compile();
  // Nest's logger is one for the whole process, so it could not tell the instances of a test apart.
  const logs: string[] = [];
  const record = (message: string): void => void logs.push(message);
  Object.assign(app.get(Cache).log, { sink: { log: record, warn: record } });
  const cache = app.get(CacheGuardService);
  const events: CacheGuardEvent[] = [];
  cache.events.subscribe((event) => events.push(event));
  await app.init();
  try {
    if (redis && connected) await untilConnected(cache);
  } catch (cause) {
    await app.close();
    throw new Error(`The instance did not connect. Its log:\n${logs.join('\n')}`, { cause });
  }
  return { app, cache, logs, events, close: () => app.close() };
}

/** Waits until each cache trusts Redis, hears the others and has nothing queued. */
export async function untilConnected(...caches: CacheGuardService[]): Promise<void> {
  const isConnected = (cache: CacheGuardService): boolean => {
    const { redis, bus, outbox, shardsAway } = cache.stats();
    return redis === 'up' && bus === 'up' && outbox === 0 && !shardsAway;
  };
  await until(() => caches.every(isConnected), 25_000);
}

/** Waits until the instance has made or heard an invalidation. */
export async function untilInvalidated({ events }: Instance): Promise<void> {
  await until(() => events.some((event) => event.type === 'invalidation'));
}

/** Makes one invalidation, and waits until each instance has made or heard it. */
export async function heardBy(instances: Instance[], invalidate: () => Promise<unknown>): Promise<void> {
  const seen = instances.map(({ events }) => events.length);
  await invalidate();
  await until(() =>
    instances.every(({ events }, index) => events.slice(seen[index]).some(({ type }) => type === 'invalidation')),
  );
}

/** Waits until each instance has met an outage, of Redis or of one shard, and is over it. */
export async function untilRecovered(...instances: Instance[]): Promise<void> {
  await until(() => instances.every(({ logs }) => logs.some((line) => line.includes(' is away'))));
  await untilConnected(...instances.map(({ cache }) => cache));
}

/** Waits until Redis has what the instances have loaded. A load answers its callers before it stores. */
export async function untilStored(...instances: Instance[]): Promise<void> {
  await Promise.all(instances.map(({ app }) => app.get(Cache)['store'].drain()));
}
