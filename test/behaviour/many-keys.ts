import { expect } from '@jest/globals';
import { Cache } from '../../libs/cache-guard/src/core/cache.js';
import type { Scenario } from '../support/fleet.js';
import { heardBy, untilStored, type Instance } from '../support/instance.js';
import { times } from '../support/row.js';
import { until } from '../support/until.js';

/** `getMany` and `setMany`. */
export function manyKeys(scenario: Scenario): void {
  scenario('gives a copy for each key in order, and undefined for the absent', async (fleet) => {
    const [a, b] = await fleet.pair();
    const entries = new Map<string, unknown>([
      ['a:1', { id: 1 }],
      ['b:2', null],
      ['__proto__', 0],
    ]);
    expect(await a.cache.setMany(entries)).toEqual({ propagated: true });
    const values = await b.cache.getMany(['__proto__', 'a:1', 'none', 'b:2', 'a:1']);
    expect(values).toEqual([0, { id: 1 }, undefined, null, { id: 1 }]);
    expect(values[1]).not.toBe(values[4]);
    expect([await a.cache.getMany([]), await a.cache.setMany(new Map())]).toEqual([[], { propagated: true }]);
  });

  scenario('replaces what other instances hold, under its policy', async (fleet) => {
    const [a, b] = await fleet.pair();
    const keys = times(3000, (index) => `row:${index}`);
    const write = (version: string) =>
      a.cache.setMany(new Map(keys.map((key) => [key, version + key])), { tags: ['rows'] });
    await write('old');
    await b.cache.getMany(keys);
    await write('new');
    await until(async () => (await b.cache.getMany(keys)).every((value, index) => value === `new${keys[index]}`));
    await heardBy([a, b], () => a.cache.invalidateTags('rows'));
    await until(async () => (await b.cache.getMany(keys)).every((value) => value === undefined));
  });

  scenario('reads all of a large batch for the tenant that called', async (fleet) => {
    let tenant = 'bob';
    const { cache } = await fleet.start({ partition: () => tenant });
    await cache.set('plan', 'of bob');
    tenant = 'ann';
    const reading = cache.getMany(times(2001, () => 'plan'));
    tenant = 'bob';
    expect(new Set(await reading)).toEqual(new Set([undefined]));
  });

  scenario('refuses bad input before it writes anything', async (fleet) => {
    const { cache } = await fleet.start();
    const withBadKey = new Map<any, number>([
      ['good', 1],
      [7, 2],
    ]);
    await expect(cache.setMany(withBadKey)).rejects.toThrow('setMany was given one of type number');
    await expect(cache.setMany(new Map([['good', 1]]), { ttl: 'soon' })).rejects.toThrow('ttl');
    await expect(cache.setMany({ good: 1 } as any)).rejects.toThrow('takes a Map');
    await expect(cache.getMany('good' as any)).rejects.toThrow('takes an array');
    await expect(cache.getMany(new Array(250_001).fill('good'))).rejects.toThrow('at most 250000');
    expect(await cache.get('good')).toBeUndefined();
  });
}

/** More writes at once than are sent to Redis at once. */
export function manyWrites(scenario: Scenario): void {
  const keys = times(2500, (index) => `row:${index}`);
  const last = keys.at(-1)!;
  const entries = new Map(keys.map((key) => [key, 'new']));

  scenario('are all stored, in rounds, so that no lease lapses while its value waits', async (fleet) => {
    const a = await fleet.start();
    const shared = a.app.get(Cache).shared!;
    const write = shared.write.bind(shared);
    let [underWay, most] = [0, 0];
    shared.write = (...args) => ((most = Math.max(most, ++underWay)), write(...args).finally(() => underWay--));
    await a.cache.setMany(entries);
    expect(most).toBeLessThanOrEqual(1000);
    expect(await (await fleet.start()).cache.getMany(keys)).toEqual([...entries.values()]);
  });

  scenario('do not undo an invalidation that came while they waited, and count that', async (fleet) => {
    const a = await fleet.start();
    await Promise.all([a.cache.setMany(entries), a.cache.delete(last)]);
    expect(await (await fleet.start()).cache.getMany([keys.at(-2)!, last])).toEqual(['new', undefined]);
    expect(a.cache.stats().unstorable.invalidated).toBe(1);
  });

  scenario('are only deleted in a later round, if their key or tag was invalidated since the call', async (fleet) => {
    const { cache } = await fleet.start();
    const many = new Map(times(5003, (index) => [`row:${index}`, index]));
    await cache.set('row:5001', 'old');
    const writing = cache.setMany(many, { tags: (index) => [`tag:${index}`] });
    await Promise.all([writing, cache.delete('row:5000'), cache.invalidateTags('tag:5001')]);
    expect(await cache.getMany(['row:5000', 'row:5001', 'row:5002'])).toEqual([undefined, undefined, 5002]);
  });

  const earlier: Record<string, (cache: Instance['cache']) => Promise<unknown>> = {
    'an invalidation of their tag': (cache) => cache.invalidateTags('rows'),
    'a delete of their keys': (cache) => cache.delete(keys),
    'a clear': (cache) => cache.clear(),
    'writes of their keys': (cache) => cache.setMany(new Map(keys.map((key) => [key, 'old']))),
  };
  for (const [what, change] of Object.entries(earlier)) {
    scenario(`are stored after waiting, if Redis confirms ${what} that came before them`, async (fleet) => {
      const { cache } = await fleet.start();
      await cache.transaction(async () => {
        await change(cache);
        await cache.setMany(entries, { tags: ['rows'] });
      });
      const waited = keys.slice(1000);
      expect(await (await fleet.start()).cache.getMany(waited)).toEqual(waited.map(() => 'new'));
    });
  }

  for (const isOvertaken of [false, true]) {
    const what = isOvertaken ? 'an overtaken write' : 'a write';
    scenario(`leave nothing old here that was read while ${what} waited, if Redis goes away`, async (fleet) => {
      const [a, b] = [await fleet.startProxied(), await fleet.start()];
      const page = ({ cache }: Instance) => cache.getOrLoad('page', () => cache.getOrLoad(last, () => 'new'));
      await heardBy([a, b], () => b.cache.set(last, 'old'));
      await page(b);
      await untilStored(b);
      a.proxy.delay(300);
      const writing = a.cache.setMany(entries, { tags: ['rows'] });
      await page(a);
      a.proxy.cut();
      if (isOvertaken) await a.cache.invalidateTags('rows');
      await writing;
      expect(await page(a)).toBe('new');
    });
  }

  scenario('leave no old value if the app closes while they wait', async (fleet) => {
    const a = await fleet.start();
    const many = new Map(times(5001, (index) => [`row:${index}`, 'new']));
    for (const key of [last, 'row:5000']) await a.cache.set(key, 'old');
    const [result] = await Promise.all([a.cache.setMany(many), a.close()]);
    expect(result).toEqual({ propagated: true });
    expect(await (await fleet.start()).cache.getMany([last, 'row:5000'])).not.toContain('old');
  });
}
