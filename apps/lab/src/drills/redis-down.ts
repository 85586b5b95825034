import { setTimeout as sleep } from 'node:timers/promises';
import { FIND_PRODUCT } from '../../../demo/src/products/products.repository.js';
import { percentile } from '../rig/statistics.js';
import { cycle, sendTraffic } from '../rig/traffic.js';
import { holdsWithin } from '../rig/wait.js';
import { atMost, defineDrill, exactly, shown } from './drill.js';

const CAP = 4;
const QUERY_DELAY_MS = 50;
const SIZES = {
  full: { keys: 10_000, perSecond: 1000, connections: 400, beforeMs: 3000, outageMs: 10_000, afterMs: 5000 },
  quick: { keys: 2000, perSecond: 600, connections: 100, beforeMs: 2000, outageMs: 4000, afterMs: 2000 },
};

/** A dead cache: every read that Redis used to answer turns to the database. */
export const redisDown = defineDrill({
  name: 'redis-down',
  title: 'Redis down',
  needsRedis: true,
  describe: (size) =>
    `Redis holds ${shown(SIZES[size].keys)} products, far more than fit in memory. It is killed under load, and ` +
    `restarted empty ${SIZES[size].outageMs / 1000} s later. Guarded runs ${CAP} loads at once on each instance; ` +
    'unguarded has no cap.',

  async run(rig, guarded, size) {
    const { keys, perSecond, connections, beforeMs, outageMs, afterMs } = SIZES[size];
    const defaults = { ttl: '10m', concurrency: guarded ? CAP : connections };
    await rig.start({ queryDelayMs: QUERY_DELAY_MS, cache: { memory: { maxEntries: 100 }, defaults } });
    const ids = Array.from({ length: keys }, (_, index) => index + 1);
    await rig.instances[0].call('fill', ids, {});
    await rig.takeQueries();

    let going = true;
    const outage = async (): Promise<boolean> => {
      await sleep(beforeMs);
      await rig.redis?.kill();
      await sleep(outageMs);
      await rig.redis?.restart({ empty: true });
      const back = await holdsWithin(10_000, () => rig.allSay((instance) => instance.call('redisIsUp')));
      return sleep(afterMs, back);
    };
    const [{ errors }, reconnected] = await Promise.all([
      sendTraffic(rig.urls, { connections, perSecond, product: cycle(keys, () => going) }),
      outage().finally(() => (going = false)),
    ]);

    const loads = (await rig.takeQueries()).filter(({ text }) => text === FIND_PRODUCT);
    return {
      'Failed requests': errors,
      'Most loads at once on an instance': percentile(
        loads.map(({ running }) => running),
        1,
      ),
      Reconnected: reconnected ? 'yes' : 'no',
    };
  },

  targets: () => ({
    'Failed requests': exactly(0),
    'Most loads at once on an instance': atMost(CAP),
    Reconnected: exactly('yes'),
  }),
});
