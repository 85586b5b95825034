import { peakPerSecond } from '../rig/statistics.js';
import { cycle, lasting, sendTraffic } from '../rig/traffic.js';
import { atMost, defineDrill, exactly, shown } from './drill.js';

const SIZES = {
  full: { keys: 10_000, ttlMs: 5000, jitterMs: 90_000, unguardedMs: 10_000, perSecond: 2000 },
  quick: { keys: 500, ttlMs: 3000, jitterMs: 12_000, unguardedMs: 15_000, perSecond: 800 },
};

/** Cache avalanche: what is written together expires together. */
export const massExpiry = defineDrill({
  name: 'mass-expiry',
  title: 'Mass expiry',
  describe: (size) =>
    `${shown(SIZES[size].keys)} products are cached together for ${SIZES[size].ttlMs / 1000} s and read in turn. ` +
    `Guarded adds up to ${SIZES[size].jitterMs / 1000} s of jitter; unguarded adds none.`,

  async run(rig, guarded, size) {
    const { keys, ttlMs, jitterMs, unguardedMs, perSecond } = SIZES[size];
    // Reloads outlive the drill, so that it sees one wave of expiry.
    await rig.start({ cache: { defaults: { ttl: '10m' } } });
    const ids = Array.from({ length: keys }, (_, index) => index + 1);
    await rig.instances[0].call('fill', ids, { ttl: ttlMs, jitter: guarded ? `${jitterMs}ms` : 0 });
    await rig.takeQueries();

    // Every key is read once more after the last has expired.
    const expiring = lasting(guarded ? ttlMs + jitterMs : unguardedMs);
    let lastRound = Infinity;
    const going = (n: number): boolean => expiring() || n < (lastRound = Math.min(lastRound, n + keys));
    const { errors } = await sendTraffic(rig.urls, { connections: 200, perSecond, product: cycle(keys, going) });

    const queries = await rig.takeQueries();
    return {
      'Peak queries a second': peakPerSecond(queries.map(({ startedAt }) => startedAt)),
      'Queries in all': queries.length,
      Errors: errors,
    };
  },

  targets: (unguarded) => ({
    'Peak queries a second': atMost(Math.floor(unguarded['Peak queries a second'] / 5)),
    Errors: exactly(0),
  }),
});
