// A child process with one cache, which makes the calls that its parent asks for.
import { setTimeout as sleep } from 'node:timers/promises';
import type { CacheGuardModuleOptions } from 'nestjs-cache-guard';
import { now, parent } from '../support/peer.js';
import { bootCache } from '../support/program.js';
import type { RedisAddress } from '../support/redis-address.js';
import { until } from '../support/until.js';

let booted: Awaited<ReturnType<typeof bootCache>>;

const methods = {
  async boot(address: RedisAddress, options: CacheGuardModuleOptions) {
    booted = await bootCache(address, options);
    await until(() => booted.cache.stats().redis === 'up');
  },

  /** Makes all the calls at once, and tells the distinct answers and when the last came. */
  async read(key: string, callers: number, loadMs: number) {
    const load = async () => {
      void observer.call('loadBegan', now());
      await sleep(loadMs);
      return { loadedBy: process.pid };
    };
    const answers = await Promise.all(Array.from({ length: callers }, () => booted.cache.getOrLoad(key, load)));
    return { endedAt: now(), answers: answers.length, loadedBy: [...new Set(answers.map((each) => each.loadedBy))] };
  },

  /** Sets off everything that has a timer or waits. */
  async getBusy() {
    const { cache } = booted;
    await cache.createBloomFilter('ids', { capacity: 100, source: () => [1] });
    for (let read = 0; read < 2; read++) await cache.getOrLoad('hot', () => 1, { strategy: 'refresh-ahead' });
    for (const key of ['hung:running', 'hung:queued']) {
      cache.getOrLoad(key, () => new Promise(() => undefined), { concurrency: 1 }).catch(() => undefined);
    }
    await until(() => cache.stats().queued === 1);
  },

  /** Closes the app with a write under way. From then on only what the cache left running keeps the process alive. */
  async close() {
    void booted.cache.delete('key');
    await booted.app.close();
    process.channel!.unref();
  },
};

/** What the parent may ask for. */
export type Caller = typeof methods;

const observer = parent<{ loadBegan(at: number): void }>(methods);
