import { describe, expect } from '@jest/globals';
import { withSharedRedis } from '../support/fleet.js';
import { times } from '../support/row.js';
import { startCluster, startSingle } from '../support/topologies.js';
import { startHeavyCaller } from './start-heavy-caller.js';

describe.each([
  ['memory only', undefined],
  ['one Redis', startSingle],
  ['Cluster', startCluster],
])('a process with a small heap, on %s', (_name, start) => {
  const scenario = withSharedRedis(start, { concurrent: false });
  const address = start ? undefined : '';

  scenario('answers a batch of 100,000 ids within 256 MB, and stores them', async (fleet) => {
    const child = await startHeavyCaller(fleet, address, 256);
    const { answered, loads } = await child.call('readMany', 100_000);
    // Five rounds. On a busy machine a lease can lapse, and its ids are then loaded apart.
    expect([answered, loads >= 5 && loads < 10]).toEqual([100_000, true]);
    await child.call('close');
    if (start) expect((await fleet.keys()).filter((key) => /row:\d+}$/.test(key)).length).toBe(100_000);
  });

  scenario('refuses a batch of 250,001 ids before it reads any', async (fleet) => {
    const { cache } = await fleet.start();
    const key = (id: number) => {
      if (id > 0) throw new Error('The batch was begun');
      return `row:${id}`;
    };
    const batch = cache.getOrLoadMany(times(250_001, Number), () => new Map(), { key });
    await expect(batch).rejects.toMatchObject({ code: 'INVALID_USAGE', message: expect.stringContaining('250000') });
    expect(cache.stats()).toMatchObject({ misses: 0, loads: 0 });
  });

  if (!start) {
    scenario('writes and deletes lists at the limit, within 256 MB', async (fleet) => {
      const child = await startHeavyCaller(fleet, address, 256);
      expect(await child.call('writeMany', 250_000)).toEqual([249_999, 'gone']);
    });
  }
  if (start !== startSingle) return;

  scenario('returns a value of 100 MB without encoding or storing it', async (fleet) => {
    const outcomes = await (await startHeavyCaller(fleet)).call('offerHugeValues');
    expect(outcomes).toMatchObject(times(4, () => ({ returned: true, stored: false })));
    expect(outcomes.filter(({ grownMb }) => grownMb > 50)).toEqual([]);
  });

  scenario('makes one load for the callers who joined for a value of 100 MB', async (fleet) => {
    const child = await startHeavyCaller(fleet);
    expect(await child.call('shareHugeValue')).toEqual({ lengths: [100e6, 100e6, 100e6], loads: 1, stored: false });
  });
});
