import { randomInt } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { POOL_SIZE } from '../../../demo/src/database/database.js';
import { SEEDED_PRODUCTS } from '../../../demo/src/database/migrate.js';
import { FIND_PRODUCT } from '../../../demo/src/products/products.repository.js';
import type { Rig } from '../rig/rig.js';
import { percentile } from '../rig/statistics.js';
import { cycle, openLoop, sendTraffic } from '../rig/traffic.js';
import { holdsWithin } from '../rig/wait.js';
import { atMost, defineDrill, exactly, shown, unlessSlow, type Figures } from './drill.js';

const QUERY_MS = 400;
const PATIENCE_MS = 3000;
// For each instance. Its pool can run 25 such queries a second.
const READS_A_SECOND = 40;
const ORDERS_A_SECOND = 1;
// Two connections stay free, and a load that has a place in the queue ends within the client's patience.
const LIMITS = { concurrency: POOL_SIZE - 2, queue: 16 };
const NO_LIMITS = { concurrency: 1_000_000, breaker: false } as const;
const SIZES = {
  full: { keys: 1001, seconds: 35, killAt: 3, outage: 15 },
  quick: { keys: 301, seconds: 20, killAt: 2, outage: 10 },
};

/** Reads `keys` products and orders others for `seconds`. Redis dies at second `killAt`, for `outage` seconds. */
export async function runRedisOutage(
  rig: Rig,
  guarded: boolean,
  { keys, seconds, killAt, outage }: typeof SIZES.full,
): Promise<Figures> {
  await rig.start({
    slowQueries: { ms: QUERY_MS, holdConnection: true },
    // As with a catalogue far larger than memory, nearly every hit comes from Redis.
    cache: { memory: { maxEntries: 10 }, defaults: { ttl: '10m', ...(guarded ? LIMITS : NO_LIMITS) } },
    prepare: () => rig.fill(keys, {}),
  });

  const reading = openLoop(READS_A_SECOND * rig.urls.length, PATIENCE_MS);
  const ordering = openLoop(ORDERS_A_SECOND * rig.urls.length, PATIENCE_MS);
  let restarted: Promise<unknown> | undefined;
  const restartRedis = async (): Promise<void> => {
    await rig.redis?.kill();
    await sleep(outage * 1000);
    await rig.redis?.restart({ empty: true });
  };
  const toRead = cycle(keys, (n) => {
    // A Redis that fails to start shows below, as not reconnected.
    if (n === killAt * reading.perSecond) restarted = restartRedis().catch(() => undefined);
    return n < seconds * reading.perSecond;
  });
  // Products that nobody reads, so that orders invalidate nothing, and so many that none sells out.
  const toOrder = (n: number): number | undefined =>
    n < seconds * ordering.perSecond ? randomInt(keys + 1, SEEDED_PRODUCTS) : undefined;
  const [reads, orders] = await Promise.all([
    sendTraffic(rig.urls, { ...reading, product: toRead }),
    sendTraffic(rig.urls, { ...ordering, product: toOrder, order: true, expectedStatus: 201 }),
  ]);
  await restarted;
  const reconnected = await holdsWithin(10_000, () => rig.allSay((instance) => instance.call('redisIsUp')));

  const running = (await rig.takeQueries()).flatMap((query) => (query.text === FIND_PRODUCT ? query.running : []));
  return {
    'Failed orders': orders.errors,
    'Orders sent': orders.requests,
    'Reads refused or timed out': reads.errors,
    'Reads sent': reads.requests,
    'Most loads at once on an instance': percentile(running, 1),
    Reconnected: reconnected ? 'yes' : 'no',
  };
}

/** A dead cache: every read that Redis used to answer turns to a database that cannot take them all. */
export const redisDown = defineDrill({
  name: 'redis-down',
  title: 'Redis down',
  summary: 'Redis dies, and reads crowd orders out of the database.',
  needsRedis: true,
  describe: (size) =>
    `Redis is killed, and comes back empty ${SIZES[size].outage} s later. Each instance gets ${READS_A_SECOND} reads ` +
    `and ${ORDERS_A_SECOND} order a second, but at ${QUERY_MS} ms a query its ${POOL_SIZE} database connections ` +
    `serve only ${shown((POOL_SIZE * 1000) / QUERY_MS)} reads, so both sides lose some. ` +
    `Clients give up after ` +
    `${PATIENCE_MS / 1000} s. Guarded runs ${LIMITS.concurrency} loads at once, queues ${LIMITS.queue} and refuses ` +
    'the rest; unguarded has no cap.',

  run: (rig, guarded, size) => runRedisOutage(rig, guarded, SIZES[size]),

  headline: ['Failed orders', 'Reads refused or timed out'],
  targets: () => ({
    'Failed orders': unlessSlow(exactly(0), `an order outlasts the ${PATIENCE_MS / 1000} s that its client waits`),
    'Most loads at once on an instance': atMost(LIMITS.concurrency),
    Reconnected: unlessSlow(exactly('yes'), 'Redis takes too long to start'),
  }),
});
