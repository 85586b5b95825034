import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { describe, expect, it } from '@jest/globals';
import fc from 'fast-check';
import { MemoryCache } from './memory-cache.js';

function create(maxEntries = Infinity, maxBytes = Infinity) {
  const removed: [string, unknown][] = [];
  const cache = new MemoryCache<unknown>({ maxEntries, maxBytes }, (key, value) => removed.push([key, value]));
  return { cache, removed };
}

const valuesOf = <V>(cache: MemoryCache<V>) => Array.from(cache.entries(), ([, value]) => value);

describe('MemoryCache', () => {
  it.each([0, '', false, null])('gives back %p', (value) => {
    const { cache } = create();
    cache.set('__proto__', value, 1);
    expect([cache.get('__proto__'), cache.peek('__proto__'), ...valuesOf(cache)]).toEqual([value, value, value]);
  });

  it('reports a deleted value once, and neither a replaced nor a cleared one', () => {
    const { cache, removed } = create();
    cache.set('a', 1, 1);
    cache.set('a', 2, 1);
    cache.set('b', 3, 1);
    cache.delete('a');
    cache.delete('a');
    cache.clear();
    expect(removed).toEqual([['a', 2]]);
    expect([cache.size, cache.bytes, cache.get('b')]).toEqual([0, 0, undefined]);
  });

  it('refuses a value larger than the whole cache, dropping only the old value of its key', () => {
    const { cache, removed } = create(10, 100);
    cache.set('a', 'old', 10);
    cache.set('b', 'other', 10);
    expect(cache.set('a', 'huge', 101)).toBe(false);
    expect(removed).toEqual([['a', 'old']]);
    expect([...valuesOf(cache)]).toEqual(['other']);
  });

  it('evicts others, never the key itself, when a value is replaced by a larger one', () => {
    const { cache } = create(10, 100);
    for (const key of 'abcd') cache.set(key, key, 25);
    cache.set('a', 'large', 100);
    expect([...valuesOf(cache)]).toEqual(['large']);
  });

  it('holds nothing when no entries are allowed', () => {
    const { cache } = create(0);
    expect([cache.set('a', 1, 1), cache.size]).toEqual([false, 0]);
  });

  it('agrees with a plain map that drops what is reported, stays in bounds, and evicts only when full', () => {
    const key = fc.nat(40).map(String);
    const step = fc.oneof(
      { weight: 30, arbitrary: fc.tuple(fc.constant('set'), key, fc.nat(1200)) },
      { weight: 30, arbitrary: fc.tuple(fc.constant('get'), key, fc.constant(0)) },
      { weight: 5, arbitrary: fc.tuple(fc.constant('delete'), key, fc.constant(0)) },
      { weight: 1, arbitrary: fc.tuple(fc.constant('clear'), key, fc.constant(0)) },
    );
    const bounds = fc.record({ maxEntries: fc.integer({ min: 1, max: 20 }), maxBytes: fc.nat(12_000) });
    const property = fc.property(bounds, fc.array(step, { minLength: 200, maxLength: 400 }), (bounds, steps) => {
      const model = new Map<string, { bytes: number }>();
      const bytesOf = (values: Iterable<{ bytes: number }>) => [...values].reduce((sum, { bytes }) => sum + bytes, 0);
      const fits = () => model.size <= bounds.maxEntries && bytesOf(model.values()) <= bounds.maxBytes;
      let mayRemove: (key: string) => boolean;
      let agrees = true;
      const cache = new MemoryCache<{ bytes: number }>(bounds, (key, value) => {
        agrees &&= model.get(key) === value && mayRemove(key);
        model.delete(key);
      });

      return steps.every(([operation, key, bytes]) => {
        const stores = operation === 'set' && bytes <= bounds.maxBytes;
        mayRemove = (removed) => (stores ? removed !== key && !fits() : removed === key);
        const value = { bytes };
        if (stores) model.set(key, value);
        if (operation === 'set') agrees &&= cache.set(key, value, bytes) === stores;
        if (operation === 'get') agrees &&= cache.get(key) === model.get(key);
        if (operation === 'delete') cache.delete(key);
        if (operation === 'clear') [cache, model].forEach((each) => each.clear());
        if (operation !== 'get') agrees &&= model.has(key) === stores;
        const total = bytesOf(model.values());
        const sameTotals = cache.size === model.size && cache.bytes === total && bytesOf(valuesOf(cache)) === total;
        return agrees && fits() && sameTotals && [...model].every(([key, value]) => cache.peek(key) === value);
      });
    });
    fc.assert(property, { seed: 1, numRuns: 100 });
  });
});

describe('the memory that MemoryCache holds', () => {
  setFlagsFromString('--expose-gc');
  const collect = runInNewContext('gc');

  function heapAfter(work: () => MemoryCache<number>) {
    collect();
    const before = process.memoryUsage().heapUsed;
    const cache = work();
    collect();
    return { megabytes: (process.memoryUsage().heapUsed - before) / 2 ** 20, size: cache.size };
  }

  it.each([
    ['short keys, bounded by entries', { maxEntries: 1000, maxBytes: Infinity }, 10, 200_000, 3],
    ['long keys, bounded by bytes', { maxEntries: 1e9, maxBytes: 8 * 2 ** 20 }, 4000, 10_000, 12],
  ])('stays flat under a stream of %s', (_, bounds, keyLength, count, limit) => {
    const { megabytes, size } = heapAfter(() => {
      const cache = new MemoryCache<number>(bounds, () => undefined);
      for (let n = 0; n < count; n++) cache.set(Buffer.alloc(keyLength, `${n}:`).toString(), n, keyLength + 200);
      return cache;
    });
    expect(size).toBeGreaterThanOrEqual(1000);
    expect(megabytes).toBeLessThan(limit);
  });

  it('is given back when every key is deleted', () => {
    const { megabytes } = heapAfter(() => {
      const cache = new MemoryCache<number>({ maxEntries: 1e9, maxBytes: Infinity }, () => undefined);
      for (let n = 0; n < 100_000; n++) cache.set(`key ${n}`, n, 1);
      for (let n = 0; n < 100_000; n++) cache.delete(`key ${n}`);
      return cache;
    });
    expect(megabytes).toBeLessThan(3);
  });
});
