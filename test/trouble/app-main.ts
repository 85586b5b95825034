// An app in a process of its own, which a test can freeze, and whose unhandled rejections are its own.
import type { CacheGuardModuleOptions, CacheGuardService, CachePolicy } from 'nestjs-cache-guard';
import { serveParent } from '../../tools/child.js';
import { bootCache } from '../support/program.js';
import type { RedisAddress } from '../support/redis-address.js';
import { until } from '../support/until.js';

let cache: CacheGuardService;
const unhandled: string[] = [];
process.on('unhandledRejection', (reason) => unhandled.push(String(reason)));

const api = {
  async boot(address: RedisAddress, options: CacheGuardModuleOptions) {
    ({ cache } = await bootCache(address, options));
    await until(() => cache.stats().redis === 'up');
  },
  /** Reads a key whose loader would give `value`. */
  read: (key: string, value: string, policy: CachePolicy<string> = {}) => cache.getOrLoad(key, () => value, policy),
  delete: (key: string) => cache.delete(key),
  stats: () => cache.stats(),
  /** Each of these would have ended an ordinary app. */
  unhandled: () => unhandled,
};

/** What a test may ask of the app. */
export type AppApi = typeof api;

serveParent(api);
