import type { CachePolicy } from '../../core/policy/policy-options.js';
import type { AddTo } from '../handlers/options.js';
import { decorate } from './decoration.js';
import type { ArgumentsOf, Asynchronous, DecoratorOf, ResultOf } from './method-types.js';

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
