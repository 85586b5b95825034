import { Global, Inject, Module, type DynamicModule } from '@nestjs/common';
import type { OnApplicationShutdown, OnModuleInit } from '@nestjs/common';
import { Cache } from '../core/cache.js';
import { SystemClock } from '../support/clock.js';
import { CacheGuardService } from './cache-guard.service.js';
import { createCache } from './create-cache.js';
import { ConfigurableModuleClass, MODULE_OPTIONS_TOKEN, type CacheGuardOptions } from './module-options.js';
import { CACHE_GUARD_CLOCK, CACHE_GUARD_RANDOM } from './tokens.js';

/** Gives the whole app one cache. Import it once, with `forRoot` or `forRootAsync`. */
@Global()
@Module({
  providers: [
    { provide: CACHE_GUARD_CLOCK, useClass: SystemClock },
    { provide: CACHE_GUARD_RANDOM, useValue: Math.random },
    { provide: Cache, useFactory: createCache, inject: [MODULE_OPTIONS_TOKEN, CACHE_GUARD_CLOCK, CACHE_GUARD_RANDOM] },
    CacheGuardService,
  ],
  exports: [Cache, CacheGuardService, CACHE_GUARD_CLOCK],
})
export class CacheGuardModule extends ConfigurableModuleClass implements OnModuleInit, OnApplicationShutdown {
  constructor(@Inject(Cache) private readonly cache: Cache) {
    super();
  }

  /** With no options, the cache keeps to this process's memory. */
  static override forRoot(options: CacheGuardOptions = {}): DynamicModule {
    return super.forRoot(options);
  }

  async onModuleInit(): Promise<void> {
    await this.cache.start();
  }

  // Not onModuleDestroy, which runs while requests are still being answered.
  async onApplicationShutdown(): Promise<void> {
    await this.cache.close();
  }
}
