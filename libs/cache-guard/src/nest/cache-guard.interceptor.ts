import { ClassSerializerInterceptor, Inject, Injectable, Optional } from '@nestjs/common';
import type { CallHandler, ExecutionContext, NestInterceptor, Type } from '@nestjs/common';
import { from, isObservable, of, type Observable } from 'rxjs';
import type { Policy } from '../core/policy/policy.js';
import { digest } from '../values/digest.js';
import { hiddenText } from '../values/keys.js';
import { CacheGuardApp } from './app.js';
import { digestOfIntercepted, isThenable } from './decorators/decorated-method.js';
import { decorationsOf, EXPLORER, NO_CACHE } from './decorators/decoration.js';
import type { Explorer } from './explorer.js';
import { CachedRoute } from './http/cached-route.js';
import { credentialInPath } from './http/credentials.js';
import { isUnsafe, urlOf, withHiddenQuery, type HttpRequest, type HttpResponse } from './http/messages.js';
import { PathInvalidation, pathTag } from './http/path-invalidation.js';
import { Scope } from './http/scope.js';
import { StorageRules } from './http/storage-rules.js';
import { PARAM, type MethodInfo } from './internals/method-info.js';
import {
  CACHE_INTERCEPTOR,
  claim,
  interceptorsOf,
  isCacheInterceptor,
  isPlainRead,
  routeBehind,
} from './internals/route-metadata.js';
import { misuse, ONE_COPY } from './misuse.js';

const NO_MODULE = `CacheGuardModule is not imported, or comes from a second copy of nestjs-cache-guard. ${ONE_COPY}`;

const NO_ROUTE =
  'cannot tell which method a handler is, since a wrapper has taken its name. That route is not cached, and a write ' +
  'through it invalidates nothing. Use @Cacheable and @CacheEvict there.';

/** Gives a route's result, or a Promise of it. `run` gives the Observable of everything inside the interceptor. */
type Respond = (request: HttpRequest, response: HttpResponse, run: () => Observable<unknown>) => unknown;

/** What the interceptor does for one route. `respond` is undefined for a route that it does not cache. */
interface Route {
  readonly respond: Respond | undefined;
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
    const [request, response] = context.getArgs<[HttpRequest, HttpResponse]>();
    if (isUnsafe(request)) return route.writes.around(request, response, next.handle());
    if (!route.respond) return next.handle();
    const result = route.respond(request, response, () => next.handle());
    if (isObservable(result)) return result;
    return isThenable(result) ? from(result) : of(result);
  }

  private routeOf(type: Type, handler: { name: string }): Route | null {
    const { app, explorer } = this;
    let routes = this.routes.get(type);
    if (!routes) this.routes.set(type, (routes = new WeakMap()));
    const known = routes.get(handler);
    if (known !== undefined) return known;
    const info = routeBehind(type, handler);
    if (!info) app.cache.log.warnOnce(`handler of ${type.name}`, `CacheGuardInterceptor on ${type.name} ${NO_ROUTE}`);
    // For a request-scoped controller, a tracer makes a new wrapper with each request.
    else if (!routes.has(info.method))
      routes.set(info.method, {
        respond: cacheByUrl(app, explorer, info),
        writes: new PathInvalidation(app.cache, info),
      });
    const route = info ? routes.get(info.method)! : null;
    routes.set(handler, route);
    return route;
  }
}

/** Caches one route by its URL, unless the interceptor is to leave that route alone. */
function cacheByUrl(app: CacheGuardApp, { providers }: Explorer, info: MethodInfo): Respond | undefined {
  const { type: controller, params } = info;
  const [provider] = providers.ofType(controller);
  const isDecorated = decorationsOf(controller.prototype).some(({ name }) => name === info.name);
  if (!provider || isDecorated || Reflect.getMetadata(NO_CACHE, controller) || !isPlainRead(info)) return undefined;

  const name = `${controller.name}.${String(info.name)}`;
  const interceptors = interceptorsOf(app.config, info);
  const inner = interceptors.slice(interceptors.findIndex((type) => CACHE_INTERCEPTOR in type) + 1);
  // Any interceptor is given the request and response, but these two are known to leave them alone.
  const seesAll =
    provider.perRequest || inner.some((type) => type !== ClassSerializerInterceptor && !isCacheInterceptor(type));
  const scope = new Scope(app.defaults.scope, app, `CacheGuardInterceptor on ${name}`, provider.perRequest);
  const rules = new StorageRules(info, { isPublic: scope.isPublic, isDecorated: false, seesAll });
  const policy = policyOf(app, name, rules.seesResponse, digestOfIntercepted({ app, provider, info }, providers));
  const namedQueries = params.filter(
    ({ type, data }) => type === PARAM.query && typeof data === 'string' && data && !app.ignored.query.has(data),
  );
  const route = new CachedRoute(app, policy, scope, rules, undefined, namedQueries.length);
  const sentDirectly = isCacheInterceptor(interceptors[0]) && rules.sendsResult;
  const prefix = `${provider.label ?? controller.name}.${String(info.name)}:`;
  const hide = credentialInPath(info) ? hiddenText : withHiddenQuery;
  // The inputs besides the URL that the handler asks for by name.
  const named = params.filter(({ type, data }) => type === PARAM.ip || (type === PARAM.header && data));

  return (request, response, run) => {
    if (route.optsOut(response)) return route.bypass('response', response, run);
    const variant = scope.variantOf(request, scope.private?.parametersOf(request));
    if (variant === undefined) return route.bypass('scope', response, run);
    const { headers, hosts } = request;
    const values = named.map(({ type, data }) => (type === PARAM.ip ? request.ip : headers[`${data}`.toLowerCase()]));
    const inputs = values.length > 0 || hosts ? digest(JSON.stringify([values, hosts])) : '';
    const key = prefix + inputs + hide(scope.locationOf(request));
    return route.respond({ key, variant, args: [urlOf(request)], request, response, sentDirectly }, run);
  };
}

/** The defaults, with the path's tag; but with no background load for a route that cannot run without its request. */
function policyOf(app: CacheGuardApp, name: string, needsRequest: boolean, code: string | undefined): Policy {
  const { cache, defaults } = app;
  const where = `CacheGuardInterceptor on ${name}`;
  const tags = (result: unknown, url: string): readonly string[] => {
    const own = typeof defaults.tags === 'function' ? defaults.tags(result) : (defaults.tags ?? []);
    // Anything but an array is left for the core to report.
    return Array.isArray(own) ? [...own, pathTag(url)] : own;
  };
  const policy = cache.policy({ tags }, where, name, undefined, code);
  const needsCaller = needsRequest || (policy.strategy === 'refresh-ahead' && defaults.scope !== 'public');
  if (!needsCaller) return policy;
  const ttl = defaults.logicalTtl ?? defaults.ttl;
  const softTimeout = policy.softTimeoutMs === undefined ? undefined : 2 * policy.timeoutMs;
  return cache.policy({ strategy: 'mutex', ttl, softTimeout, tags }, where, name, undefined, code);
}
