import type { Type } from '@nestjs/common';
import type { CachePolicy } from '../../core/policy/policy-options.js';
import type { OrText } from '../../support/rules.js';
import type { CacheScope } from '../http/scope.js';
import { declareCacheable } from './class-cacheable.js';
import { decorate } from './decoration.js';
import type { ArgumentsOf, ArgumentLists, Asynchronous, DecoratorOf, ResultOf } from './method-types.js';

/* eslint-disable @typescript-eslint/no-explicit-any -- outside a class there is no method to take the types from */

/** The options of `@Cacheable`. */
export interface CacheableOptions<
  Result = any,
  Args extends readonly unknown[] = any[],
  Self = any,
> extends CachePolicy<Result, Args> {
  /** By default made of the class, the method and the arguments. Not on a class. */
  key?: string | ((...args: Args) => string);
  /** `false` calls the method without the cache. */
  when?: (...args: Args) => boolean;
  /** Which callers share a route's or resolver's cached result. By default `'private'`. */
  scope?: CacheScope;
  /**
   * On a `'public'` GET route: answers repeated anonymous requests at the HTTP server, before middleware, guards, pipes
   * and interceptors. A route with a guard needs `{ skipGuards: true }`. `{ ignoreReads: true }` says that the app
   * reads the caller's address and neutral headers only to log or to count, so that callers still share a response.
   */
  edge?: boolean | string | OrText<{ skipGuards?: boolean; ignoreReads?: boolean }>;
  /** The argument lists to load at start-up. Not on a class. */
  warm?: (self: Self) => ArgumentLists<Readonly<Args>>;
}

type OptionsFor<Self, Method> = NoInfer<CacheableOptions<ResultOf<Method>, ArgumentsOf<Method>, Self>>;
type OnClass = (controller: abstract new (...args: any[]) => unknown) => void;

/**
 * Caches the result of a route or resolver, which may be synchronous, for the callers that `scope` names. On a
 * controller, it caches each GET route that has no cache decorator of its own.
 */
export function Cacheable<Self = any, Method = unknown>(
  options: OptionsFor<Self, Method> & { scope: CacheScope },
): OnClass & DecoratorOf<Self, Method>;
/**
 * Caches a method's result. However many callers miss it, on however many instances, the method runs once. On a
 * controller, it caches each GET route that has no cache decorator of its own.
 */
export function Cacheable<Self = any, Method = unknown>(
  options?: OptionsFor<Self, Method>,
): OnClass & DecoratorOf<Self, Method, Asynchronous<Method>>;
export function Cacheable(options: CacheableOptions = {}): OnClass & MethodDecorator {
  const onMethod = decorate('Cacheable', options);
  return (target: object, name?: string | symbol, descriptor?: PropertyDescriptor) => {
    if (name === undefined) declareCacheable(target as Type, options);
    else onMethod(target, name, descriptor!);
  };
}
