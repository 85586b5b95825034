import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { NestFactory } from '@nestjs/core';
import { CacheGuardModule, CacheGuardService } from 'nestjs-cache-guard';
import { serveParent } from '../../../../tools/child.js';

const KEYS_AT_ONCE = 50;
const IDS_CHECKED = 10_000;

async function withCache<T>(redis: string | undefined, work: (cache: CacheGuardService) => Promise<T>): Promise<T> {
  const module = CacheGuardModule.forRoot({ namespace: 'memory', redis });
  const app = await NestFactory.createApplicationContext(module, { logger: ['fatal'] });
  return work(app.get(CacheGuardService)).finally(() => app.close());
}

function* idsUpTo(last: number): Generator<number> {
  for (let id = 1; id <= last; id++) yield id;
}

const api = {
  /** Loads keys that are never read again, and looks at the memory after each of the given totals. */
  loadDistinctKeys: (totals: number[]) =>
    withCache(undefined, async (cache) => {
      const load = (id: number): Promise<unknown> =>
        cache.getOrLoad(`product:${id}`, () => ({ id, name: `Product ${id}`, priceCents: 499 }));
      const readings = [];
      let loaded = 0;
      for (const total of totals) {
        while (loaded < total) {
          await Promise.all(Array.from({ length: KEYS_AT_ONCE }, () => load(++loaded)));
          await nextTurn();
        }
        globalThis.gc?.();
        const { heapUsed, arrayBuffers } = process.memoryUsage();
        readings.push({ total, megabytes: (heapUsed + arrayBuffers) / 2 ** 20, entries: cache.stats().memory.entries });
      }
      return readings;
    }),

  /** Builds a filter from a source that never pauses by itself, while a timer notes the longest it was kept waiting. */
  buildFilter: (ids: number, redis: string | undefined) =>
    withCache(redis, async (cache) => {
      const startedAt = performance.now();
      let tickedAt = startedAt;
      let stallMs = 0;
      const timer = setInterval(() => {
        const now = performance.now();
        stallMs = Math.max(stallMs, now - tickedAt);
        tickedAt = now;
      }, 1);
      const filter = await cache.createBloomFilter('ids', { capacity: ids, source: () => idsUpTo(ids) });
      const buildMs = performance.now() - startedAt;
      await sleep(5);
      clearInterval(timer);

      const admitted = async (id: (n: number) => number): Promise<number> =>
        (await Promise.all([...idsUpTo(IDS_CHECKED)].map((n) => filter.mightContain(id(n))))).filter(Boolean).length;
      const refused = IDS_CHECKED - (await admitted((n) => (n * ids) / IDS_CHECKED));
      return { stallMs, buildMs, refused, falsePositives: await admitted((n) => ids + n) };
    }),
};

/** What the measured process does for its parent. */
export type MemoryApi = typeof api;

serveParent(api);
