import { setTimeout as sleep } from 'node:timers/promises';
import { Redis } from 'ioredis';
import { productKey } from '../../../demo/src/products/cache-names.js';
import { NAMESPACE, type Rig } from '../rig/rig.js';
import { peakPerSecond } from '../rig/statistics.js';
import { cycle, sendTraffic } from '../rig/traffic.js';
import { holdsWithin } from '../rig/wait.js';
import { atMost, defineDrill, NO_ERRORS, shown } from './drill.js';

// Each product is read once a second, over this last part of its life.
const READ_SECONDS = 20;
const SIZES = {
  full: { keys: 1000, ttlSeconds: 120, jitter: 0.1 },
  quick: { keys: 400, ttlSeconds: 20, jitter: 0.3 },
};

/** Cache avalanche: what is written together expires together. */
export const massExpiry = defineDrill({
  name: 'mass-expiry',
  title: 'Mass expiry',
  summary: 'Products that were cached together expire together.',
  needsRedis: true,
  describe: (size) =>
    `${shown(SIZES[size].keys)} products are cached at once with a ttl of ${SIZES[size].ttlSeconds} s, and each is ` +
    `read once a second as its end nears. Guarded has a jitter of ${SIZES[size].jitter}, which takes up to ` +
    `${SIZES[size].ttlSeconds * SIZES[size].jitter} s off each life; unguarded has none.`,

  async run(rig, guarded, size) {
    const { keys, ttlSeconds, jitter } = SIZES[size];
    const policy = { ttl: `${ttlSeconds}s`, jitter: guarded ? jitter : 0 };
    // Reloads outlive the drill, so that it sees one wave of expiry.
    await rig.start({ cache: { defaults: { ttl: '10m' } }, prepare: () => rig.fill(keys, policy) });
    const livesMs = await remainingLives(rig, keys);

    await sleep((ttlSeconds - READ_SECONDS) * 1000);
    // The last two rounds come after every entry has expired, and only later on a busy machine.
    const product = cycle(keys, (n) => n < keys * (READ_SECONDS + 2));
    const { errors } = await sendTraffic(rig.urls, { connections: 200, perSecond: keys, product });

    const queries = await rig.takeQueries();
    return {
      'Most entries expiring in one second': peakPerSecond(livesMs),
      'Peak queries a second': peakPerSecond(queries.map(({ startedAt }) => startedAt)),
      'Queries in all': queries.length,
      Errors: errors,
    };
  },

  headline: ['Most entries expiring in one second'],
  targets(size) {
    const { keys, ttlSeconds, jitter } = SIZES[size];
    return {
      // Twice an even share, which chance all but never reaches.
      'Most entries expiring in one second': atMost(Math.floor((2 * keys) / (ttlSeconds * jitter))),
      Errors: NO_ERRORS,
    };
  },
});

/** What Redis gives the first products to live, in milliseconds. Unlike the pace of reloads, it needs no spare CPU. */
async function remainingLives(rig: Rig, count: number): Promise<number[]> {
  const redis = new Redis(rig.redis?.url as string);
  const commands = Array.from({ length: count }, (_, n) => ['pttl', `${NAMESPACE}:{e:${productKey(n + 1)}}`]);
  let livesMs: number[] = [];
  // A load answers before its entries are stored.
  const stored = await holdsWithin(10_000, async () => {
    livesMs = (await redis.multi(commands).exec())?.map(([, ms]) => Number(ms)) ?? [];
    return livesMs.filter((ms) => ms > 0).length === count;
  }).finally(() => redis.disconnect());
  if (!stored) throw new Error('Redis did not get every product within 10 s.');
  return livesMs;
}
