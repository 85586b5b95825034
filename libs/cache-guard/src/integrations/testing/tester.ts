import { Injectable } from '@nestjs/common';
import { Cache } from '../../core/cache.js';
import type { Duration } from '../../support/clock.js';
import { ManualClock } from './manual-clock.js';

/** Lets a test advance the cache's clock and reset its contents. `CacheGuardTestingModule` provides it. */
@Injectable()
export class CacheGuardTester {
  constructor(
    private readonly cache: Cache,
    private readonly clock: ManualClock,
  ) {}

  /** Moves the cache's clock on. Timeouts and refreshes that fall due on the way happen in order, each at its time. */
  advance(duration: Duration): Promise<void> {
    return this.clock.advance(duration);
  }

  /** Forgets every entry, statistic, breaker and planned refresh, so that one app can serve many tests. */
  reset(): void {
    this.cache.reset();
  }
}
