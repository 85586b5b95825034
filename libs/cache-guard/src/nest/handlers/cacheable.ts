import type { Loader } from '../../core/model/request.js';
import type { Call } from '../decorators/decoration.js';
import type { MethodHandler, DecoratedMethod } from '../discovery/decorated-method.js';
import { requestSource } from '../internals/request-inputs.js';
import { requestIn, SHARED } from '../http/scope.js';
import { PLAIN_ARGUMENTS, splitResolverCall, type ResolverCall } from '../internals/extra-params.js';
import { prepareRoute } from './cacheable-route.js';
import { CachedMethod } from './cached-method.js';
import { READ_RULES } from './options.js';
import { ResolverInputs } from './resolver-inputs.js';

/** Reads one call's value from the cache, or calls straight through where it has no key or no variant. `source` has its request. */
type Read = (args: unknown[], variant: string | undefined, source?: unknown) => unknown;

/** Implements `@Cacheable`. */
export function prepareCacheable(decorated: DecoratedMethod): MethodHandler {
  const method = new CachedMethod(decorated, READ_RULES);
  if (decorated.info.role === 'route') return prepareRoute(method);
  return {
    bind: (instance) => (decorated.info.role === 'resolver' ? bindResolver : bindMethod)(method, instance),
    start(instance) {
      const read = readerOf(method, instance);
      method.warm(instance, (args) => read(args, SHARED));
    },
  };
}

function bindMethod(method: CachedMethod, instance: object): Call {
  const read = readerOf(method, instance);
  return method.invoker.shaped((args) => {
    try {
      const source = method.sourceFor(instance);
      return read(args, method.scope.variantOf(source), source);
    } catch (error) {
      return Promise.reject(error);
    }
  });
}

function bindResolver(method: CachedMethod, instance: object): Call {
  const { info, decoration } = method.decorated;
  const read = readerOf(method, instance);
  const inputs = new ResolverInputs(method);
  const asResolver = method.invoker.shaped(([given]) => {
    const call = given as ResolverCall;
    return read(call.args, inputs.variantOf(call), call.context);
  });
  // A call from other code has no request to take a scope from, and a synchronous method must stay synchronous.
  const isCachedForOthers = method.scope.isPublic && (info.returns === 'promise' || info.returns === 'observable');
  const asMethod: Call = isCachedForOthers
    ? bindMethod(method, instance)
    : (args) => decoration.original.apply(instance, args);
  return (args) => {
    const call = splitResolverCall(args, info);
    return call ? asResolver([call]) : asMethod(args);
  };
}

function readerOf(method: CachedMethod, instance: object): Read {
  const { cache, policy, invoker } = method;
  const { role, params } = method.decorated.info;
  const loader: Loader = (context, args) => invoker.load(instance, args, context);
  const plain = params.length === 0 ? PLAIN_ARGUMENTS[role] : undefined;
  return (args, variant, source) => {
    const bypass = method.bypassOf(variant, args);
    const key = bypass ? undefined : method.keyOf(args, plain === undefined ? args : withoutContext(args, plain));
    if (variant === undefined || key === undefined) {
      cache.bypassed(policy, bypass ?? 'key');
      return invoker.call(instance, args);
    }
    if (method.scope.isPublic) return cache.value(key, variant, policy, loader, args);
    const request = requestIn(source)!;
    const scoped: Loader = (context, held) => method.scope.load(request, context, () => loader(context, held));
    return cache.value(key, variant, policy, scoped, args, { request: requestSource(request, cache.codec) });
  };
}

/** A federation reference resolver is given no `args`, so its context comes one place earlier. */
function withoutContext(args: unknown[], plain: number): unknown[] {
  return args.slice(0, plain === PLAIN_ARGUMENTS.resolver && args.length === 3 ? 1 : plain);
}
