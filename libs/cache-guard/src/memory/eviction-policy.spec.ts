import { describe, expect, it } from '@jest/globals';
import { MemoryCache } from './memory-cache.js';

const ENTRIES = 200;

function seeded(seed = 1) {
  return () => (seed = (seed * 48_271) % 2_147_483_647) / 2_147_483_647;
}

function keys(count: number, keyAt: (index: number) => string | number): string[] {
  return Array.from({ length: count }, (_, index) => String(keyAt(index)));
}

/** Popularity falls as one over the rank. */
function zipf(random: () => number, range: number): number {
  return Math.floor(range ** random());
}

/** Half of the reads are of new keys, and half repeat a recent read. */
function recentReads(count: number): string[] {
  const random = seeded();
  const reads: string[] = [];
  for (let n = 0; n < count; n++) {
    const repeated = random() < 0.5 ? reads[n - 1 - Math.floor(-Math.log(random()) * 0.6 * ENTRIES)] : undefined;
    reads.push(repeated ?? `recent ${n}`);
  }
  return reads;
}

function create(bounds = { maxEntries: ENTRIES, maxBytes: Infinity }) {
  return new MemoryCache<true>(bounds, () => undefined);
}

function hitRatio(reads: string[], cache = create()): number {
  return reads.filter((key) => cache.get(key) ?? !cache.set(key, true, 10_000)).length / reads.length;
}

function hitRatioOfLru(reads: string[]): number {
  const recent = new Set<string>();
  const hits = reads.filter((key) => {
    const hit = recent.delete(key);
    if (recent.add(key).size > ENTRIES) recent.delete(recent.values().next().value!);
    return hit;
  });
  return hits.length / reads.length;
}

describe('what L1 keeps', () => {
  const hot = keys(150, (n) => `hot ${n}`);
  const scan = keys(3 * ENTRIES, (n) => `scan ${n}`);
  const loop = (length: number) => keys(40 * length, (n) => n % length);

  it.each([
    ['entries', { maxEntries: ENTRIES, maxBytes: Infinity }],
    ['bytes', { maxEntries: Infinity, maxBytes: ENTRIES * 10_000 }],
  ])('keeps hot keys through a long scan, when bounded by %s', (_, bounds) => {
    const cache = create(bounds);
    hitRatio([...hot, ...hot, ...hot, ...keys(50 * ENTRIES, (n) => `scan ${n}`)], cache);
    expect(hitRatio(hot, cache)).toBeGreaterThan(0.95);
  });

  it.each([1.05, 1.5, 2.5, 4])('serves nearly all that can be served of a loop %p times its size', (factor) => {
    expect(hitRatio(loop(factor * ENTRIES))).toBeGreaterThan(0.9 / factor);
  });

  it('beats LRU where popularity is skewed', () => {
    const random = seeded();
    const reads = keys(40_000, () => zipf(random, 20_000));
    expect(hitRatio(reads)).toBeGreaterThan(hitRatioOfLru(reads) + 0.06);
  });

  it('follows popularity as it moves', () => {
    const random = seeded();
    const reads = keys(40_000, (n) => `${Math.floor(n / 5000)} ${zipf(random, 2000)}`);
    expect(hitRatio(reads)).toBeGreaterThan(hitRatioOfLru(reads));
  });

  it('comes close to LRU where only recency counts', () => {
    const reads = recentReads(40_000);
    expect(hitRatio(reads)).toBeGreaterThan(hitRatioOfLru(reads) - 0.02);
  });

  it('notices a loop after it has learned to go by recency', () => {
    const cache = create();
    hitRatio([...recentReads(20_000), ...loop(300), ...loop(300)], cache);
    expect(hitRatio(loop(300), cache)).toBeGreaterThan(0.55);
  });

  it.each([
    ['replaced', () => undefined],
    ['deleted and stored again', (cache: MemoryCache<true>) => cache.delete('hot 7')],
  ])('keeps the standing of a key that is %s', (_, before) => {
    const cache = create();
    hitRatio([...scan, ...hot, ...hot, ...hot], cache);
    before(cache);
    cache.set('hot 7', true, 10_000);
    hitRatio(
      keys(ENTRIES, (n) => `later ${n}`),
      cache,
    );
    expect(cache.peek('hot 7')).toBe(true);
  });

  it('is not changed by peeking', () => {
    const [peeked, untouched] = [create(), create()];
    const reads = recentReads(5000);
    for (const key of reads) {
      hitRatio([key], peeked);
      for (const other of reads.slice(0, 20)) peeked.peek(other);
    }
    hitRatio(reads, untouched);
    expect(reads.filter((key) => peeked.peek(key))).toEqual(reads.filter((key) => untouched.peek(key)));
  });
});
