import type { CachePolicy } from '../../core/policy-options.js';
import { decorate } from '../binding/decoration.js';
import type { CacheScope } from '../scope/scope.js';
import type { AnyMethod, ArgumentLists, Asynchronous, DecoratorOf, ResultOf } from './method-types.js';

/* eslint-disable @typescript-eslint/no-explicit-any -- outside a class there is no method to take the types from */

/** What `@Cacheable` takes. */
export interface CacheableOptions<
  Result = any,
  Args extends readonly unknown[] = any[],
  Self = any,
> extends CachePolicy<Result, Args> {
  /** By default made of the class, the method and the arguments. */
  key?: string | ((...args: Args) => string);
  /** `false` calls the method without the cache. */
  when?: (...args: Args) => boolean;
  /** Whose answer a route or resolver gives. By default `'private'`. */
  scope?: CacheScope;
  /** The argument lists to load at start-up. */
  warm?: (self: Self) => ArgumentLists<Readonly<Args>>;
}

/**
 * Caches a method's result. However many callers miss it, on however many instances, the method runs once.
 * The method must return a Promise or an Observable, unless it is a route or resolver with a `scope`.
 */
export function Cacheable<
  Self = any,
  Method extends AnyMethod = AnyMethod,
  Scope extends CacheScope | undefined = undefined,
>(
  options: NoInfer<CacheableOptions<ResultOf<Method>, Parameters<Method>, Self>> & { scope?: Scope } = {},
): DecoratorOf<Self, Method, [Scope] extends [undefined] ? Asynchronous<Method> : unknown> {
  return decorate('Cacheable', options) as DecoratorOf<Self, Method>;
}
