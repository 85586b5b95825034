import { HttpException, Logger, NotFoundException } from '@nestjs/common';
import { Cache } from '../core/cache.js';
import { createRedisTier } from '../redis/redis-tier.js';
import type { Clock } from '../support/clock.js';
import { Log } from '../support/log.js';
import { Emissions } from './handlers/observables.js';
import { FOR_ROOT, type ParsedModuleOptions } from './module-options.js';
import type { Sandbox } from './tokens.js';

/** Builds the app's cache. It opens no connection yet. */
export function createCache(
  options: ParsedModuleOptions,
  clock: Clock,
  random: () => number,
  sandbox?: Sandbox,
): Cache {
  const { redis, namespace, redisTimeout, credentials, defaults: scopedDefaults, types = [], ...rest } = options;
  const { scope, ...defaults } = scopedDefaults ?? {};
  const log = new Log(new Logger('CacheGuard'));
  const shared = createRedisTier({ redis, namespace, redisTimeout, credentials }, { log, clock, random }, FOR_ROOT);
  return new Cache(
    { ...rest, defaults, types: [HttpException, NotFoundException, Emissions, ...types] },
    { log, ...(sandbox ?? { clock, random, shared }) },
  );
}
