import { HttpException, Logger, NotFoundException } from '@nestjs/common';
import { Cache } from '../core/cache.js';
import { createRedisTier } from '../redis/redis-tier.js';
import type { Clock } from '../support/clock.js';
import { Log } from '../support/log.js';
import { checkOptions } from '../support/rules.js';
import { MODULE_RULES, type CacheGuardOptions } from './module-options.js';

const WHERE = 'CacheGuardModule.forRoot';

/** Checks the module's options and builds the app's cache. It opens no connection yet. */
export function createCache(options: CacheGuardOptions, clock: Clock, random: () => number): Cache {
  checkOptions(options, MODULE_RULES, WHERE);
  const { redis, namespace, redisTimeout, defaults: scopedDefaults, types = [], ...rest } = options;
  const defaults = { ...scopedDefaults };
  delete defaults.scope;
  const log = new Log(new Logger('CacheGuard'));
  const shared = createRedisTier({ redis, namespace, redisTimeout }, log, WHERE);
  return new Cache(
    { ...rest, defaults, types: [HttpException, NotFoundException, ...types] },
    { log, clock, random, shared },
  );
}
