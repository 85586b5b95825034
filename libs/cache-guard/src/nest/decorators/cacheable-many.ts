import type { BatchLoader } from '../../core/model/request.js';
import type { PerIdPolicy } from '../../core/policy/policy-options.js';
import { checkListSize, is, rules } from '../../support/rules.js';
import { requestIn } from '../http/scope.js';
import { requestSource } from '../internals/request-inputs.js';
import { misuse } from '../misuse.js';
import type { CacheableOptions } from './cacheable.js';
import { CachedMethod, hasCaller, READ_RULES } from './cached-method.js';
import type { DecoratedMethod } from './decorated-method.js';
import {
  decorate,
  type ArgumentsOf,
  type Asynchronous,
  type Call,
  type DecoratorOf,
  type MethodHandler,
  type ResultOf,
} from './decoration.js';
import { lastOf } from './observables.js';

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

const RULES = rules({ key: is.function }, READ_RULES);

/** Caches each value of a method from an array of ids to a Map. The method gets only the ids that missed. */
export function CacheableMany<Self = any, Method = unknown>(
  options: NoInfer<CacheableManyOptions<ValueOf<ResultOf<Method>>, ArgumentsOf<Method>, Self>> = {},
): DecoratorOf<Self, Method, Batch<Method>> {
  return decorate('CacheableMany', options, prepare) as DecoratorOf<Self, Method>;
}

function prepare(decorated: DecoratedMethod): MethodHandler {
  if (hasCaller(decorated.info)) {
    throw misuse(decorated.where, 'a Map of ids is no response. Move it to the provider that this method reads from');
  }
  const method = new CachedMethod(decorated, RULES);
  return {
    bind: (instance) => decorated.withReturnType(readerOf(method, instance)),
    start: (instance) => method.warm(instance, readerOf(method, instance)),
  };
}

function readerOf(method: CachedMethod, instance: object): Call {
  const { cache, policy, decorated } = method;
  return async (args) => {
    const [ids, ...rest] = args;
    if (!Array.isArray(ids)) throw misuse(decorated.where, 'its first argument is not an array. Pass the ids as one');
    checkListSize(ids.length, decorated.where);
    const source = method.sourceFor(instance);
    const variant = method.scope.variantOf(source);
    const bypass = method.bypassOf(variant, args);
    const keys = bypass ? undefined : new Map(ids.map((id) => [id, method.keyOf([id, ...rest])]));
    if (variant === undefined || !keys || [...keys.values()].includes(undefined)) {
      // Hits and misses are counted for each id too.
      new Set(ids).forEach(() => cache.bypassed(policy, bypass ?? 'key'));
      return decorated.load(instance, args);
    }

    const distinct = [...keys.keys()];
    const request = requestIn(source);
    const loader: BatchLoader = (missing, context, held) =>
      method.scope.load(request, context, () => decorated.load(instance, [missing, ...held], context).then(lastOf));
    const options = request && { request: requestSource(request, cache.codec) };
    const slots = await cache.reader.values(distinct, (id) => keys.get(id)!, variant, policy, loader, rest, options);
    const found = new Map<unknown, unknown>();
    slots.forEach((value, index) => value !== undefined && found.set(distinct[index], value));
    return found;
  };
}
