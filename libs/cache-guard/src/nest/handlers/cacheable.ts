import type { Loader } from '../../core/model/loader.js';
import type { Call } from '../decorators/decoration.js';
import type { MethodHandler, DecoratedMethod } from '../discovery/decorated-method.js';
import { SHARED } from '../http/scope.js';
import { PLAIN_ARGUMENTS } from '../internals/context-params.js';
import { splitResolverCall } from '../internals/extra-params.js';
import { prepareRoute } from './cacheable-route.js';
import { CachedMethod } from './cached-method.js';
import { READ_RULES } from './options.js';

/** Reads one call's value from the cache, or calls straight through where it has no key or no variant. */
type Read = (args: unknown[], variant: string | undefined) => unknown;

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
      return read(args, method.variantFor(instance));
    } catch (error) {
      return Promise.reject(error);
    }
  });
}

function bindResolver(method: CachedMethod, instance: object): Call {
  const { info, decoration } = method.decorated;
  const read = readerOf(method, instance);
  const asResolver = method.invoker.shaped(([args, context]) => read(args as unknown[], method.variantOf(context)));
  // A call from other code has no request to take a scope from, and a synchronous method must stay synchronous.
  const isCachedForOthers = method.isPublic && (info.returns === 'promise' || info.returns === 'observable');
  const asMethod: Call = isCachedForOthers
    ? bindMethod(method, instance)
    : (args) => decoration.original.apply(instance, args);
  return (args) => {
    const call = splitResolverCall(args, info);
    return call ? asResolver([call.args, call.context]) : asMethod(args);
  };
}

function readerOf(method: CachedMethod, instance: object): Read {
  const { cache, policy, invoker } = method;
  const { role, params } = method.decorated.info;
  const loader: Loader = (context, args) => invoker.load(instance, args, context);
  const plain = params.length === 0 ? PLAIN_ARGUMENTS[role] : undefined;
  return (args, variant) => {
    if (variant === undefined || !method.applies(args)) return invoker.call(instance, args);
    const key = method.keyOf(args, plain === undefined ? args : withoutContext(args, plain));
    return key === undefined ? invoker.call(instance, args) : cache.value(key, variant, policy, loader, args);
  };
}

/** A federation reference resolver is given no `args`, so its context comes one place earlier. */
function withoutContext(args: unknown[], plain: number): unknown[] {
  return args.slice(0, plain === PLAIN_ARGUMENTS.resolver && args.length === 3 ? 1 : plain);
}
