import type { BatchLoader } from '../../core/model/request.js';
import { checkListSize } from '../../support/rules.js';
import type { Call } from '../decorators/decoration.js';
import type { MethodHandler, DecoratedMethod } from '../discovery/decorated-method.js';
import { requestSource } from '../internals/request-inputs.js';
import { requestIn } from '../http/scope.js';
import { misuse } from '../misuse.js';
import { CachedMethod } from './cached-method.js';
import { lastOf } from './observables.js';
import { READ_MANY_RULES } from './options.js';

/** Implements `@CacheableMany`. */
export function prepareCacheableMany(decorated: DecoratedMethod): MethodHandler {
  if (decorated.info.role === 'route' || decorated.info.role === 'resolver') {
    throw misuse(decorated.where, 'a Map of ids is no response. Move it to the provider that this method reads from');
  }
  const method = new CachedMethod(decorated, READ_MANY_RULES);
  return {
    bind: (instance) => method.invoker.shaped(readerOf(method, instance)),
    start: (instance) => method.warm(instance, readerOf(method, instance)),
  };
}

function readerOf(method: CachedMethod, instance: object): Call {
  const { cache, policy, invoker, decorated } = method;
  return async (args) => {
    const [ids, ...rest] = args;
    if (!Array.isArray(ids)) throw misuse(decorated.where, 'its first argument is not an array. Pass the ids as one');
    checkListSize(ids.length, decorated.where);
    const source = method.sourceFor(instance);
    const scoped = method.scope.variantOf(source);
    const bypass = method.bypassOf(scoped, args);
    const keys = bypass ? undefined : new Map(ids.map((id) => [id, method.keyOf([id, ...rest])]));
    if (scoped === undefined || !keys || [...keys.values()].includes(undefined)) {
      // Hits and misses are counted for each id too.
      new Set(ids).forEach(() => cache.bypassed(policy, bypass ?? 'key'));
      return invoker.load(instance, args);
    }

    const distinct = [...keys.keys()];
    const request = requestIn(source);
    const loader: BatchLoader = (missing, context, held) =>
      method.scope.load(request, context, () => invoker.load(instance, [missing, ...held], context).then(lastOf));
    const options = request && { request: requestSource(request, cache.codec) };
    const slots = await cache.values(distinct, (id) => keys.get(id)!, scoped, policy, loader, rest, options);
    const found = new Map<unknown, unknown>();
    slots.forEach((value, index) => value !== undefined && found.set(distinct[index], value));
    return found;
  };
}
