import type { AddTo } from '../handlers/options.js';
import { decorate } from './decoration.js';
import type { ArgumentsOf, Asynchronous, DecoratorOf, ResultOf } from './method-types.js';

/** The options of `@CacheEvict`. */
// eslint-disable-next-line @typescript-eslint/no-explicit-any -- outside a class there is no method to take the types from
export interface CacheEvictOptions<Result = any, Args extends readonly unknown[] = any[]> {
  /** One key or several; every variant of each is removed. */
  key?: string | readonly string[] | ((...args: Args) => string | readonly string[]);
  /** The result is `undefined` where the method threw. */
  tags?: readonly string[] | ((result: Result | undefined, ...args: Args) => readonly string[]);
  /** `true` clears the namespace. */
  all?: boolean;
  /** Adds the created row's id to a Bloom filter. */
  addTo?: AddTo<Result>;
}

/** Invalidates when the method has ended; also when it threw, since it may have written. */
export function CacheEvict<Method = unknown>(
  options: NoInfer<CacheEvictOptions<ResultOf<Method>, ArgumentsOf<Method>>>,
): DecoratorOf<object, Method, Asynchronous<Method>> {
  return decorate('CacheEvict', options);
}
