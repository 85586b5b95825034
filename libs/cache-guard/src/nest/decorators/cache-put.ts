import type { CachePolicy } from '../../core/policy/policy-options.js';
import { invalidOption, parseOptions } from '../../support/rules.js';
import { lastOf, onLastValue } from './observables.js';
import { sendsOwnResponse } from '../internals/extra-params.js';
import { misuse } from '../misuse.js';
import { addToFilter, attempt } from './cache-evict.js';
import { type AddTo, givenKey, PUT_RULES, type PutOptions } from './cached-method.js';
import { type MethodHandler, type DecoratedMethod, digestOf, Invoker } from './decorated-method.js';
import { decorate, type ArgumentsOf, type Asynchronous, type DecoratorOf, type ResultOf } from './decoration.js';

/** The options of `@CachePut`. */
// eslint-disable-next-line @typescript-eslint/no-explicit-any -- outside a class there is no method to take the types from
export interface CachePutOptions<Result = any, Args extends readonly unknown[] = any[]> extends CachePolicy<
  Result,
  Args
> {
  /** The key to store the result under. */
  key: string | ((...args: Args) => string);
  /** Adds the created row's id to a Bloom filter. */
  addTo?: AddTo<Result>;
}

/** Stores the method's result; or deletes the key, if the method threw or another write to it overlapped. */
export function CachePut<Method = unknown>(
  options: NoInfer<CachePutOptions<ResultOf<Method>, ArgumentsOf<Method>>>,
): DecoratorOf<object, Method, Asynchronous<Method>> {
  return decorate('CachePut', options);
}

/** Implements `@CachePut`. */
export function preparePut(decorated: DecoratedMethod): MethodHandler {
  const { app, decoration, info, name, where } = decorated;
  const options = parseOptions<PutOptions>(decoration.options, PUT_RULES, where);
  const { key, addTo } = options;
  if (key === undefined) throw invalidOption(where, 'key', key, 'it is required, to say which entry the result is');
  if (info.role === 'route' && sendsOwnResponse(info)) {
    throw misuse(
      where,
      'with @Res() the route has no result to store. Use @CacheEvict, or @Res({ passthrough: true })',
    );
  }
  const policy = app.cache.policy(onLastValue(options), where, name, PUT_RULES, digestOf(decorated, options));
  const invoker = new Invoker(decorated);

  async function work(instance: object, args: unknown[]): Promise<unknown> {
    const result = await invoker.load(instance, args);
    if (addTo) await addToFilter(decorated, addTo, lastOf(result));
    return result;
  }

  function put(instance: object, args: unknown[]): Promise<unknown> {
    const target = givenKey(key!, args, where);
    const end = app.evictions.add(where, () => attempt(decorated, 'key', () => app.cache.delete(target)));
    return app.cache.put(target, policy, args, () => work(instance, args)).finally(end);
  }

  return { bind: (instance) => invoker.shaped(async (args) => app.units.write(() => put(instance, args))) };
}
