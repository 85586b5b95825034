import { POLICY_RULES, type CachePolicy, type ParsedPolicy } from '../../core/policy/policy-options.js';
import { runPut } from '../../core/write/put.js';
import { invalidOption, is, parseOptions, rules } from '../../support/rules.js';
import { sendsOwnResponse } from '../internals/extra-params.js';
import { misuse } from '../misuse.js';
import { ADD_TO_RULE, addToFilter, attempt, type AddTo } from './cache-evict.js';
import type { DecoratedMethod } from './decorated-method.js';
import {
  decorate,
  type ArgumentsOf,
  type Asynchronous,
  type DecoratorOf,
  type MethodHandler,
  type ResultOf,
} from './decoration.js';
import { lastOf } from './observables.js';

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

const RULES = rules({ key: is.either(is.text, is.function), addTo: ADD_TO_RULE }, POLICY_RULES);

/** Stores the method's result; or deletes the key, if the method threw or another write to it overlapped. */
export function CachePut<Method = unknown>(
  options: NoInfer<CachePutOptions<ResultOf<Method>, ArgumentsOf<Method>>>,
): DecoratorOf<object, Method, Asynchronous<Method>> {
  return decorate('CachePut', options, prepare);
}

function prepare(method: DecoratedMethod): MethodHandler {
  const { app, decoration, info, where } = method;
  const options = parseOptions<ParsedPolicy & Pick<CachePutOptions, 'key' | 'addTo'>>(decoration.options, RULES, where);
  const { key, addTo } = options;
  if (key === undefined) throw invalidOption(where, 'key', key, 'it is required, to say which entry the result is');
  if (info.role === 'route' && sendsOwnResponse(info)) {
    const cure = 'Use @CacheEvict, or @Res({ passthrough: true })';
    throw misuse(where, `with @Res() the route has no result to store. ${cure}`);
  }
  const policy = method.policyOf(options, RULES);
  method.requireAsync();

  async function work(instance: object, args: unknown[]): Promise<unknown> {
    const result = await method.load(instance, args);
    if (addTo) await addToFilter(method, addTo, lastOf(result));
    return result;
  }

  function put(instance: object, args: unknown[]): Promise<unknown> {
    const target = method.keyFrom(key, args);
    const end = app.evictions.add(where, () => attempt(method, 'key', () => app.cache.invalidate('delete', target)));
    return runPut(app.cache, target, policy, args, () => work(instance, args)).finally(end);
  }

  return { bind: (instance) => method.withReturnType(async (args) => app.units.write(() => put(instance, args))) };
}
