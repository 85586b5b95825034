import {
  Inject,
  Injectable,
  Optional,
  type CallHandler,
  type ExecutionContext,
  type NestInterceptor,
  type Type,
} from '@nestjs/common';
import { from, isObservable, of, type Observable } from 'rxjs';
import { EXPLORER } from './decorators/decoration.js';
import { CacheGuardApp } from './app.js';
import type { Explorer } from './explorer.js';
import { digestOfIntercepted, isThenable } from './decorators/decorated-method.js';
import { InterceptedRoute } from './http/intercepted-route.js';
import { isUnsafe, type HttpRequest } from './http/messages.js';
import { PathInvalidation } from './http/path-invalidation.js';
import { routeBehind, CACHE_INTERCEPTOR } from './internals/route-metadata.js';
import { claim } from './internals/execution-context.js';
import type { MethodInfo } from './internals/method-info.js';
import { misuse, ONE_COPY } from './misuse.js';

const NO_MODULE = `CacheGuardModule is not imported, or comes from a second copy of nestjs-cache-guard. ${ONE_COPY}`;

const NO_ROUTE =
  'cannot tell which method a handler is, since a wrapper has taken its name. That route is not cached, and a write ' +
  'through it invalidates nothing. Use @Cacheable and @CacheEvict there.';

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
  // Keyed by class too, since subclasses share inherited methods. `null` marks a handler that is not recognised.
  private readonly routes = new Map<Type, WeakMap<object, Route | null>>();

  constructor(
    @Optional() @Inject(CacheGuardApp) private readonly app: CacheGuardApp,
    @Optional() @Inject(EXPLORER) private readonly explorer: Explorer,
  ) {
    // Nest's own error would name only an internal class.
    if (!app) throw misuse('CacheGuardInterceptor', NO_MODULE);
  }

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

  private routeOf(type: Type, handler: { name: string }): Route | null {
    let routes = this.routes.get(type);
    if (!routes) this.routes.set(type, (routes = new WeakMap()));
    const known = routes.get(handler);
    if (known !== undefined) return known;
    const info = routeBehind(type, handler);
    if (!info)
      this.app.cache.log.warnOnce(`handler of ${type.name}`, `CacheGuardInterceptor on ${type.name} ${NO_ROUTE}`);
    // For a request-scoped controller, a tracer makes a new wrapper with each request.
    else if (!routes.has(info.method))
      routes.set(info.method, {
        cached: this.cachedRoute(type, info),
        writes: new PathInvalidation(this.app.cache, info),
      });
    const route = info ? routes.get(info.method)! : null;
    routes.set(handler, route);
    return route;
  }

  private cachedRoute(type: Type, info: MethodInfo): InterceptedRoute | undefined {
    const { app, explorer } = this;
    const [provider] = explorer.providers.ofType(type);
    if (!provider || !InterceptedRoute.accepts(info)) return undefined;
    return new InterceptedRoute(app, provider, info, digestOfIntercepted({ app, provider, info }, explorer.providers));
  }
}
