import { Inject, Injectable } from '@nestjs/common';
import type { CallHandler, ExecutionContext, NestInterceptor, Type } from '@nestjs/common';
import { MetadataScanner } from '@nestjs/core';
import { from, isObservable, of, type Observable } from 'rxjs';
import { EXPLORER } from './decorators/decoration.js';
import { CacheGuardApp } from './discovery/app.js';
import type { Explorer } from './discovery/explorer.js';
import { digestOfIntercepted } from './discovery/method-code.js';
import { isThenable } from './handlers/invoker.js';
import { InterceptedRoute } from './http/intercepted-route.js';
import type { HttpRequest } from './http/messages.js';
import { isUnsafe, PathInvalidation } from './http/path-invalidation.js';
import { claim } from './internals/execution-context.js';
import { describeMethod, type MethodInfo } from './internals/method-info.js';
import { CACHE_INTERCEPTOR } from './internals/route-pipeline.js';

/** What the interceptor does for one route. `cached` is undefined for a route that it does not cache. */
interface Route {
  readonly cached: InterceptedRoute | undefined;
  readonly writes: PathInvalidation;
}

/**
 * Caches the GET routes that have no `@Cacheable`: by path and sorted query, under the module's `defaults`, and
 * privately unless `defaults.scope` says otherwise. A write behind it invalidates its own path. Bind it to a route, a
 * controller or the app.
 */
@Injectable()
export class CacheGuardInterceptor implements NestInterceptor {
  static readonly [CACHE_INTERCEPTOR] = true;
  // Keyed by class too, since subclasses share inherited methods. `null` marks a handler that is not a method.
  private readonly routes = new Map<Type, Map<unknown, Route | null>>();

  constructor(
    @Inject(CacheGuardApp) private readonly app: CacheGuardApp,
    @Inject(EXPLORER) private readonly explorer: Explorer,
  ) {}

  intercept(context: ExecutionContext, next: CallHandler): Observable<unknown> {
    if (context.getType() !== 'http') return next.handle();
    const route = this.routeOf(context.getClass(), context.getHandler());
    // If it is bound twice, only the outer one caches: the inner one would wait for the outer one's load.
    if (route === null || !claim(context)) return next.handle();
    const request = context.getArgByIndex<HttpRequest>(0);
    if (isUnsafe(request)) return route.writes.around(request, context.getArgByIndex(1), next.handle());
    if (!route.cached) return next.handle();
    const result = route.cached.respond(request, context.getArgByIndex(1), () => next.handle());
    if (isObservable(result)) return result;
    return isThenable(result) ? from(result) : of(result);
  }

  private routeOf(type: Type, method: unknown): Route | null {
    const known = this.routes.get(type)?.get(method);
    if (known !== undefined) return known;
    const name = new MetadataScanner().getAllMethodNames(type.prototype).find((n) => type.prototype[n] === method);
    const info = name === undefined ? undefined : describeMethod(type, name);
    const route = info
      ? { cached: this.cachedRoute(type, info), writes: new PathInvalidation(this.app.cache, info) }
      : null;
    this.routes.set(type, (this.routes.get(type) ?? new Map()).set(method, route));
    return route;
  }

  private cachedRoute(type: Type, info: MethodInfo): InterceptedRoute | undefined {
    const { app, explorer } = this;
    const [provider] = explorer.providers.ofType(type);
    if (!provider || !InterceptedRoute.accepts(info)) return undefined;
    return new InterceptedRoute(app, provider, info, digestOfIntercepted({ app, provider, info }, explorer.providers));
  }
}
