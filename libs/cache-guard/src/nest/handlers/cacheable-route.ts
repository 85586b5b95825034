import type { Loader } from '../../core/model/request.js';
import type { Call } from '../decorators/decoration.js';
import type { MethodHandler } from '../decorators/decorated-method.js';
import { CachedRoute } from '../http/cached-route.js';
import { withHiddenQuery } from '../http/location.js';
import type { HttpRequest, HttpResponse } from '../http/messages.js';
import { lastResult } from '../http/response-recorder.js';
import { SHARED, type Scope } from '../http/scope.js';
import { StorageRules } from '../http/storage-rules.js';
import { isRouteCall } from '../internals/extra-params.js';
import { PARAM, takes, type MethodInfo } from '../internals/method-info.js';
import { interceptorsOf, isCacheInterceptor, sendsResult } from '../internals/route-metadata.js';
import type { CachedMethod } from '../decorators/cached-method.js';
import { observe } from '../decorators/observables.js';
import { RouteArguments } from './route-arguments.js';

/** Implements `@Cacheable` on an HTTP route. Guards and pipes have run, so the key is made of validated arguments. */
export function prepareRoute(method: CachedMethod): MethodHandler {
  const { app, provider, decoration, info, where } = method.decorated;
  const { edge } = method.options;
  const { arity, returns } = info;
  const access = {
    request: provider.perRequest || takes(info, PARAM.request, PARAM.response),
    response: provider.perRequest || takes(info, PARAM.response),
  };
  const { scope } = method;
  const edgeRoute = edge ? app.edge.add({ info, where, policy: method.policy, ...(edge !== true && edge) }) : undefined;
  const route = new CachedRoute(
    app,
    method.policy,
    scope,
    access,
    new StorageRules(info, scope.isPublic, true),
    edgeRoute,
  );
  const routeArguments = new RouteArguments(info, scope.private !== undefined, method.options.key !== undefined);
  const implicitInputsOf = provider.perRequest ? wholeLocation(scope) : untakenParams(info);
  const isOutermost = info.method === decoration.wrapper && !info.overridden;
  let skipsInterceptors: boolean | undefined;

  function respond(instance: object, run: Call, all: unknown[]): unknown {
    const request = all[arity] as HttpRequest;
    const response = all[arity + 1] as HttpResponse;
    const args = all.slice(0, arity);
    const variant = scope.variantOf(request, routeArguments.forVariant(args));
    const bypass = method.bypassOf(variant, args);
    if (variant === undefined || bypass) return route.bypass(bypass!, response, () => run(args));
    const implicitInputs = implicitInputsOf(request);
    const keyed = routeArguments.forKey(args);
    const key = method.keyOf(args, implicitInputs === undefined ? keyed : [...keyed, implicitInputs]);
    if (key === undefined) return route.bypass('key', response, () => run(args));

    // Global interceptors can be added until the app starts, so they are checked at the first request.
    skipsInterceptors ??=
      isOutermost && sendsResult(info) && interceptorsOf(app.config, info).every(isCacheInterceptor);
    const sentDirectly = skipsInterceptors && Reflect.get(instance, decoration.name) === decoration.wrapper;
    const result = route.respond(
      { key, variant, args, request, response, sentDirectly },
      routeArguments.withSession(run, request),
    );
    // An outer decorator expects a Promise, even for a hit.
    return sentDirectly ? result : Promise.resolve(result);
  }

  /** Reads without a request, for `warm` or a call from another method. */
  function read(run: Call, given: unknown[]): unknown {
    const args = Array.from({ length: Math.max(arity, given.length) }, (_, index) => given[index]);
    const bypass = method.bypassOf(SHARED, args);
    const key = bypass ? undefined : method.keyOf(args);
    if (key === undefined) method.cache.bypassed(method.policy, bypass ?? 'key');
    const loader: Loader = (context, held) => lastResult(run([...held]), context);
    return key === undefined ? run(args) : method.cache.value(key, SHARED, method.policy, loader, args);
  }

  // A class's decorator is about requests: a write that ends with `return this.findOne(id)` must see its own change.
  const isCachedForOthers = !decoration.isFromClass && scope.isPublic && returns === 'promise' && !access.request;
  const runOn =
    (instance: object): Call =>
    (args) =>
      decoration.original.apply(instance, args);
  return {
    bind(instance) {
      const run = runOn(instance);
      return (args) => {
        if (!isRouteCall(args, arity)) return isCachedForOthers ? (async () => read(run, args))() : run(args);
        const staysObservable = returns === 'observable' && !isOutermost;
        return staysObservable ? observe(() => respond(instance, run, args)) : respond(instance, run, args);
      };
    },
    start: (instance) => method.warm(instance, (args) => read(runOn(instance), args)),
  };
}

/** A request-scoped controller can read any part of the URL, so the whole URL goes into its key. */
function wholeLocation(scope: Scope): (request: HttpRequest) => unknown {
  return (request) => [withHiddenQuery(scope.locationOf(request)), { ...request.hosts }];
}

/** The parameters of the path and host that are not arguments, as when a guard reads the shop from `/shops/:shop`. */
function untakenParams({ params }: MethodInfo): (request: HttpRequest) => unknown {
  const taken = new Set(params.filter(({ type }) => type === PARAM.path).map(({ data }) => data));
  return ({ params: path, hosts }) => {
    let untaken: unknown[] | undefined = hosts && [{ ...hosts }];
    if (taken.has(undefined)) return untaken;
    for (const name in path) if (!taken.has(name)) (untaken ??= []).push(name, path[name]);
    return untaken;
  };
}
