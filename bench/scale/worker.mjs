// The process of one large call. It is new for each, so that none inherits another's heap.
import assert from 'node:assert/strict';
import { GCProfiler } from 'node:v8';
import { NestFactory } from '@nestjs/core';
import { serve } from '../harness/commands.mjs';
import { VALUES } from '../harness/values.mjs';
import { keyOf } from '../harness/workloads.mjs';
import { moduleOf, QUIET } from '../subjects/nest.mjs';
import { connectedCache, guardModule, watchConnection } from '../subjects/ours.mjs';

const [ROWS, ROWS_A_PAGE] = [1000, 500];
const range = (length) => Array.from({ length }, (_, n) => n);
const rowsOf = (keys) => new Map(keys.map((key) => [key, VALUES.tiny(key)]));

/** Each prepares its input, which is not measured, and gives the call. */
const CALLS = {
  batch(cache, size) {
    const keys = range(size).map(keyOf);
    return async () => {
      const rows = await cache.getOrLoadMany(keys, rowsOf, { key: (key) => key });
      assert.ok(keys.every((key, index) => rows[index].sku === key));
    };
  },

  setMany(cache, size) {
    const rows = rowsOf(range(size).map(keyOf));
    return async () => assert.ok((await cache.setMany(rows)).propagated);
  },

  async pages(cache, size) {
    const row = (n) => cache.getOrLoad(keyOf(n % ROWS), () => VALUES.tiny(keyOf(n % ROWS)));
    for (const n of range(ROWS)) await row(n);
    const build = async (page) => (await Promise.all(range(ROWS_A_PAGE).map((n) => row(7 * page + n)))).length;
    return async () => {
      const pages = await Promise.all(range(size).map((page) => cache.getOrLoad(`page:${page}`, () => build(page))));
      assert.ok(pages.every((length) => length === ROWS_A_PAGE));
    };
  },

  depth(cache, size) {
    const level = (n) => cache.getOrLoad(`level:${n}`, async () => (n === 0 ? 0 : 1 + (await level(n - 1))));
    return async () => assert.equal(await level(size), size);
  },
};

const collections = new GCProfiler();
let call, lostRedis, heapBefore, cpuBefore;

serve({
  async open(_subject, scenario) {
    const app = await NestFactory.createApplicationContext(moduleOf({ imports: [guardModule(scenario)] }), QUIET);
    const cache = await connectedCache(app);
    lostRedis = watchConnection(cache);
    call = await CALLS[scenario.call](cache, scenario.size);
  },

  /** Resolves to the time that the caller waited. */
  async run() {
    globalThis.gc();
    [heapBefore, cpuBefore] = [process.memoryUsage().heapUsed, process.cpuUsage()];
    collections.start();
    const start = performance.now();
    await call();
    return performance.now() - start;
  },

  /** What the call has cost, with the stores that came after it. */
  cost() {
    const { user, system } = process.cpuUsage(cpuBefore);
    assert.ok(!lostRedis(), 'Redis was lost: is the machine busy?');
    globalThis.gc();
    const heaps = collections.stop().statistics.map(({ afterGC }) => afterGC.heapStatistics.usedHeapSize);
    const addedMiB = (heap) => (heap - heapBefore) / 2 ** 20;
    return { cpuMs: (user + system) / 1000, heapMiB: addedMiB(Math.max(...heaps)), heldMiB: addedMiB(heaps.at(-1)) };
  },
});
