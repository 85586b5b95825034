import { expect } from '@jest/globals';
import { ManualClock } from '../../libs/cache-guard/src/integrations/testing/manual-clock.js';
import type { Fleet, Scenario } from '../support/fleet.js';
import { untilRecovered, untilStored, type Instance } from '../support/instance.js';
import { countRoundTrips } from '../support/round-trips.js';
import { Row } from '../support/row.js';
import { until } from '../support/until.js';

type Proxied = Awaited<ReturnType<Fleet['startProxied']>>;

const untilAway = ({ cache }: Instance) => until(() => cache.stats().redis === 'away');

/** Each way for a pause to leave a lease in Redis. `pause` returns once Redis is taken to be away. */
const ORPHANS: Record<string, (instance: Proxied, row: Row, pause: () => Promise<unknown>) => Promise<unknown>> = {
  'whose load ended in the pause': async (instance, row, pause) => {
    const slow = await row.beginSlowRead(instance);
    await pause();
    await slow.finish();
  },
  'whose connection was lost while its load runs': async (instance, row, pause) => {
    await row.beginSlowRead(instance);
    await pause();
    instance.proxy.cut();
    await instance.cache.invalidateTags('rows');
  },
  'that it claimed in the pause': (instance, row, pause) => Promise.all([pause(), row.read(instance)]),
};

const READS = {
  getOrLoad: (instance: Instance, row: Row) => row.read(instance),
  getOrLoadMany: async ({ cache }: Instance, { key, policy }: Row) =>
    (await cache.getOrLoadMany([key], () => new Map([[key, 'v2']]), { ...(policy as object), key: String }))[0],
};

/** A Redis that does not answer costs a caller no more than it must, then or afterwards. */
export function silentRedis(scenario: Scenario): void {
  for (const [name, leaveLease] of Object.entries(ORPHANS)) {
    scenario(`does not make a lone instance wait for a lease ${name}`, async (fleet) => {
      const a = await fleet.startProxied({ redisTimeout: 500 });
      // Nothing is stored, so that the next read needs the lease.
      const row = new Row({ tags: ['rows'], unless: () => true });
      await leaveLease(a, row, () => (a.proxy.silence(), untilAway(a)));
      a.proxy.heal();
      await untilRecovered(a);
      expect((await fleet.keys()).filter((key) => key.endsWith(':l'))).toEqual([]);
      expect([await countRoundTrips(a.proxy, () => row.read(a)), row.loads]).toEqual([1, 2]);
    });
  }

  for (const [name, read] of Object.entries(READS)) {
    scenario(`does not hold ${name} past softTimeout, with a stale value at hand`, async (fleet) => {
      const clock = new ManualClock();
      const a = await fleet.startProxied({ clock, redisTimeout: '1m' });
      fleet.atEnd(() => a.proxy.heal());
      const row = new Row({ ttl: '1s', jitter: 0, staleIfError: '1m', softTimeout: 50 });
      await row.read(a);
      await untilStored(a);
      await clock.advance('1s');
      a.proxy.silence();
      let answer: unknown;
      void read(a, row).then((value) => (answer = value));
      await clock.advance(49);
      expect(answer).toBeUndefined();
      await clock.advance(1);
      expect([await until(() => answer, 5000), a.cache.stats().redis]).toEqual(['v1', 'up']);
    });
  }
}
