import type { Loader } from '../../core/model/request.js';
import type { CachedMethod } from '../decorators/cached-method.js';
import type { Call, MethodHandler } from '../decorators/decoration.js';
import { observe } from '../decorators/observables.js';
import { isRouteCall } from '../internals/extra-params.js';
import { PARAM } from '../internals/method-info.js';
import { interceptorsOf, isCacheInterceptor } from '../internals/route-metadata.js';
import { CachedRoute, lastResult } from './cached-route.js';
import { withHiddenQuery, type HttpRequest, type HttpResponse } from './messages.js';
import { SCOPED_PARAMS, SHARED } from './scope.js';
import { StorageRules } from './storage-rules.js';

/** Implements `@Cacheable` on an HTTP route. Guards and pipes have run, so the key is made of validated arguments. */
export function prepareRoute(method: CachedMethod): MethodHandler {
  const { app, provider, decoration, info, where } = method.decorated;
  const { options, policy, scope } = method;
  const { arity, returns, params } = info;
  const rules = new StorageRules(info, { isPublic: scope.isPublic, isDecorated: true, seesAll: provider.perRequest });
  const edge = options.edge && app.edge.add({ info, where, policy, ...(options.edge !== true && options.edge) });
  const route = new CachedRoute(app, policy, scope, rules, edge || undefined);
  const isOutermost = info.method === decoration.wrapper && !info.overridden;
  let skipsInterceptors: boolean | undefined;

  const positions = (test: (type: number) => boolean): number[] =>
    params.filter(({ type }) => test(type)).map(({ index }) => index);
  const sessions = positions((type) => type === PARAM.session);
  // A private variant stands for the request, response and session, so the default key leaves them out.
  const scoped = scope.private ? positions((type) => SCOPED_PARAMS.includes(type)) : [];
  // An explicit key may leave out an argument, so a private variant takes in those that it does not cover already.
  const isCovered = (type: number): boolean => [...SCOPED_PARAMS, PARAM.path, PARAM.host].includes(type);
  const unkeyed = scope.private && options.key !== undefined ? positions((type) => !isCovered(type)) : [];
  const takenFromPath = new Set(params.filter(({ type }) => type === PARAM.path).map(({ data }) => data));

  /** Answers a request. Nest has passed the request and response after the declared arguments. */
  function respond(instance: object, run: Call, all: unknown[]): unknown {
    const request = all[arity] as HttpRequest;
    const response = all[arity + 1] as HttpResponse;
    const args = all.slice(0, arity);
    const variant = scope.variantOf(request, unkeyed.length === 0 ? undefined : unkeyed.map((index) => args[index]));
    const bypass = method.bypassOf(variant, args);
    const key = bypass ? undefined : keyOf(request, args);
    if (variant === undefined || key === undefined) return route.bypass(bypass ?? 'key', response, () => run(args));

    // Global interceptors can be added until the app starts, so they are checked at the first request.
    skipsInterceptors ??=
      isOutermost && rules.sendsResult && interceptorsOf(app.config, info).every(isCacheInterceptor);
    const sentDirectly = skipsInterceptors && Reflect.get(instance, decoration.name) === decoration.wrapper;
    // A load is given copies of its arguments, and a change to a copy of the session would be lost.
    const withSession: Call = (held) => run(held.map((arg, at) => (sessions.includes(at) ? request.session : arg)));
    const read = { key, variant, args, request, response, sentDirectly };
    const result = route.respond(read, sessions.length === 0 ? run : withSession);
    // An outer decorator expects a Promise, even for a hit.
    return sentDirectly ? result : Promise.resolve(result);
  }

  function keyOf(request: HttpRequest, args: unknown[]): string | undefined {
    const keyed = scoped.length === 0 ? args : args.filter((_, index) => !scoped.includes(index));
    const rest = restOfUrl(request);
    return method.keyOf(args, rest === undefined ? keyed : [...keyed, rest]);
  }

  /** What the default key needs of the URL besides the arguments, as when a guard reads the shop from `/shops/:shop`. */
  function restOfUrl(request: HttpRequest): unknown[] | undefined {
    const { params: path, hosts } = request;
    // A request-scoped controller can read any part of the URL.
    if (provider.perRequest) return [withHiddenQuery(scope.locationOf(request)), { ...hosts }];
    let rest: unknown[] | undefined = hosts && [{ ...hosts }];
    if (takenFromPath.has(undefined)) return rest;
    for (const name in path) if (!takenFromPath.has(name)) (rest ??= []).push(name, path[name]);
    return rest;
  }

  /** Reads without a request, for `warm` or a call from another method. */
  function read(run: Call, given: unknown[]): unknown {
    const args = Array.from({ length: Math.max(arity, given.length) }, (_, index) => given[index]);
    const bypass = method.bypassOf(SHARED, args);
    const key = bypass ? undefined : method.keyOf(args);
    if (key === undefined) method.cache.bypassed(policy, bypass ?? 'key');
    const loader: Loader = (context, held) => lastResult(run([...held]), context);
    return key === undefined ? run(args) : method.cache.reader.value(key, SHARED, policy, loader, args);
  }

  // A class's decorator is about requests: a write that ends with `return this.findOne(id)` must see its own change.
  const isCachedForOthers = !decoration.isFromClass && scope.isPublic && returns === 'promise' && !rules.seesRequest;
  const staysObservable = returns === 'observable' && !isOutermost;
  return {
    bind(instance) {
      const run: Call = (args) => decoration.original.apply(instance, args);
      return (args) => {
        if (!isRouteCall(args, arity)) return isCachedForOthers ? (async () => read(run, args))() : run(args);
        return staysObservable ? observe(() => respond(instance, run, args)) : respond(instance, run, args);
      };
    },
    start: (instance) =>
      method.warm(instance, (args) => read((held) => decoration.original.apply(instance, held), args)),
  };
}
