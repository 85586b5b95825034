import { describe, expect } from '@jest/globals';
import { withSharedRedis, type Fleet } from '../support/fleet.js';
import { startCluster, startSentinel, startSingle } from '../support/topologies.js';
import { until } from '../support/until.js';
import { Callers } from './callers.js';

async function startCallers(fleet: Fleet, count: number, address = fleet.topology.address): Promise<Callers> {
  const callers = new Callers(count);
  fleet.atEnd(() => callers.stop());
  await callers.boot(address, { namespace: fleet.namespace, redisTimeout: '5s' });
  return callers;
}

describe('processes on one Redis', () => {
  const scenario = withSharedRedis(startSingle);

  scenario('make one load for 12,500 calls on each of four, and one more when its holder is killed', async (fleet) => {
    const callers = await startCallers(fleet, 4);
    expect(await callers.stampede('cold', 12_500, 200)).toMatchObject({
      loads: 1,
      answers: 50_000,
      distinctAnswers: 1,
    });
    // Had they sat out maxWait, each of the three would have loaded.
    expect(await callers.killLeaseHolder('orphan', 200)).toMatchObject({ loads: 2, answers: 300, distinctAnswers: 1 });
  });

  scenario('do not double a load that takes 7 s', async (fleet) => {
    const callers = await startCallers(fleet, 2);
    expect(await callers.stampede('slow', 10, 7000)).toMatchObject({ loads: 1, answers: 20, distinctAnswers: 1 });
  });
});

describe.each([
  ['one Redis', startSingle],
  ['Sentinel', startSentinel],
  ['Cluster', startCluster],
])('app.close() on %s', (_name, start) => {
  const scenario = withSharedRedis(start);

  for (const fault of ['heal', 'cut', 'silence'] as const) {
    scenario(`lets a busy process end by itself after ${fault}`, async (fleet) => {
      const proxy = await fleet.proxy();
      const [child] = (await startCallers(fleet, 1, proxy.address)).children;
      let exitCode: number | null | undefined;
      void child!.exited.then((code) => (exitCode = code));
      await child!.call('getBusy');
      proxy[fault]();
      void child!.call('close');
      await until(() => exitCode !== undefined, 20_000);
      expect(exitCode).toBe(0);
    });
  }
});
