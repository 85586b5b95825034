import { percentile } from '../rig/statistics.js';
import { cycle, lasting, sendTraffic } from '../rig/traffic.js';
import { defineDrill, exactly, NO_ERRORS, unlessSlow } from './drill.js';

const QUERY_DELAY_MS = 200;
const SIZES = { full: { ttlMs: 3000, lifetimes: 10 }, quick: { ttlMs: 2000, lifetimes: 3 } };

/** A key that is always in demand, and expires again and again. */
export const hotKey = defineDrill({
  name: 'hot-key',
  title: 'Hot key',
  summary: 'A product that is always in demand expires again and again.',
  describe: (size) =>
    `One product with a ttl of ${SIZES[size].ttlMs / 1000} s and a ${QUERY_DELAY_MS} ms query is read for ` +
    `${SIZES[size].lifetimes} lifetimes. Guarded refreshes it ahead; unguarded lets it expire.`,

  async run(rig, guarded, size) {
    const { ttlMs, lifetimes } = SIZES[size];
    const defaults = { strategy: guarded ? 'refresh-ahead' : 'mutex', ttl: ttlMs, jitter: 0 } as const;
    await rig.start({
      slowQueries: { ms: QUERY_DELAY_MS },
      cache: { defaults },
      prepare: () => sendTraffic(rig.urls, { connections: 1, product: cycle(1, (n) => n === 0) }),
    });

    const product = cycle(1, lasting(ttlMs * lifetimes));
    const { errors, waited, latenciesMs } = await sendTraffic(rig.urls, { connections: 100, perSecond: 400, product });
    return {
      'Requests that waited': waited,
      'Slowest request, ms': percentile(latenciesMs, 1),
      'Database queries': (await rig.takeQueries()).length,
      Errors: errors,
    };
  },

  headline: ['Requests that waited'],
  targets: () => ({
    'Requests that waited': unlessSlow(exactly(0), 'a refresh ends after the entry has expired'),
    Errors: NO_ERRORS,
  }),
});
