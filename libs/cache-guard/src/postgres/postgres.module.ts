import type { IncomingMessage } from 'node:http';
import {
  ConfigurableModuleBuilder,
  Global,
  Inject,
  Module,
  type DynamicModule,
  type NestModule,
  type OnApplicationShutdown,
  type OnModuleInit,
} from '@nestjs/common';
import { HttpAdapterHost, ModulesContainer } from '@nestjs/core';
import { CacheGuardApp } from '../nest/app.js';
import { withExtraProviders, type AsyncOptions } from '../nest/module-options.js';
import { isUnsafe } from '../nest/http/messages.js';
import { holdResponses } from '../nest/internals/hold-responses.js';
import { registrationsOf } from '../nest/internals/patches.js';
import { misuse } from '../nest/misuse.js';
import { messageOf } from '../support/errors.js';
import type { AnswerListener } from '../databases/hooks.js';
import { reportPostgresStats } from '../integrations/metrics.js';
import { followStatements } from './app-statements.js';
import { parseModuleOptions, type CacheGuardPostgresOptions } from './options.js';
import { CacheGuardPostgresService } from './postgres.service.js';
import { Tracker } from './track/tracker.js';
import { PostgresWatcher } from './watcher.js';

const WHERE = 'CacheGuardPostgresModule';
const LISTENER = Symbol('the listener to statements');

const { ConfigurableModuleClass, MODULE_OPTIONS_TOKEN } =
  new ConfigurableModuleBuilder<CacheGuardPostgresOptions>().build();

function createWatcher(
  options: CacheGuardPostgresOptions,
  app: CacheGuardApp,
  modules: ModulesContainer,
): PostgresWatcher {
  const parsed = parseModuleOptions(options, WHERE);
  if (registrationsOf(modules, CacheGuardPostgresModule).length > 1) {
    throw misuse(WHERE, 'it is registered twice. List all the tables in one registration');
  }
  for (const { addTo } of Object.values(options.tables ?? {})) if (addTo) app.cache.filters.markFed(addTo.bloom);
  return new PostgresWatcher(parsed, app.namespace, app.cache);
}

/** Not in a hook, since other modules' hooks may write and load, and methods are bound with what is tracked. */
async function createListener(
  options: CacheGuardPostgresOptions,
  { cache, databases }: CacheGuardApp,
  watcher: PostgresWatcher,
): Promise<AnswerListener> {
  const isTracking = cache.enabled && parseModuleOptions(options, WHERE).track;
  if (isTracking) databases.refuseBundle();
  const tracker = isTracking ? await Tracker.start(cache, watcher) : undefined;
  cache.ownWrites.follow(() => watcher.trySync());
  return followStatements(cache, watcher, tracker);
}

/**
 * Invalidates the cache for every committed change to the listed tables, whoever made it. Import it once, beside
 * `CacheGuardModule`, with `register` or `registerAsync`.
 */
@Global()
@Module({
  providers: [
    {
      provide: PostgresWatcher,
      useFactory: createWatcher,
      inject: [MODULE_OPTIONS_TOKEN, CacheGuardApp, ModulesContainer],
    },
    { provide: LISTENER, useFactory: createListener, inject: [MODULE_OPTIONS_TOKEN, CacheGuardApp, PostgresWatcher] },
    CacheGuardPostgresService,
  ],
  exports: [CacheGuardPostgresService],
})
export class CacheGuardPostgresModule
  extends ConfigurableModuleClass
  implements NestModule, OnModuleInit, OnApplicationShutdown
{
  constructor(
    @Inject(PostgresWatcher) private readonly watcher: PostgresWatcher,
    @Inject(LISTENER) listener: AnswerListener,
    @Inject(CacheGuardApp) private readonly app: CacheGuardApp,
    @Inject(HttpAdapterHost) private readonly adapterHost: HttpAdapterHost,
    @Inject(MODULE_OPTIONS_TOKEN) private readonly options: CacheGuardPostgresOptions,
  ) {
    super();
    app.databases.listen(listener, watcher.connection.pool);
  }

  /** Takes the options from a factory, a class or another provider. */
  static override registerAsync(options: AsyncOptions<CacheGuardPostgresOptions, 'create'>): DynamicModule {
    return withExtraProviders(super.registerAsync(options), options);
  }

  // Nest calls this only in an HTTP app, just before it registers the routes.
  configure(): void {
    const selects = (request: IncomingMessage): boolean => this.mayWrite(request);
    this.app.patches.apply(() => holdResponses(this.adapterHost.httpAdapter, selects, () => this.watcher.trySync()));
  }

  // The tables may come from another module's onModuleInit, and a filter must be read only once they have triggers.
  onModuleInit(): void {
    this.app.startup.steps.push(() => this.watcher.start());
    reportPostgresStats(this.app.cache, () => this.watcher.stats());
  }

  onApplicationShutdown(): Promise<void> {
    return this.watcher.close();
  }

  /** Never throws: it runs before the platform's error handling, where that would end the process. */
  private mayWrite(request: IncomingMessage): boolean {
    try {
      return (this.options.mayWrite ?? isUnsafe)(request);
    } catch (error) {
      this.app.cache.log.warnOnce(
        'mayWrite',
        `"mayWrite" of ${WHERE} threw, which counts as true: ${messageOf(error)}`,
      );
      return true;
    }
  }
}
