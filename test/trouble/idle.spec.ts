import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from '@jest/globals';
import { ManualClock } from '../../libs/cache-guard/src/integrations/testing/manual-clock.js';
import { withOwnRedis, type Fleet, type Scenario } from '../support/fleet.js';
import { untilStored } from '../support/instance.js';
import { INVALIDATIONS, Row } from '../support/row.js';
import { countCommands } from '../support/server-view.js';
import { startCluster, startSingle } from '../support/topologies.js';

const STEP_MS = 250;

/** An instance with a row in L1 and a filter, which nobody has called for 11 s. */
async function startIdle(fleet: Fleet) {
  const clock = new ManualClock();
  /** Lets real time and the injected clock pass together. */
  const pass = async (ms: number) => {
    for (let passed = 0; passed < ms; passed += STEP_MS) await Promise.all([sleep(STEP_MS), clock.advance(STEP_MS)]);
  };
  const idle = await fleet.startProxied({ clock, redisTimeout: '1s' });
  const row = new Row({ tags: ['rows'], ttl: '1h' });
  await idle.cache.createBloomFilter('ids', { capacity: 1000, source: () => [1] });
  await row.read(idle);
  await untilStored(idle);
  await pass(11_000);
  return { idle, row, pass };
}

// Jest runs concurrent tests together only within one `describe`, so there is none.
for (const [topology, start] of Object.entries({ 'one Redis': startSingle, Cluster: startCluster })) {
  const scenario: Scenario = (name, body) => withOwnRedis(start)(`an idle instance on ${topology} ${name}`, body);

  scenario('sends about nothing, and keeps what it has', async (fleet) => {
    const { idle, row, pass } = await startIdle(fleet);
    const counts = await countCommands(fleet.topology.servers, () => pass(8000));
    expect(counts.reduce((sum, count) => sum + count)).toBeLessThanOrEqual(4);
    expect(idle.cache.stats().redis).toBe('up');
    expect([await row.read(idle), row.loads]).toEqual(['v1', 1]);
  });

  for (const name of ['delete', 'invalidateTags', 'clear'] as const) {
    scenario(`is right on its next read, though its subscriber died silently before a ${name}`, async (fleet) => {
      const { idle, row, pass } = await startIdle(fleet);
      idle.proxy.strandSubscribers();
      row.value = 'v2';
      expect(await INVALIDATIONS[name](await fleet.start(), row)).toEqual({ propagated: true });
      await pass(3500);
      expect(await row.read(idle)).toBe('v2');
    });
  }
}

withOwnRedis(startSingle)('an idle instance waits once for a silent Redis, and then knows', async (fleet) => {
  const { idle, row } = await startIdle(fleet);
  idle.proxy.silence();
  const statesSeen: string[] = [];
  const start = performance.now();
  await idle.cache.getOrLoad(row.key, () => statesSeen.push(idle.cache.stats().redis));
  expect(statesSeen).toEqual(['away']);
  expect(performance.now() - start).toBeLessThan(1900);
});
