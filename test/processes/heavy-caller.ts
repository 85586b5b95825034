// A child process with one cache, for calls that block its event loop or could fill its memory.
import { closeSync, existsSync, openSync } from 'node:fs';
import { devNull } from 'node:os';
import type { CacheGuardModuleOptions } from 'nestjs-cache-guard';
import { serveParent } from '../../tools/child.js';
import { bootCache } from '../support/program.js';
import type { RedisAddress } from '../support/redis-address.js';
import { until } from '../support/until.js';

const HUGE_BYTES = 100e6;

let booted: Awaited<ReturnType<typeof bootCache>>;
let loads = 0;

const peakMb = () => Math.round((process.resourceUsage().maxRSS * 1024) / 1e6);

const methods = {
  async boot(address: RedisAddress, options: CacheGuardModuleOptions) {
    booted = await bootCache(address, options);
    await until(() => booted.cache.stats().redis !== 'away');
  },

  /** Reads a key. With `untilFile`, its loader blocks the event loop until that file exists. */
  async read(key: string, value: string, untilFile?: string) {
    const load = () => {
      loads++;
      while (untilFile && !existsSync(untilFile)) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 10);
      return value;
    };
    return { value: await booted.cache.getOrLoad(key, load, { tags: ['rows'] }), loads };
  },

  /** Reads a batch of cold ids, and tells how many were answered right. */
  async readMany(count: number) {
    const ids = Array.from({ length: count }, (_, id) => id);
    const load = (missing: number[]) => (loads++, new Map(missing.map((id) => [id, { id, name: `row ${id}` }])));
    const rows = await booted.cache.getOrLoadMany(ids, load, { key: (id) => `row:${id}` });
    return { answered: rows.filter((row, id) => row?.id === id).length, loads };
  },

  /** Writes so many keys in one call and then deletes them in one. Tells what the last one held after each. */
  async writeMany(count: number) {
    const { cache } = booted;
    const keys = Array.from({ length: count }, (_, id) => `row:${id}`);
    await cache.setMany(new Map(keys.map((key, id) => [key, id])));
    const written = await cache.get(keys.at(-1)!);
    await cache.delete(keys);
    return [written, (await cache.get(keys.at(-1)!)) ?? 'gone'];
  },

  /** Offers 100 MB in each shape and by each way in, and tells by how much each raised the peak of memory. */
  async offerHugeValues() {
    const { cache } = booted;
    const bytes = Buffer.alloc(HUGE_BYTES, 'x');
    const text = bytes.toString('latin1');
    const values = { text, bytes, 'nested text': { rows: [{ text }] }, 'nested bytes': { rows: [{ bytes }] } };
    const outcomes = [];
    for (const [key, value] of Object.entries(values)) {
      const before = peakMb();
      const loaded = await cache.getOrLoad(key, () => value);
      const [batched] = await cache.getOrLoadMany([key], () => new Map([[key, value]]), { key: String });
      await cache.set(key, value);
      const stored = (await cache.get(key)) !== undefined;
      outcomes.push({ key, returned: loaded === value && batched === value, stored, grownMb: peakMb() - before });
    }
    return outcomes;
  },

  /** Three callers ask at once for a key whose value is 100 MB. */
  async shareHugeValue() {
    const load = () => (loads++, 'x'.repeat(HUGE_BYTES));
    const values = await Promise.all([1, 2, 3].map(() => booted.cache.getOrLoad('huge', load)));
    const stored = (await booted.cache.get('huge')) !== undefined;
    return { lengths: values.map(({ length }) => length), loads, stored };
  },

  /** Closes the app, which waits for its stores. */
  close: () => booted.app.close(),
};

/** What the parent may ask for. */
export type HeavyCaller = typeof methods;

// Jest ends a worker whose stderr says that the heap is full, and the whole file's results with it.
closeSync(2);
openSync(devNull, 'w');
serveParent(methods);
