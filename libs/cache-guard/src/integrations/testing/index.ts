import { Injectable, type DynamicModule, Global, Module } from '@nestjs/common';
import { Cache } from '../../core/cache.js';
import { CacheGuardModule } from '../../nest/cache-guard.module.js';
import { CACHE_GUARD_SANDBOX } from '../../nest/module-options.js';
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

/**
 * The real cache with no Redis, no jitter and a clock that stands still. Import it beside a module that calls
 * `CacheGuardModule.forRoot`, or use its own `forRoot` where there is none.
 */
@Global()
@Module({
  providers: [
    ManualClock,
    { provide: CACHE_GUARD_SANDBOX, inject: [ManualClock], useFactory: (clock) => ({ clock, random: () => 0 }) },
    CacheGuardTester,
  ],
  exports: [CACHE_GUARD_SANDBOX, CacheGuardTester],
})
export class CacheGuardTestingModule {
  /** Replaces `CacheGuardModule.forRoot`, with the same options. */
  static forRoot(...options: Parameters<typeof CacheGuardModule.forRoot>): DynamicModule {
    return { module: CacheGuardTestingModule, imports: [CacheGuardModule.forRoot(...options)] };
  }
}
