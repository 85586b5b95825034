import {
  concat,
  defer,
  finalize,
  from,
  ignoreElements,
  isObservable,
  tap,
  catchError,
  throwError,
  type Observable,
} from 'rxjs';
import { messageOf } from '../../support/errors.js';
import { MOST_ITEMS, parseOptions } from '../../support/rules.js';
import { misuse } from '../misuse.js';
import { type AddTo, EVICT_RULES, type EvictOptions } from './cached-method.js';
import { type MethodHandler, type DecoratedMethod, Invoker } from './decorated-method.js';
import { decorate, type ArgumentsOf, type Asynchronous, type DecoratorOf, type ResultOf } from './decoration.js';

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

/** Invalidates, given the method's result if it had one. Never rejects. */
type Evict = (outcome?: { result: unknown }) => Promise<unknown>;

/** Notes that a call is under way, until the returned function is called. */
type Begin = () => () => void;

/** Implements `@CacheEvict`. */
export function prepareEvict(decorated: DecoratedMethod): MethodHandler {
  const options = parseOptions<EvictOptions>(decorated.decoration.options, EVICT_RULES, decorated.where);
  if (!options.key && !options.tags && !options.all && !options.addTo) {
    throw misuse(decorated.where, 'it names nothing to evict. Give it "key", "tags", "all" or "addTo"');
  }
  const invoker = new Invoker(decorated);
  const { role, returns } = decorated.info;

  function callAndEvict(instance: object, args: unknown[]): unknown {
    const evict = evictionOf(decorated, options, args);
    const begin: Begin = () => decorated.app.evictions.add(decorated.where, evict);
    let returned: unknown;
    try {
      returned = invoker.call(instance, args);
    } catch (error) {
      // It may have written before it threw. Nest awaits a handler, so there the error can wait for the eviction.
      const evicted = evict();
      if (role === 'provider') throw error;
      const failed = evicted.then(() => Promise.reject(error));
      return returns === 'observable' ? from(failed) : failed;
    }
    return isObservable(returned)
      ? afterObservable(returned, evict, begin)
      : afterPromise(returned, evict, begin).finally(begin());
  }

  return { bind: (instance) => (args) => decorated.app.units.write(() => callAndEvict(instance, args)) };
}

function evictionOf(decorated: DecoratedMethod, { key, tags, all, addTo }: EvictOptions, args: unknown[]): Evict {
  const { cache } = decorated.app;
  // Before the method runs, since it may change its arguments: TypeORM's `remove` clears the id.
  let keys: string | readonly string[] | undefined;
  try {
    keys = typeof key === 'function' ? key(...args) : key;
  } catch (error) {
    keys = [];
    logFault(decorated, 'key', error);
  }
  return (outcome) =>
    Promise.all([
      addTo && outcome && addToFilter(decorated, addTo, outcome.result),
      key && attempt(decorated, 'key', () => evictNamed(decorated, 'delete', keys!)),
      tags &&
        attempt(decorated, 'tags', () =>
          evictNamed(decorated, 'invalidateTags', typeof tags === 'function' ? tags(outcome?.result, ...args) : tags),
        ),
      all && attempt(decorated, 'all', () => cache.clear()),
    ]);
}

/** The write has happened, so a list that is too long cannot be refused. Clearing the cache covers it. */
function evictNamed(
  { app: { cache }, where }: DecoratedMethod,
  way: 'delete' | 'invalidateTags',
  names: string | readonly string[],
): Promise<unknown> {
  if (!Array.isArray(names) || names.length <= MOST_ITEMS) return cache[way](names);
  const problem = `${where} named ${names.length} keys or tags, and the limit is ${MOST_ITEMS}`;
  cache.log.warnOnce(`size of ${where}`, `${problem}, so the whole cache is cleared. Use a wider tag.`);
  return cache.clear();
}

/** Logs an option's error. Throwing it would hide the method's own outcome and skip the other options. */
function logFault({ app, where }: DecoratedMethod, option: string, error: unknown): void {
  app.cache.log.warnOnce(`${option} of ${where}`, `${where} could not apply "${option}": ${messageOf(error)}`);
}

/** Applies one option, and logs its error. Never rejects. */
export async function attempt(decorated: DecoratedMethod, option: string, action: () => unknown): Promise<void> {
  try {
    await action();
  } catch (error) {
    logFault(decorated, option, error);
  }
}

/** Applies the `addTo` option of `@CacheEvict` and `@CachePut`. Never rejects. */
export function addToFilter(decorated: DecoratedMethod, { bloom, id }: AddTo, result: unknown): Promise<void> {
  return attempt(decorated, 'addTo', async () => {
    const [filter, ids] = [decorated.app.cache.bloomFilter(bloom), [id(result)].flat()];
    // The rows exist by now, so no list is too long.
    for (let from = 0; from < ids.length; from += MOST_ITEMS) await filter.add(ids.slice(from, from + MOST_ITEMS));
  });
}

async function afterPromise(returned: unknown, evict: Evict, begin: Begin): Promise<unknown> {
  let result: unknown;
  try {
    result = await returned;
  } catch (error) {
    await evict();
    throw error;
  }
  // An Observable does its work only when it is subscribed to.
  if (isObservable(result)) return afterObservable(result, evict, begin);
  await evict({ result });
  return result;
}

function afterObservable(source: Observable<unknown>, evict: Evict, begin: Begin): Observable<unknown> {
  return defer(() => {
    const end = begin();
    let outcome: { result: unknown } | undefined;
    let evicted: Promise<unknown> | undefined;
    const once = (): Promise<unknown> => (evicted ??= evict(outcome).finally(end));
    const eviction = defer(once).pipe(ignoreElements());
    const emitted = source.pipe(
      tap((result) => (outcome = { result })),
      catchError((error: unknown) =>
        concat(
          eviction,
          throwError(() => error),
        ),
      ),
    );
    // A subscriber that takes only the first value, or unsubscribes, never reaches the eviction at the end.
    return concat(emitted, eviction).pipe(finalize(() => void once()));
  });
}
