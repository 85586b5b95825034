import { catchError, concat, defer, finalize, from, ignoreElements, isObservable, tap, type Observable } from 'rxjs';
import type { BloomId } from '../../bloom/bloom-filter.js';
import { messageOf } from '../../support/errors.js';
import { is, MOST_ITEMS, parseOptions, rules, type Rule } from '../../support/rules.js';
import { misuse } from '../misuse.js';
import type { DecoratedMethod } from './decorated-method.js';
import {
  decorate,
  type ArgumentsOf,
  type Asynchronous,
  type DecoratorOf,
  type MethodHandler,
  type ResultOf,
} from './decoration.js';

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

/** Which filter a created row is added to. */
export interface AddTo<Result = unknown> {
  bloom: string;
  id: (result: Result) => BloomId | readonly BloomId[];
}

/** The rule for the `addTo` option. */
export const ADD_TO_RULE: Rule = is.object({ bloom: is.text, id: is.function }, ['bloom', 'id']);

const RULES = rules({
  key: is.either(is.text, is.texts, is.function),
  tags: is.either(is.texts, is.function),
  all: is.boolean,
  addTo: ADD_TO_RULE,
});

/** Invalidates for one call, given the method's result if it had one. Never rejects. */
type Evict = (outcome?: { result: unknown }) => Promise<unknown>;

/** Invalidates when the method has ended; also when it threw, since it may have written. */
export function CacheEvict<Method = unknown>(
  options: NoInfer<CacheEvictOptions<ResultOf<Method>, ArgumentsOf<Method>>>,
): DecoratorOf<object, Method, Asynchronous<Method>> {
  return decorate('CacheEvict', options, prepare);
}

function prepare(method: DecoratedMethod): MethodHandler {
  const { app, decoration, info, where } = method;
  const options = parseOptions<CacheEvictOptions>(decoration.options, RULES, where);
  if (!options.key && !options.tags && !options.all && !options.addTo) {
    throw misuse(where, 'it names nothing to evict. Give it "key", "tags", "all" or "addTo"');
  }
  method.requireAsync();

  function callAndEvict(instance: object, args: unknown[]): unknown {
    const evict = evictionOf(method, options, args);
    let returned: unknown;
    try {
      returned = method.call(instance, args);
    } catch (error) {
      // It may have written before it threw. Nest awaits a handler, so there the error can wait for the eviction.
      const evicted = evict();
      if (info.role === 'provider') throw error;
      const failed = evicted.then(() => Promise.reject(error));
      return info.returns === 'observable' ? from(failed) : failed;
    }
    if (isObservable(returned)) return afterObservable(method, returned, evict);
    return afterPromise(method, returned, evict).finally(app.evictions.add(where, evict));
  }

  return { bind: (instance) => (args) => app.units.write(() => callAndEvict(instance, args)) };
}

async function afterPromise(method: DecoratedMethod, returned: unknown, evict: Evict): Promise<unknown> {
  let result: unknown;
  try {
    result = await returned;
  } catch (error) {
    await evict();
    throw error;
  }
  // An Observable does its work only when it is subscribed to.
  if (isObservable(result)) return afterObservable(method, result, evict);
  await evict({ result });
  return result;
}

function afterObservable(
  { app, where }: DecoratedMethod,
  source: Observable<unknown>,
  evict: Evict,
): Observable<unknown> {
  return defer(() => {
    const end = app.evictions.add(where, evict);
    let outcome: { result: unknown } | undefined;
    let evicted: Promise<unknown> | undefined;
    const evictOnce = (): Promise<unknown> => (evicted ??= evict(outcome).finally(end));
    const emitted = source.pipe(
      tap((result) => (outcome = { result })),
      catchError((error: unknown) => evictOnce().then(() => Promise.reject(error))),
    );
    // A subscriber that takes only the first value, or unsubscribes, never reaches the eviction at the end.
    return concat(emitted, defer(evictOnce).pipe(ignoreElements())).pipe(finalize(() => void evictOnce()));
  });
}

function evictionOf(method: DecoratedMethod, { key, tags, all, addTo }: CacheEvictOptions, args: unknown[]): Evict {
  // Before the method runs, since it may change its arguments: TypeORM's `remove` clears the id.
  let keys: string | readonly string[] = [];
  void attempt(method, 'key', () => void (keys = typeof key === 'function' ? key(...args) : key!));

  return (outcome) => {
    const tagsNow = (): readonly string[] => (typeof tags === 'function' ? tags(outcome?.result, ...args) : tags!);
    return Promise.all([
      addTo && outcome && addToFilter(method, addTo, outcome.result),
      key && attempt(method, 'key', () => evictNamed(method, 'delete', keys)),
      tags && attempt(method, 'tags', () => evictNamed(method, 'tag', tagsNow())),
      all && attempt(method, 'all', () => method.app.cache.clear()),
    ]);
  };
}

/** The write has happened, so a list that is too long cannot be refused. Clearing the cache covers it. */
function evictNamed(
  { app: { cache }, where }: DecoratedMethod,
  kind: 'delete' | 'tag',
  names: string | readonly string[],
): Promise<unknown> {
  if (!Array.isArray(names) || names.length <= MOST_ITEMS) return cache.invalidate(kind, names);
  const problem = `${where} named ${names.length} keys or tags, and the limit is ${MOST_ITEMS}`;
  cache.log.warnOnce(`size of ${where}`, `${problem}, so the whole cache is cleared. Use a wider tag.`);
  return cache.clear();
}

/** Applies the `addTo` option of `@CacheEvict` and `@CachePut`. Never rejects. */
export function addToFilter(method: DecoratedMethod, { bloom, id }: AddTo, result: unknown): Promise<void> {
  return attempt(method, 'addTo', async () => {
    const [filter, ids] = [method.app.cache.filters.get(bloom), [id(result)].flat()];
    // The rows exist by now, so no list is too long.
    for (let from = 0; from < ids.length; from += MOST_ITEMS) await filter.add(ids.slice(from, from + MOST_ITEMS));
  });
}

/** Applies one option, and logs its error. Throwing it would hide the method's own outcome and skip the other options. */
export async function attempt({ app, where }: DecoratedMethod, option: string, action: () => unknown): Promise<void> {
  try {
    await action();
  } catch (error) {
    app.cache.log.warnOnce(`${option} of ${where}`, `${where} could not apply "${option}": ${messageOf(error)}`);
  }
}
