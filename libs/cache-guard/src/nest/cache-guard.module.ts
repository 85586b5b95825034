import {
  Global,
  HttpException,
  Inject,
  Logger,
  Module,
  NotFoundException,
  type DynamicModule,
  type NestModule,
  type OnApplicationBootstrap,
  type OnApplicationShutdown,
  type OnModuleDestroy,
  type OnModuleInit,
} from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import { Cache } from '../core/cache.js';
import { createRedisTier } from '../redis/redis-tier.js';
import { SystemClock, type Clock } from '../support/clock.js';
import { Log } from '../support/log.js';
import { keepTickShape } from '../support/tick-shape.js';
import { CacheGuardApp } from './app.js';
import { CacheGuardInterceptor } from './cache-guard.interceptor.js';
import { CacheGuardService } from './cache-guard.service.js';
import { EXPLORER } from './decorators/decoration.js';
import { Emissions } from './decorators/observables.js';
import { Explorer } from './explorer.js';
import { followContextReaders } from './internals/context-readers.js';
import { Patches, registrationsOf, startAt } from './internals/patches.js';
import { answerRefusals } from './internals/refusals.js';
import { enterOperationUnits, enterRequestUnits, ExternalContextCreator } from './internals/units-of-work.js';
import { misuse } from './misuse.js';
import {
  CACHE_GUARD_CLOCK,
  CACHE_GUARD_OPTIONS,
  CACHE_GUARD_PATCHES,
  CACHE_GUARD_RANDOM,
  CACHE_GUARD_SANDBOX,
  ConfigurableModuleClass,
  FOR_ROOT,
  MODULE_OPTIONS_TOKEN,
  parseModuleOptions,
  withExtraProviders,
  type AsyncOptions,
  type CacheGuardModuleOptions,
  type ParsedModuleOptions,
  type Sandbox,
} from './module-options.js';

/** The last module to start, as `CacheGuardModule` is the first. */
@Module({})
class CacheGuardShutdownModule implements OnApplicationShutdown {
  constructor(@Inject(CacheGuardApp) private readonly app: CacheGuardApp) {}

  onApplicationShutdown(): Promise<void> {
    return this.app.moduleStopped();
  }
}

// On import, since the collection has already happened by the time that Nest builds the module. It changes only
// speed, so the package can stay `sideEffects: false`: a bundler may drop it with this module.
keepTickShape();

/** Gives the whole app one cache. Import it once, with `forRoot` or `forRootAsync`. */
@Global()
@Module({
  imports: [CacheGuardShutdownModule],
  providers: [
    { provide: CACHE_GUARD_OPTIONS, useFactory: parseModuleOptions, inject: [MODULE_OPTIONS_TOKEN] },
    { provide: CACHE_GUARD_CLOCK, useClass: SystemClock },
    { provide: CACHE_GUARD_RANDOM, useValue: Math.random },
    {
      provide: Cache,
      useFactory: createCache,
      inject: [
        CACHE_GUARD_OPTIONS,
        CACHE_GUARD_CLOCK,
        CACHE_GUARD_RANDOM,
        { token: CACHE_GUARD_SANDBOX, optional: true },
      ],
    },
    { provide: CACHE_GUARD_PATCHES, useClass: Patches },
    { provide: EXPLORER, useClass: Explorer },
    CacheGuardApp,
    CacheGuardService,
    CacheGuardInterceptor,
  ],
  exports: [Cache, EXPLORER, CacheGuardApp, CacheGuardService, CacheGuardInterceptor],
})
export class CacheGuardModule
  extends ConfigurableModuleClass
  implements NestModule, OnModuleInit, OnApplicationBootstrap, OnModuleDestroy, OnApplicationShutdown
{
  constructor(
    @Inject(CacheGuardApp) private readonly app: CacheGuardApp,
    @Inject(EXPLORER) private readonly explorer: Explorer,

    @Inject(ModulesContainer) private readonly modules: ModulesContainer,
    @Inject(ExternalContextCreator) private readonly contextCreator: ExternalContextCreator,
  ) {
    super();
    explorer.attach(app);
    // So that the hooks of every other module can use the cache.
    startAt('first', modules, CacheGuardModule, app.patches);
    startAt('last', modules, CacheGuardShutdownModule, app.patches);
  }

  /** With no options, the cache uses only this process's memory. */
  static override forRoot(options: CacheGuardModuleOptions = {}): DynamicModule {
    return super.forRoot(options);
  }

  /** Takes the options from a factory, a class or another provider. */
  static override forRootAsync(
    options: AsyncOptions<CacheGuardModuleOptions, 'createCacheGuardOptions'>,
  ): DynamicModule {
    return withExtraProviders(super.forRootAsync(options), options);
  }

  // Nest calls this just before it registers an HTTP app's routes. Patching in the constructor would leave the patches
  // behind if another provider failed to build, since no hook runs then.
  configure(): Promise<void> {
    return this.startUp(() => {
      this.explorer.prepareRoutes();
      const { adapterHost, cache, patches, units } = this.app;
      answerRefusals(patches);
      if (!cache.enabled) return;
      enterRequestUnits(adapterHost.httpAdapter, units, patches);
      enterOperationUnits(this.contextCreator, units, patches);
    });
  }

  onModuleInit(): Promise<void> {
    return this.startUp(async () => {
      await this.app.databases.start();
      this.app.databases.discover(this.explorer.providers.values());
      followContextReaders(this.explorer.providers, this.app.cache.context, this.app.patches);
      await this.explorer.bindAll(this.app);
      this.app.edge.start(this.app.adapterHost.httpAdapter?.getHttpServer());
      await this.app.cache.start();
    });
  }

  onApplicationBootstrap(): Promise<void> {
    return this.startUp(() => {
      // Again, for the clients that were made or connected in another module's `onModuleInit`.
      this.app.databases.discover(this.explorer.providers.values());
      this.app.databases.report();
      return this.app.startup.run();
    });
  }

  // From here on the platform must see every request, to refuse it or to close its connection.
  onModuleDestroy(): void {
    this.app.edge.stop();
  }

  // Not onModuleDestroy, which runs while requests are still being served.
  onApplicationShutdown(): Promise<void> {
    return this.app.moduleStopped();
  }

  /** Runs one step of start-up. Nest calls no shutdown hook after a failure, so this cleans up. */
  private async startUp(step: () => void | Promise<void>): Promise<void> {
    try {
      if (registrationsOf(this.modules, CacheGuardModule).length > 1) {
        throw misuse('CacheGuardModule', 'it is registered twice, which would split the cache. Call forRoot only once');
      }
      await step();
    } catch (error) {
      await this.app.close();
      throw error;
    }
  }
}

/** Builds the app's cache. It opens no connection yet. */
function createCache(options: ParsedModuleOptions, clock: Clock, random: () => number, sandbox?: Sandbox): Cache {
  const { redis, namespace, redisTimeout, credentials, defaults: scopedDefaults, types = [], ...rest } = options;
  const { scope, ...defaults } = scopedDefaults ?? {};
  const log = new Log(new Logger('CacheGuard'));
  const shared = createRedisTier({ redis, namespace, redisTimeout, credentials }, { log, clock, random }, FOR_ROOT);
  return new Cache(
    { ...rest, defaults, types: [HttpException, NotFoundException, Emissions, ...types] },
    { log, ...(sandbox ?? { clock, random, shared }) },
  );
}
