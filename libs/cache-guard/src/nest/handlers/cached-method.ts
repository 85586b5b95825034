import { NotFoundException } from '@nestjs/common';
import type { Cache } from '../../core/cache.js';
import type { Policy } from '../../core/policy/policy.js';
import { messageOf } from '../../support/errors.js';
import { parseOptions, type Rules } from '../../support/rules.js';
import type { DecoratedMethod } from '../discovery/decorated-method.js';
import { digestOf } from '../discovery/method-code.js';
import { Scope } from '../http/scope.js';
import { misuse } from '../misuse.js';
import { checkCachedMethod } from './checks.js';
import { DefaultKeys } from './default-keys.js';
import { Invoker } from './invoker.js';
import { onLastValue } from './observables.js';
import type { ReadOptions } from './options.js';

const NO_LABEL =
  'this instance is not one that a provider gave, or is a transient one with state of its own. Inject it into a singleton.';

/** A `@Cacheable` or `@CacheableMany` method of one provider, with its options checked and resolved once. */
export class CachedMethod {
  readonly cache: Cache;
  readonly options: ReadOptions;
  readonly policy: Policy;
  readonly invoker: Invoker;
  readonly scope: Scope;
  /** Undefined for an instance that belongs to no provider, since its keys could collide with another instance's. */
  private readonly defaultKeys: DefaultKeys | undefined;

  constructor(
    readonly decorated: DecoratedMethod,
    known: Rules,
  ) {
    const { app, provider, decoration, info, name, where } = decorated;
    const options = (this.options = parseOptions<ReadOptions>(decoration.options, known, where));
    const isScoped = info.role === 'route' || info.role === 'resolver';
    const scope = options.scope ?? (isScoped ? app.defaults.scope : 'public');
    const bloom = info.role === 'route' && options.bloom ? withNotFound(options.bloom) : options.bloom;

    this.cache = app.cache;
    this.policy = app.cache.policy(
      onLastValue({ ...options, bloom }),
      where,
      name,
      known,
      digestOf(decorated, options),
    );
    checkCachedMethod({ ...decorated, options, policy: this.policy, scope });
    if (this.policy.partition && provider.mentionsContext) this.policy.group.expectInputs();
    this.invoker = new Invoker(decorated);
    this.scope = new Scope(scope, app, where, provider.perRequest);
    this.defaultKeys = provider.label ? new DefaultKeys(provider.label, info, app.cache.codec) : undefined;
  }

  /** Why this call does not use the cache, as far as its scope's `variant` and `when` say. */
  bypassOf(variant: string | undefined, args: readonly unknown[]): 'scope' | 'when' | undefined {
    const { when } = this.options;
    if (variant === undefined) return 'scope';
    return when === undefined || when(...args) ? undefined : 'when';
  }

  /** The key for these arguments; undefined if they cannot be made one. The default key is made of `identifying`. */
  keyOf(args: readonly unknown[], identifying = args): string | undefined {
    const { key } = this.options;
    if (key !== undefined) return givenKey(key, args, this.decorated.where);
    if (!this.defaultKeys) return this.noKey(NO_LABEL);
    try {
      return this.defaultKeys.of(identifying);
    } catch (error) {
      return this.noKey(messageOf(error));
    }
  }

  /** What `scope` looks at, for calls on this instance that have no request among their arguments. */
  sourceFor(instance: object): unknown {
    return this.scope.isPublic ? undefined : this.decorated.provider.requestOf(instance);
  }

  /** Makes `read` load each of the argument lists that `warm` gives, once the app's providers are ready. */
  warm(instance: object, read: (args: unknown[]) => unknown): void {
    const { warm } = this.options;
    const { app, where } = this.decorated;
    if (warm === undefined) return;
    async function* calls(): AsyncIterable<() => unknown> {
      for await (const args of await warm!(instance)) {
        if (!Array.isArray(args)) throw misuse(where, '"warm" must give lists of arguments, such as [[1], [2]]');
        yield () => read(args);
      }
    }
    void app.startup.ready.then(() => this.cache.warm(this.policy, where, async () => calls()));
  }

  private noKey(reason: string): undefined {
    const { where } = this.decorated;
    this.cache.uncacheable.report(
      `key of ${where}`,
      `${where} is not cached, since ${reason} Or give the method a "key".`,
    );
    return undefined;
  }
}

/** Applies a `key` option. */
export function givenKey(key: NonNullable<ReadOptions['key']>, args: readonly unknown[], where: string): string {
  const given: unknown = typeof key === 'string' ? key : key(...args);
  if (typeof given === 'string') return given;
  throw misuse(where, `"key" returned a value of type ${typeof given}. Return a string`);
}

function withNotFound(bloom: NonNullable<ReadOptions['bloom']>): ReadOptions['bloom'] {
  const notFound = (): never => {
    throw new NotFoundException();
  };
  return { ...bloom, absent: bloom.absent ?? notFound };
}
