import { describe, expect } from '@jest/globals';
import { ManualClock } from '../../libs/cache-guard/src/integrations/testing/manual-clock.js';
import { withSharedRedis } from '../support/fleet.js';
import { heardBy, untilStored } from '../support/instance.js';
import { startSingle } from '../support/topologies.js';

const fail = () => Promise.reject(new Error('down'));

describe('a page whose part fails to load', () => {
  const scenario = withSharedRedis(startSingle, { concurrent: false });

  scenario('goes with what that part had read, in both tiers', async (fleet) => {
    const [a, b] = await fleet.pair();
    const part = () => a.cache.getOrLoad('part', () => a.cache.getOrLoad('row', () => 'broken').then(fail));
    await a.cache.getOrLoad('page', () => part().catch(() => 'nothing'));
    await untilStored(a);
    expect(await b.cache.inspect('page')).toMatchObject([{ inRedis: true }]);
    await heardBy([a], () => b.cache.delete('row'));
    expect([await a.cache.get('page'), await b.cache.get('page')]).toEqual([undefined, undefined]);
  });

  scenario('takes no stand-in from memory under `memory: false`, since a delete may be on its way', async (fleet) => {
    const clock = new ManualClock();
    const [a, b] = [await fleet.startProxied({ clock }), await fleet.start()];
    const policy = { ttl: 100, staleIfError: '1h' };
    await a.cache.getOrLoad('part', () => 'deleted', policy);
    await untilStored(a);
    await clock.advance(100);
    a.proxy.silence('subscribers');
    await b.cache.delete('part');
    const build = () => a.cache.getOrLoad('part', fail, policy).catch(() => 'nothing');
    expect(await a.cache.getOrLoad('page', build, { memory: false })).toBe('nothing');
    a.proxy.heal();
  });
});
