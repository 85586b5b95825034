import { Inject, Injectable } from '@nestjs/common';
import { ApplicationConfig, HttpAdapterHost, LazyModuleLoader } from '@nestjs/core';
import { Cache } from '../../core/cache.js';
import type { ParsedPolicy } from '../../core/policy/policy-options.js';
import { Databases } from '../../databases/databases.js';
import { Edge } from '../edge/edge.js';
import { Ignored } from '../http/neutral-names.js';
import { ResponseSender } from '../http/response-sender.js';
import type { CacheScope } from '../http/scope.js';
import type { Patches } from '../internals/patches.js';
import type { ParsedModuleOptions } from '../module-options.js';
import { PendingEvictions } from '../pending-evictions.js';
import { CACHE_GUARD_OPTIONS, CACHE_GUARD_PATCHES } from '../tokens.js';
import { UnitsOfWork } from '../units-of-work.js';
import { Startup } from './startup.js';

/** The state that the decorated methods and cached routes of one app share. */
@Injectable()
export class CacheGuardApp {
  readonly namespace: string | undefined;
  readonly version: string | number | undefined;
  readonly defaults: ParsedPolicy & { scope?: CacheScope };
  readonly databases: Databases;
  readonly ignored: Ignored;
  readonly edge: Edge;
  readonly startup: Startup;
  readonly units: UnitsOfWork;
  readonly evictions: PendingEvictions;
  private responseSender?: ResponseSender;

  constructor(
    @Inject(Cache) readonly cache: Cache,
    @Inject(ApplicationConfig) readonly config: ApplicationConfig,
    @Inject(HttpAdapterHost) readonly adapterHost: HttpAdapterHost,
    @Inject(LazyModuleLoader) readonly lazyLoader: LazyModuleLoader,
    @Inject(CACHE_GUARD_PATCHES) readonly patches: Patches,
    @Inject(CACHE_GUARD_OPTIONS) options: ParsedModuleOptions,
  ) {
    this.namespace = options.namespace;
    this.version = options.version;
    this.defaults = options.defaults ?? {};
    this.databases = new Databases(cache);
    this.ignored = new Ignored(options.ignore);
    this.edge = new Edge(cache, config, this.ignored, patches);
    this.startup = new Startup(cache.clock);
    this.units = new UnitsOfWork(cache.scope);
    this.evictions = new PendingEvictions(cache);
  }

  /** Created for the first cached response, since not every app has an HTTP adapter. */
  get sender(): ResponseSender {
    return (this.responseSender ??= new ResponseSender(this.adapterHost.httpAdapter, this.patches, this.cache.context));
  }
}
