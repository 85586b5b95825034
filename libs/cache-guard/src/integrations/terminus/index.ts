import { Injectable } from '@nestjs/common';
import * as terminus from '@nestjs/terminus';
import type { HealthIndicatorResult } from '@nestjs/terminus';
import { Cache } from '../../core/cache.js';
import { misuse } from '../../nest/misuse.js';
import { statsOf } from '../metrics.js';

// The peer range admits version 10 only so that npm installs the library in an app that has it.
if (terminus.HealthIndicatorService === undefined) {
  throw misuse('nestjs-cache-guard/terminus', 'it needs @nestjs/terminus 11 or later. Version 11 runs on Nest 10 too');
}

/** A health indicator that reads the cache's statistics, and sends nothing to Redis. List it in `providers`. */
@Injectable()
export class CacheGuardHealthIndicator {
  constructor(
    private readonly cache: Cache,
    private readonly indicators: terminus.HealthIndicatorService,
  ) {}

  /** Degraded while a server or the bus is away or a breaker is open. Never down: a restart would not help. */
  async isHealthy<Key extends string>(key: Key): Promise<HealthIndicatorResult<Key>> {
    const { redis, shardsAway, bus, outbox, warming, names, postgres } = statsOf(this.cache);
    // A half-open breaker stays so until the next load, which for an idle name may be never.
    const openBreakers = Object.keys(names).filter((name) => names[name]?.breaker === 'open');
    const details = { redis, shardsAway, bus, outbox, warming, openBreakers, ...(postgres && { postgres }) };
    const indicator = this.indicators.check(key);
    const isConnected = shardsAway === 0 && ![redis, bus, postgres?.state].includes('away');
    if (isConnected && openBreakers.length === 0) return indicator.up(details);

    // Terminus 11 has no such status, and would drop the result.
    const degraded = { ...details, degraded: true };
    return typeof indicator.degraded === 'function' ? indicator.degraded(degraded) : indicator.up(degraded);
  }

  /** Down until warming has ended or timed out. */
  async isReady<Key extends string>(key: Key): Promise<HealthIndicatorResult<Key>> {
    const { warming } = this.cache.stats();
    const indicator = this.indicators.check(key);
    return warming ? indicator.down({ warming }) : indicator.up({ warming });
  }
}
