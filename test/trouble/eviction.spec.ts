import { describe, expect } from '@jest/globals';
import { withOwnRedis, type Fleet } from '../support/fleet.js';
import { DEFAULT_TIMEOUT, untilStored, type Instance } from '../support/instance.js';
import { PAUSES } from '../support/pauses.js';
import { command } from '../support/redis-address.js';
import { times } from '../support/row.js';
import { startSingle } from '../support/topologies.js';
import { until } from '../support/until.js';
import { Traffic } from './traffic.js';

const scenario = withOwnRedis(() => startSingle({ config: ['maxmemory-policy volatile-lru'] }), { concurrent: false });

/** Stores `count` entries with `ttl: 'never'`, in Redis only. */
async function fill(instance: Instance, count: number, value: string, policy: object = {}): Promise<void> {
  const load = (ids: number[]) => new Map(ids.map((id) => [id, value]));
  for (let first = 0; first < count; first += 5000) {
    const ids = times(Math.min(5000, count - first), (id) => first + id);
    await instance.cache.getOrLoadMany(ids, load, { ttl: 'never', memory: false, key: (id) => `row:${id}`, ...policy });
    await untilStored(instance);
  }
}

const keyCount = (fleet: Fleet) => command<number>(fleet.server, 'DBSIZE');

describe("entries with ttl: 'never' under volatile-lru", () => {
  const ways = {
    'by tag': ({ cache }: Instance) => cache.invalidateTags('rows'),
    'as variants of a deleted key': ({ cache }: Instance) => cache.delete(times(400, (id) => `row:${id}`)),
  };
  for (const [name, invalidate] of Object.entries(ways)) {
    scenario(`can be evicted once they are invalidated ${name}`, async (fleet) => {
      const a = await fleet.start({ version: 2 });
      await fill(a, 400, 'x'.repeat(50_000), { tags: ['rows'] });
      await invalidate(a);
      // About half of what they take.
      await command(fleet.server, 'CONFIG', 'SET', 'maxmemory', '12mb');
      await until(() => command(fleet.server, 'SET', "another app's key", 'value'));
      await until(
        async () => (
          await a.cache.set('key', 'new'),
          (await fleet.keys()).some((key) => /\{e:key\}:v:[^:]+$/.test(key))
        ),
      );
    });
  }
});

describe("a clear of 200,000 entries with ttl: 'never'", () => {
  async function expectSweepToEnd(fleet: Fleet, interrupt: (clearer: Instance) => Promise<unknown>): Promise<void> {
    const b = await fleet.start();
    await fill(b, 200_000, 'value');
    expect(await keyCount(fleet)).toBeGreaterThanOrEqual(200_000);
    const a = await fleet.start(DEFAULT_TIMEOUT);
    await a.cache.clear();
    await interrupt(a);
    const traffic = new Traffic(5, () => b.cache.get('key'));
    fleet.atEnd(() => traffic.stop());
    await until(async () => (await keyCount(fleet)) < 100, 40_000);
  }

  scenario('is swept to the end by another instance when the app closes', (fleet) =>
    expectSweepToEnd(fleet, (a) => a.close()),
  );

  scenario('is swept to the end after a pause', (fleet) =>
    expectSweepToEnd(fleet, () => PAUSES.SIGSTOP(fleet.server, 1500)),
  );
});
