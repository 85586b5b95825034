import type { Loader } from '../../core/model/read-request.js';
import type { Call } from '../decorators/decoration.js';
import { isRouteCall } from '../internals/extra-params.js';
import { PARAM, takes, type Handler } from '../internals/method-info.js';
import type { Prepared } from '../discovery/decorated-method.js';
import { CachedRoute } from '../http/cached-route.js';
import { locationOf } from '../http/location.js';
import type { HttpRequest, HttpResponse } from '../http/messages.js';
import { interceptorsOf, isOurs, sendsResult } from '../internals/route-pipeline.js';
import { lastResult } from '../http/response-recorder.js';
import { SHARED } from '../http/scope.js';
import type { CachedMethod } from './cached-method.js';
import { observe } from './observables.js';

/** What `@Cacheable` does on an HTTP route. Guards and pipes have run, so the key is made of validated arguments. */
export function prepareRoute(method: CachedMethod): Prepared {
  const { app, provider, decoration, handler } = method.site;
  const { arity, returns } = handler;
  const reach = {
    request: provider.perRequest || takes(handler, PARAM.request, PARAM.response),
    response: provider.perRequest || takes(handler, PARAM.response),
  };
  const route = new CachedRoute(app, method.policy, reach);
  const ambientOf = provider.perRequest ? wholeLocation : untakenParams(handler);
  const isOutermost = handler.method === decoration.wrapper && !handler.overridden;
  let goesStraightOut: boolean | undefined;

  function answer(instance: object, run: Call, all: unknown[]): unknown {
    const request = all[arity] as HttpRequest;
    const response = all[arity + 1] as HttpResponse;
    const args = all.slice(0, arity);
    const variant = method.variantOf(request);
    if (variant === undefined || !method.applies(args)) return run(args);
    const ambient = ambientOf(request);
    const key = method.keyOf(args, ambient === undefined ? args : [...args, ambient]);
    if (key === undefined) return run(args);

    // Global interceptors can be added until the app starts, so they are counted at the first request.
    goesStraightOut ??= isOutermost && sendsResult(handler) && interceptorsOf(app.config, handler).every(isOurs);
    const unseen = goesStraightOut && Reflect.get(instance, decoration.name) === decoration.wrapper;
    const result = route.answer({ key, variant, args, request, response, unseen }, run);
    // A decorator further out expects what the method is declared to return.
    return unseen ? result : Promise.resolve(result);
  }

  /** With no request at hand, as for `warm` or a call from another method. */
  function read(run: Call, given: unknown[]): unknown {
    const args = Array.from({ length: Math.max(arity, given.length) }, (_, index) => given[index]);
    const key = method.applies(args) ? method.keyOf(args) : undefined;
    const loader: Loader = (context) => lastResult(run(args), context);
    return key === undefined ? run(args) : method.cache.value(key, SHARED, method.policy, loader, args);
  }

  const isCachedForOthers = method.isPublic && returns === 'promise' && !reach.request;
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
        return staysObservable ? observe(() => answer(instance, run, args)) : answer(instance, run, args);
      };
    },
    start: (instance) => method.warm(instance, (args) => read(runOn(instance), args)),
  };
}

/** A request-scoped controller can read any part of the URL without an argument for it. */
function wholeLocation(request: HttpRequest): unknown {
  return [locationOf(request), { ...request.hosts }];
}

/** The parameters of the path and host that are not arguments, as when a guard reads the shop from `/shops/:shop`. */
function untakenParams({ params }: Handler): (request: HttpRequest) => unknown {
  const taken = new Set(params.filter(({ type }) => type === PARAM.path).map(({ data }) => data));
  return ({ params: path, hosts }) => {
    let untaken: unknown[] | undefined = hosts && [{ ...hosts }];
    if (taken.has(undefined)) return untaken;
    for (const name in path) if (!taken.has(name)) (untaken ??= []).push(name, path[name]);
    return untaken;
  };
}
