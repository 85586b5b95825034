import { Inject, Injectable, type Type } from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import { intercept } from '../support/intercept.js';
import { chainOf, ownValue } from '../support/objects.js';
import type { CacheGuardApp } from './app.js';
import { warnIfNoRouteIsCached, wrapRoutesOf } from './decorators/cacheable.js';
import { DecoratedMethod } from './decorators/decorated-method.js';
import {
  actsOn,
  CallFinder,
  decorationsOf,
  EXPLORER,
  NO_CACHE,
  type Call,
  type Decoration,
  type MethodHandler,
} from './decorators/decoration.js';
import { addExtraParams } from './internals/extra-params.js';
import type { Patches } from './internals/patches.js';
import { Providers, type Provider } from './internals/providers.js';
import { misuse, ONE_COPY } from './misuse.js';
import { CACHE_GUARD_PATCHES } from './module-options.js';

const SECOND_DECORATORS = `its cache decorators come from a second copy of nestjs-cache-guard, and would do nothing. ${ONE_COPY}`;
const SECOND_MODULE = `a second copy of nestjs-cache-guard has registered its own, which would split the cache. ${ONE_COPY}`;

/**
 * Finds the app's decorated methods and binds them to its cache. Nest injects it into every class that has such a
 * method, so it must not depend on the module's options: the factory of `forRootAsync` may itself use such a class.
 */
@Injectable()
export class Explorer extends CallFinder {
  readonly providers: Providers;
  private readonly handlers = new Map<Provider, Map<Decoration, MethodHandler>>();
  private app?: CacheGuardApp;
  private checkedModules = 0;

  constructor(
    @Inject(ModulesContainer) private readonly modules: ModulesContainer,
    @Inject(CACHE_GUARD_PATCHES) private readonly patches: Patches,
  ) {
    super();
    this.providers = new Providers(modules, patches);
  }

  /** Adds the extra parameters of cached routes. Nest reads them before `onModuleInit`, so `bindAll` is too late. */
  prepareRoutes(): void {
    this.providers.classes().forEach(wrapRoutesOf);
    for (const type of this.providers.classes()) {
      for (const decoration of decorationsOf(type.prototype)) addExtraParams(type, decoration, this.patches);
    }
  }

  /** Connects the cache. Until then, decorated methods run uncached. */
  attach(app: CacheGuardApp): void {
    this.app = app;
  }

  /** Checks every decorated method of the app, and binds the instances that exist already. */
  async bindAll(app: CacheGuardApp): Promise<void> {
    this.refuseSecondCopy();
    this.patches.apply(() =>
      intercept(app.lazyLoader, 'load', async (load) => {
        const loaded: unknown = await load();
        this.refuseSecondCopy();
        return loaded;
      }),
    );
    for (const type of this.providers.types()) {
      wrapRoutesOf(type);
      warnIfNoRouteIsCached(type, app.cache.log);
    }
    const starts: (() => void)[] = [];
    for (const provider of this.providers.decorated()) {
      // An instance that another app injected stays bound to that app.
      const instances = provider.instances().filter((instance) => (Reflect.get(instance, EXPLORER) ?? this) === this);
      for (const decoration of decorationsOf(provider.type.prototype)) {
        addExtraParams(provider.type, decoration, this.patches);
        if (!actsOn(provider.type, decoration)) continue;
        const handler = this.handlerOf(app, provider, decoration);
        for (const instance of instances) bind(app, handler, decoration, instance);
        if (instances[0]) starts.push(() => handler.start?.(instances[0]!));
      }
    }
    await this.providers.settled();
    for (const start of starts) start();
  }

  find(decoration: Decoration, instance: object): Call | undefined {
    if (this.app === undefined || !actsOn(instance.constructor as Type, decoration)) return undefined;
    return bind(this.app, this.handlerOf(this.app, this.providers.of(instance), decoration), decoration, instance);
  }

  private refuseSecondCopy(): void {
    // An app may ask for a lazy module in every request.
    if (this.modules.size === this.checkedModules) return;
    for (const { providers } of this.modules.values()) {
      if ([...providers.keys()].some(isOtherCopySymbol)) throw misuse('CacheGuardModule', SECOND_MODULE);
    }
    const culprit = this.providers.types().find(hasOtherCopyDecorators);
    if (culprit) throw misuse(culprit.name, SECOND_DECORATORS);
    this.checkedModules = this.modules.size;
  }

  private handlerOf(app: CacheGuardApp, provider: Provider, decoration: Decoration): MethodHandler {
    const byDecoration = this.handlers.get(provider) ?? new Map<Decoration, MethodHandler>();
    let handler = byDecoration.get(decoration);
    if (handler === undefined) {
      handler = decoration.prepare(new DecoratedMethod(app, provider, decoration));
      this.handlers.set(provider, byDecoration.set(decoration, handler));
    }
    return handler;
  }
}

function bind(app: CacheGuardApp, handler: MethodHandler, { calls }: Decoration, instance: object): Call {
  const call = app.databases.following(handler.bind(instance));
  calls.set(instance, call);
  return call;
}

function hasOtherCopyDecorators(type: Type): boolean {
  const members = chainOf(type.prototype ?? null).flatMap((link) =>
    Object.getOwnPropertyNames(link).map((name) => ownValue(link, name)),
  );
  const methods = members.filter((member) => typeof member === 'function');
  return [type, ...methods].some((holder) => Reflect.getMetadataKeys(holder).some(isOtherCopySymbol));
}

/** Whether this is the symbol that another copy of this package has for its explorer or for `@NoCache`. */
function isOtherCopySymbol(key: unknown): boolean {
  return (
    typeof key === 'symbol' && [EXPLORER, NO_CACHE].some((own) => key !== own && key.description === own.description)
  );
}
