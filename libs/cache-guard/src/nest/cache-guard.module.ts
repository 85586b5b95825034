import { Global, Inject, Module, type DynamicModule } from '@nestjs/common';
import type { OnApplicationBootstrap, OnApplicationShutdown, OnModuleInit } from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import { Cache } from '../core/cache.js';
import { SystemClock } from '../support/clock.js';
import { CacheGuardApp } from './discovery/app.js';
import { Explorer } from './discovery/explorer.js';
import { EXPLORER } from './decorators/decoration.js';
import { misuse } from './misuse.js';
import { CacheGuardInterceptor } from './cache-guard.interceptor.js';
import { CacheGuardService } from './cache-guard.service.js';
import { createCache } from './create-cache.js';
import { answerRefusalsWith503 } from './http/refusals.js';
import { ConfigurableModuleClass, MODULE_OPTIONS_TOKEN, type CacheGuardModuleOptions } from './module-options.js';
import { CACHE_GUARD_CLOCK, CACHE_GUARD_RANDOM, CACHE_GUARD_SANDBOX } from './tokens.js';

/** Gives the whole app one cache. Import it once, with `forRoot` or `forRootAsync`. */
@Global()
@Module({
  providers: [
    { provide: CACHE_GUARD_CLOCK, useClass: SystemClock },
    { provide: CACHE_GUARD_RANDOM, useValue: Math.random },
    {
      provide: Cache,
      useFactory: createCache,
      inject: [
        MODULE_OPTIONS_TOKEN,
        CACHE_GUARD_CLOCK,
        CACHE_GUARD_RANDOM,
        { token: CACHE_GUARD_SANDBOX, optional: true },
      ],
    },
    { provide: EXPLORER, useClass: Explorer },
    CacheGuardApp,
    CacheGuardService,
    CacheGuardInterceptor,
  ],
  exports: [Cache, EXPLORER, CacheGuardApp, CacheGuardService, CacheGuardInterceptor],
})
export class CacheGuardModule
  extends ConfigurableModuleClass
  implements OnModuleInit, OnApplicationBootstrap, OnApplicationShutdown
{
  constructor(
    @Inject(CacheGuardApp) private readonly app: CacheGuardApp,
    @Inject(EXPLORER) private readonly explorer: Explorer,
    @Inject(ModulesContainer) private readonly modules: ModulesContainer,
  ) {
    super();
    explorer.attach(app);
    answerRefusalsWith503();
    // First to start and last to stop, also among global modules, so that every other hook can use the cache.
    for (const module of this.registrations()) module.distance = Infinity;
  }

  /** With no options, the cache keeps to this process's memory. */
  static override forRoot(options: CacheGuardModuleOptions = {}): DynamicModule {
    return super.forRoot(options);
  }

  async onModuleInit(): Promise<void> {
    try {
      if (this.registrations().length > 1) {
        throw misuse('CacheGuardModule', 'it is registered twice, which would split the cache. Call forRoot only once');
      }
      await this.explorer.bindAll(this.app);
      await this.app.cache.start();
    } catch (error) {
      await this.app.cache.close();
      throw error;
    }
  }

  onApplicationBootstrap(): Promise<void> {
    return this.app.startup.run();
  }

  // Not onModuleDestroy, which runs while requests are still being answered.
  onApplicationShutdown(): Promise<void> {
    return this.app.cache.close();
  }

  private registrations(): { distance: number }[] {
    return [...this.modules.values()].filter(({ metatype }) => metatype === CacheGuardModule);
  }
}
