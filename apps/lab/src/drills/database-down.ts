import { setTimeout as sleep } from 'node:timers/promises';
import { cycle, sendTraffic } from '../rig/traffic.js';
import { holdsWithin } from '../rig/wait.js';
import { defineDrill, exactly, NO_ERRORS, unlessSlow } from './drill.js';

const KEYS = 41;
const TTL_MS = 1000;
const SIZES = {
  full: { outageMs: 30_000, breaker: {} },
  quick: { outageMs: 6000, breaker: { rollingCountTimeout: '2s', resetTimeout: '2s' } },
};

/** A dead database: old values stand in, and the breaker leaves it in peace to recover. */
export const databaseDown = defineDrill({
  name: 'database-down',
  title: 'Database down',
  summary: 'The database stops answering while entries expire.',
  describe: (size) =>
    `The database drops every connection for ${SIZES[size].outageMs / 1000} s, while ${KEYS} products with a ttl of ` +
    `${TTL_MS / 1000} s are read. Guarded serves expired values (staleIfError) and has a circuit breaker; unguarded has neither.`,

  async run(rig, guarded, size) {
    const { outageMs, breaker } = SIZES[size];
    const guards = guarded ? { staleIfError: '10m', breaker } : { breaker: false };
    await rig.start({
      cache: { defaults: { ttl: TTL_MS, ...guards } },
      prepare: () => sendTraffic(rig.urls, { connections: 10, product: cycle(KEYS, (n) => n < KEYS) }),
    });

    let going = true;
    const recovered = (): Promise<boolean> =>
      rig.allSay(async (instance) => ((await instance.call('breakerStates')).at(-1) ?? 'closed') === 'closed');
    const outage = async (): Promise<{ from: number; to: number }> => {
      await sleep(2000);
      await rig.database.close();
      const from = Date.now();
      const to = await sleep(outageMs).then(Date.now);
      await rig.database.reopen();
      await Promise.all([holdsWithin(30_000, recovered), sleep(2000)]);
      return { from, to };
    };
    const [{ errors }, { from, to }] = await Promise.all([
      sendTraffic(rig.urls, { connections: 100, perSecond: 500, product: cycle(KEYS, () => going) }),
      outage().finally(() => (going = false)),
    ]);

    const queries = await rig.takeQueries();
    const histories = await rig.onEach((instance) => instance.call('breakerStates'));
    return {
      'Failed requests': errors,
      'Queries tried in the outage': queries.filter(({ startedAt }) => startedAt >= from && startedAt < to).length,
      // Each state once, in the order first seen; instances that differ are listed apart.
      Breaker: [...new Set(histories.map((states) => [...new Set(states)].join(' → ') || 'never opened'))].join('; '),
    };
  },

  headline: ['Failed requests'],
  targets: () => ({
    'Failed requests': NO_ERRORS,
    Breaker: unlessSlow(exactly('open → half-open → closed'), 'too few loads fail in time to open the breaker'),
  }),
});
