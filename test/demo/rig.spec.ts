import { resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, describe, expect, it } from '@jest/globals';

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
