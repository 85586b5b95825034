import { FIND_PRODUCT } from '../../../demo/src/products/products.repository.js';
import { cycle, sendTraffic } from '../rig/traffic.js';
import { holdsWithin } from '../rig/wait.js';
import { defineDrill, exactly, REDIS_IS_LATE, unlessSlow } from './drill.js';

const KEYS = { full: 200, quick: 20 };

/** A deploy: every instance starts empty at the same moment. */
export const coldStart = defineDrill({
  name: 'cold-start',
  title: 'Cold start',
  summary: 'After a deploy, every instance starts with an empty cache.',
  needsRedis: true,
  describe: (size) =>
    `The instances start together, and each is then asked for the ${KEYS[size]} best sellers. ` +
    'Guarded warms them through Redis; unguarded has only its own memory.',

  async run(rig, guarded, size) {
    const keys = KEYS[size];
    await rig.launch({
      slowQueries: { ms: 100 },
      ...(guarded ? { warmProducts: keys } : { cache: { redis: undefined } }),
    });
    const readyAt = await Promise.all(rig.urls.map(timeOfReadiness));

    const plan = { connections: 20, product: cycle(keys, (n) => n < keys) };
    const tallies = await Promise.all(rig.urls.map((url) => sendTraffic([url], plan)));

    const loads = (await rig.takeQueries()).filter(({ text }) => text === FIND_PRODUCT);
    const loadedAt = Math.max(...loads.map(({ endedAt }) => endedAt));
    return {
      'Queries for products': loads.length,
      'Products loaded': new Set(loads.map(({ values }) => values[0])).size,
      'Instances ready too early': readyAt.filter((time) => time < loadedAt).length,
      'Requests that waited': tallies.reduce((sum, { waited }) => sum + waited, 0),
    };
  },

  headline: ['Queries for products'],
  targets: (size) => ({
    'Products loaded': exactly(KEYS[size]),
    'Queries for products': unlessSlow(exactly(KEYS[size]), REDIS_IS_LATE),
    'Instances ready too early': exactly(0),
    'Requests that waited': unlessSlow(exactly(0), REDIS_IS_LATE),
  }),
});

async function timeOfReadiness(url: string): Promise<number> {
  const ready = await holdsWithin(60_000, async () => (await fetch(`${url}/health/ready`, { method: 'HEAD' })).ok);
  if (!ready) throw new Error('An instance was not ready within a minute.');
  return Date.now();
}
