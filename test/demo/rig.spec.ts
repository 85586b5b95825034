import { spawn } from 'node:child_process';
import { resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, describe, expect, it } from '@jest/globals';
import { runRedisOutage } from '../../apps/lab/src/drills/redis-down.js';

// The compiled one, since it forks programs that lie beside it.
const { Lab }: typeof import('../../apps/lab/src/rig/lab.js') = await import(resolve('build/apps/lab/src/rig/lab.js'));

const SLOW_MS = 4000;
const lab = new Lab();
afterAll(() => lab.stop());

describe('a rig', () => {
  it("does not count one run's late queries for the next", async () => {
    const rig = await lab.addRig(1, { withRedis: false });
    await rig.launch({ slowQueries: { ms: SLOW_MS } });
    // The health check's query, which closing the app does not wait for.
    await fetch(`${rig.urls[0]}/health`, { signal: AbortSignal.timeout(500) }).catch(() => undefined);

    await rig.start({});
    await sleep(SLOW_MS);
    expect(await rig.takeQueries()).toEqual([]);
  }, 120_000);
});

describe('the drill Redis down', () => {
  it('keeps connections free for orders beside a busy core', async () => {
    const rig = await lab.addRig(1);
    // It ends by itself too, should this process be killed.
    const busy = spawn(process.execPath, ['-e', 'while (process.uptime() < 60);'], { stdio: 'ignore' });
    const size = { keys: 301, seconds: 10, killAt: 1, outage: 5 };
    const figures = await runRedisOutage(rig, true, size).finally(() => busy.kill());

    expect(figures).toMatchObject({ 'Orders sent': 10, 'Most loads at once on an instance': 8, Reconnected: 'yes' });
    // Not 0, since a machine that stalls can make any order late.
    expect(figures['Failed orders']).toBeLessThanOrEqual(2);
  }, 120_000);
});
