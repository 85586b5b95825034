import type { PerIdPolicy } from '../per-id-policy.js';
import type { CacheableOptions } from './cacheable.decorator.js';
import { decorate } from './decoration.js';
import type { ArgumentsOf, Asynchronous, DecoratorOf, ResultOf } from './method-types.js';

/* eslint-disable @typescript-eslint/no-explicit-any -- outside a class there is no method to take the types from */

/** The arguments of a batch method, with one id in place of the array. */
type ForOne<Args> = Args extends readonly [readonly (infer Id)[], ...infer Rest] ? [id: Id, ...Rest] : any[];

type ValueOf<Result> = Result extends ReadonlyMap<any, infer Value> ? Value : any;

type Batch<Method> = [ArgumentsOf<Method>[0], ResultOf<Method>] extends [readonly any[], ReadonlyMap<any, any>]
  ? Asynchronous<Method>
  : { '@CacheableMany needs a method from an array of ids to a Map': never };

/** The options of `@CacheableMany`. The policy's functions are given one value and its id. */
export interface CacheableManyOptions<Value = any, Args extends readonly unknown[] = any[], Self = any>
  extends PerIdPolicy<Value, ForOne<Args>>, Pick<CacheableOptions<unknown, Args, Self>, 'when' | 'scope' | 'warm'> {
  /** The key of one id. By default made of the class, the method, the id and the other arguments. */
  key?: (...args: ForOne<Args>) => string;
}

/** Caches each value of a method from an array of ids to a Map. The method gets only the ids that missed. */
export function CacheableMany<Self = any, Method = unknown>(
  options: NoInfer<CacheableManyOptions<ValueOf<ResultOf<Method>>, ArgumentsOf<Method>, Self>> = {},
): DecoratorOf<Self, Method, Batch<Method>> {
  return decorate('CacheableMany', options) as DecoratorOf<Self, Method>;
}
