import { types } from 'node:util';
import { CacheGuardError } from '../support/errors.js';
import { checkListSize, invalidOption, is, rules } from '../support/rules.js';
import { boundKey } from '../values/keys.js';
import { NO_ARGS, type BatchLoader, type LoadContext } from './model/request.js';
import { checkedName, checkedText } from './model/cache-key.js';
import type { Change } from './model/change.js';
import type { Policies } from './policy/policies.js';
import { NO_POLICY, POLICY_RULES, type AnyPolicy } from './policy/policy-options.js';
import type { Reader } from './read/reader.js';
import type { Reloader } from './read/reloader.js';
import type { Requests } from './read/requests.js';
import type { CacheAside } from './write/cache-aside.js';
import type { Propagation } from './write/invalidator.js';
import { storedTags, type Subject } from './model/tags.js';

const BATCH_RULES = rules({ key: is.function }, POLICY_RULES);
/** How many keys `getMany` reads at once. A read under way takes far more memory than most values. */
const MOST_READS = 2000;

/** The service's reads and writes. Unlike a decorator's, their arguments and policies are checked for each call. */
export class ServiceCalls {
  constructor(
    private readonly policies: Policies,
    private readonly requests: Requests,
    private readonly reader: Reader,
    private readonly reloader: Reloader,
    private readonly aside: CacheAside,
  ) {}

  getOrLoad<T>(name: string, loader: (context: LoadContext) => T | Promise<T>, options?: AnyPolicy): Promise<T> {
    try {
      const key = checkedName(name, 'getOrLoad');
      checkLoader(loader, 'getOrLoad');
      const policy = this.policies.forCall(options ?? NO_POLICY, 'getOrLoad', name);
      return this.reader.value(key, '', policy, loader, NO_ARGS) as Promise<T>;
    } catch (error) {
      return Promise.reject(error);
    }
  }

  async getOrLoadMany<I, T>(
    ids: readonly I[],
    loader: (ids: I[], context: LoadContext) => ReadonlyMap<I, T> | Promise<ReadonlyMap<I, T>>,
    options: AnyPolicy & { key: (id: I) => string },
  ): Promise<(T | undefined)[]> {
    if (!Array.isArray(ids) || typeof loader !== 'function') {
      throw new CacheGuardError('INVALID_USAGE', 'getOrLoadMany takes an array of ids and a loader function.');
    }
    const key = (options as typeof options | undefined)?.key;
    if (typeof key !== 'function') throw invalidOption('getOrLoadMany', 'key', key, 'it must be a function of one id');
    const firstKey = ids.length > 0 ? checkedName(key(ids[0]), 'getOrLoadMany') : '';
    const policy = this.policies.forCall(options, 'getOrLoadMany', firstKey, BATCH_RULES);
    return this.reader.values(ids, key, '', policy, loader as BatchLoader, NO_ARGS) as Promise<(T | undefined)[]>;
  }

  get<T>(name: string): Promise<T | undefined> {
    try {
      const key = checkedName(name, 'get');
      return this.reader.get(key, this.policies.forCall(NO_POLICY, 'get', name)) as Promise<T | undefined>;
    } catch (error) {
      return Promise.reject(error);
    }
  }

  async getMany<T>(names: readonly string[]): Promise<(T | undefined)[]> {
    if (!Array.isArray(names)) throw new CacheGuardError('INVALID_USAGE', 'getMany takes an array of keys.');
    checkListSize(names.length, 'getMany');
    const reads = Array.from(names, (name) =>
      this.reader.prepareGet(checkedName(name, 'getMany'), this.policies.forCall(NO_POLICY, 'getMany', name)),
    );
    const values: unknown[] = [];
    for (let from = 0; from < reads.length; from += MOST_READS) {
      const slice = reads.slice(from, from + MOST_READS);
      values.push(...(await Promise.all(slice.map((read) => read()))));
    }
    return values as (T | undefined)[];
  }

  async set(name: string, value: unknown, options?: AnyPolicy): Promise<Propagation> {
    return this.aside.set(this.target(name, options, 'set'), value);
  }

  /** Nothing is written unless every key, and the policy, is good. */
  async setMany(entries: ReadonlyMap<string, unknown>, options?: AnyPolicy): Promise<Propagation> {
    if (!types.isMap(entries)) throw new CacheGuardError('INVALID_USAGE', 'setMany takes a Map from key to value.');
    checkListSize(entries.size, 'setMany');
    const writes = Array.from(entries, ([name, value]) => ({ target: this.target(name, options, 'setMany'), value }));
    return this.aside.setMany(writes);
  }

  async refresh<T>(name: string, loader: (context: LoadContext) => T | Promise<T>, options?: AnyPolicy): Promise<T> {
    const key = checkedName(name, 'refresh');
    checkLoader(loader, 'refresh');
    return this.reloader.reload(
      key,
      this.policies.forCall(options ?? NO_POLICY, 'refresh', name),
      loader,
    ) as Promise<T>;
  }

  private target(name: string, options: AnyPolicy | undefined, where: string): Subject {
    const key = checkedName(name, where);
    return this.requests.target(key, this.policies.forCall(options ?? NO_POLICY, where, name), NO_ARGS);
  }
}

/** The changes that `delete`, `expire` or `invalidateTags` is asked for. */
export function namedChanges(
  kind: Change['kind'],
  given: string | readonly string[],
  where: string = kind === 'tag' ? 'invalidateTags' : kind,
): Change[] {
  const list: readonly unknown[] = Array.isArray(given) ? given : [given];
  checkListSize(list.length, where);
  const names = Array.from(list, (name) => checkedText(name, where));
  return (kind === 'tag' ? storedTags(names) : names.map(boundKey)).map((name) => ({ kind, name }));
}

function checkLoader(loader: unknown, where: string): void {
  if (typeof loader === 'function') return;
  throw new CacheGuardError('INVALID_USAGE', `The loader of ${where} must be a function, not ${typeof loader}.`);
}
