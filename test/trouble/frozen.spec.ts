import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, jest } from '@jest/globals';
import { Cache } from '../../libs/cache-guard/src/core/cache.js';
import { ManualClock } from '../../libs/cache-guard/src/integrations/testing/manual-clock.js';
import { withOwnRedis, type Fleet } from '../support/fleet.js';
import { gate } from '../support/gate.js';
import { untilStored } from '../support/instance.js';
import { command } from '../support/redis-address.js';
import { times } from '../support/row.js';
import { startSingle } from '../support/topologies.js';
import { until } from '../support/until.js';
import { startChildApp } from './child-app.js';

const FROZEN_MS = 4000;

/** Freezes an app that has `v1` in L1. Gives the answers to reads that wait for it as it thaws, whose loader has `v2`. */
async function readAfterThaw(fleet: Fleet, meanwhile: () => Promise<unknown>): Promise<string[]> {
  const app = await startChildApp(fleet);
  await until(async () => (await app.call('read', 'row:1', 'v1')) && (await app.call('stats')).memoryHits > 0);
  await until(async () => (await fleet.keys()).some((key) => key.endsWith('{e:row:1}')));
  app.freeze();
  await meanwhile();
  await sleep(FROZEN_MS);
  const reads = times(5, () => app.call('read', 'row:1', 'v2'));
  await sleep(50);
  app.thaw();
  const answers = await Promise.all(reads);
  expect(await app.call('unhandled')).toEqual([]);
  return answers;
}

describe('a process that was frozen for 4 s', () => {
  const scenario = withOwnRedis(startSingle, { concurrent: false });

  scenario(
    'gives a later read no result of a load that was running, whose tag was invalidated meanwhile',
    async (fleet) => {
      const clock = new ManualClock();
      const [frozen, other] = [await fleet.startProxied({ clock }), await fleet.start()];
      const policy = { tags: (value) => (value ? ['row'] : []) };
      let finish;
      const early = frozen.cache.getOrLoad('key', () => new Promise((resolve) => (finish = resolve)), policy);
      await until(() => finish);
      frozen.proxy.silence('subscribers');
      await other.cache.invalidateTags('row');
      await clock.advance(FROZEN_MS);
      const late = frozen.cache.getOrLoad('key', () => 'v2', policy);
      frozen.proxy.heal();
      await until(() => frozen.cache.stats().coalesced === 1);
      finish('v1');
      expect([await early, await late]).toEqual(['v1', 'v2']);
    },
  );

  for (const [method, expected] of Object.entries({ get: undefined, getOrLoad: 'v2' })) {
    scenario(`asks Redis again for a ${method}, if the heartbeat that it waited for is from before`, async (fleet) => {
      const clock = new ManualClock();
      const [frozen, other] = [await fleet.startProxied({ clock, redisTimeout: '10s' }), await fleet.start()];
      const read = () => (method === 'get' ? frozen.cache.get('key') : frozen.cache.getOrLoad('key', () => 'v2'));
      await frozen.cache.getOrLoad('key', () => 'v1');
      await untilStored(frozen);

      // The second freeze comes when the heartbeat after the first is back, but not yet noted.
      const { bus } = (frozen.app.get(Cache).shared as any).supervisor;
      const [beatAnew, back, thawed] = [bus.beatAnew.bind(bus), gate(), gate()];
      jest.spyOn(bus, 'beatAnew').mockImplementationOnce(() => beatAnew().finally(() => (back.open(), thawed.opened)));
      await clock.advance(FROZEN_MS);
      const early = read();
      await back.opened;
      frozen.proxy.silence('subscribers');
      await other.cache.delete('key');
      await clock.advance(FROZEN_MS);

      const late = read();
      thawed.open();
      expect(await early).toBe('v1');
      frozen.proxy.heal();
      expect(await late).toBe(expected);
    });
  }

  scenario('does not serve a key that was deleted after its subscriber was dropped', async (fleet) => {
    const answers = await readAfterThaw(fleet, async () => {
      await command(fleet.server, 'CLIENT', 'KILL', 'TYPE', 'pubsub');
      expect(await (await fleet.start()).cache.delete('row:1')).toEqual({ propagated: true });
    });
    expect(answers).toEqual(times(5, () => 'v2'));
  });

  scenario('does not serve a key whose delete is behind many other messages', async (fleet) => {
    const { cache } = await fleet.start();
    const answers = await readAfterThaw(fleet, async () => {
      for (let batch = 0; batch < 100; batch++) await cache.delete(times(1000, (id) => `other:${batch}:${id}`));
      await cache.delete('row:1');
    });
    expect(answers).toEqual(times(5, () => 'v2'));
  });

  scenario('loads nothing again if nothing changed', async (fleet) => {
    expect(await readAfterThaw(fleet, async () => undefined)).toEqual(times(5, () => 'v1'));
  });

  scenario('still answers if Redis has gone silent', async (fleet) => {
    const answers = await readAfterThaw(fleet, async () => fleet.server.freeze());
    expect(answers).toEqual(times(5, () => expect.stringMatching(/^v[12]$/)));
  });
});
