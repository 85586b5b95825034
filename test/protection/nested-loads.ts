import { expect } from '@jest/globals';
import type { Scenario } from '../support/fleet.js';
import { Row, times } from '../support/row.js';
import { until } from '../support/until.js';
import { failing, outcome, Source } from './source.js';

export function nestedLoads(scenario: Scenario): void {
  scenario('gives a loader that asks for its own key an error at once', async (fleet) => {
    const { cache } = await fleet.start();
    const direct = (): Promise<unknown> => cache.getOrLoad('row:1', direct);
    const ring = (id: number): Promise<unknown> => cache.getOrLoad(`ring:${id}`, () => ring((id + 1) % 3));
    const outcomes = await Promise.all([direct(), ring(0), ring(1)].map(outcome));
    expect(outcomes).toEqual(times(3, () => 'RECURSIVE_LOAD'));
  });

  scenario('notices recursion that begins below the outermost load, with or without a cache', async (fleet) => {
    for (const options of [{}, { partition: () => undefined }]) {
      const { cache } = await fleet.start(options);
      const step = (id: number): Promise<unknown> => cache.getOrLoad(`step:${id}`, () => step(id === 4 ? 2 : id + 1));
      expect([await outcome(step(0)), cache.stats().loads]).toEqual(['RECURSIVE_LOAD', 5]);
    }
  });

  scenario('does not queue a nested load behind its parent', async (fleet) => {
    const { cache } = await fleet.start({ defaults: { concurrency: 1 } });
    const depth = (level: number): Promise<number> =>
      cache.getOrLoad(`row:${level}`, async () => (level === 0 ? 0 : 1 + (await depth(level - 1))));
    // The inner keys are also asked for from outside, and queue behind the outermost.
    expect(await Promise.all([5, 4, 3, 2].map(depth))).toEqual([5, 4, 3, 2]);
  });

  scenario('does not deadlock when two names wait for each other', async (fleet) => {
    const { cache } = await fleet.start({ defaults: { concurrency: 1 } });
    const source = new Source();
    const through = (outer: string, inner: string) =>
      cache.getOrLoad(`${outer}:outer`, () =>
        source.query(0).then(() => cache.getOrLoad(`${inner}:inner`, () => inner)),
      );
    const reads = Promise.all([through('a', 'b'), through('b', 'a')]);
    await until(() => source.queries === 2);
    source.open();
    expect(await reads).toEqual(['b', 'a']);
  });

  scenario('keeps nested loads, and their parents, within the cap', async (fleet) => {
    const { cache } = await fleet.start({ defaults: { concurrency: 3 } });
    const source = new Source();
    source.open();
    let parents = 0;
    const parent = async (id: number) => {
      expect(++parents).toBeLessThanOrEqual(3);
      await Promise.all(times(20, (child) => cache.getOrLoad(`row:${id}.${child}`, () => source.query(0))));
      return parents--;
    };
    await Promise.all(times(10, (id) => cache.getOrLoad(`row:${id}`, () => parent(id))));
    expect([source.queries, source.peak]).toEqual([200, 3]);
  });

  scenario('does not build a fresh entry from an old value or a fallback', async (fleet) => {
    const instance = await fleet.start();
    const { cache } = instance;
    const inner = new Row({ logicalTtl: '1m' });
    await inner.read(instance);
    inner.value = 'v2';
    await cache.expire(inner.key);
    expect(await cache.getOrLoad('page:1', () => inner.read(instance))).toBe('v2');

    const spare = () => cache.getOrLoad<string>('row:2', failing, { fallback: () => 'spare' });
    expect(await cache.getOrLoad('site:1', () => cache.getOrLoad('page:2', spare))).toBe('spare');
    expect([await cache.get('site:1'), await cache.get('page:2')]).toEqual([undefined, undefined]);
  });

  scenario('treats a callback that outlives its loader as an ordinary caller', async (fleet) => {
    const { cache } = await fleet.start();
    const source = new Source();
    let later!: Promise<unknown>;
    await cache.getOrLoad('row:1', () => {
      later = source.query(0).then(() => cache.getOrLoad('row:1', failing));
      return 'v1';
    });
    source.open();
    expect(await later).toBe('v1');
  });

  scenario('notices recursion also where nothing is cached', async (fleet) => {
    const { cache } = await fleet.start({ partition: () => undefined });
    const direct = (): Promise<unknown> => cache.getOrLoad('row:1', direct);
    expect(await outcome(direct())).toBe('RECURSIVE_LOAD');
    expect(cache.stats().loads).toBe(1);
  });
}
