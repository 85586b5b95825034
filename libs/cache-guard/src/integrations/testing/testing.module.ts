import { type DynamicModule, Global, Module } from '@nestjs/common';
import { CacheGuardModule } from '../../nest/cache-guard.module.js';
import { CACHE_GUARD_SANDBOX } from '../../nest/tokens.js';
import { ManualClock } from './manual-clock.js';
import { CacheGuardTester } from './tester.js';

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
