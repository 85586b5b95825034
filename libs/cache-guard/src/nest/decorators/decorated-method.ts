import { from, isObservable } from 'rxjs';
import type { LoadContext } from '../../core/model/parent-load.js';
import type { ParsedPolicy } from '../../core/policy/policy-options.js';
import type { Policy } from '../../core/policy/policy.js';
import type { Rules } from '../../support/rules.js';
import { metadataOf, stableName, traitText } from '../../values/classes/schema.js';
import { digest } from '../../values/digest.js';
import type { CacheGuardApp } from '../app.js';
import { describeMethod, type MethodInfo } from '../internals/method-info.js';
import type { Provider, Providers } from '../internals/providers.js';
import { CACHE_INTERCEPTOR, interceptorsOf } from '../internals/route-metadata.js';
import { misuse } from '../misuse.js';
import type { Call, Decoration } from './decoration.js';
import { collect, Emissions, observe, onLastValue, untilAborted } from './observables.js';

const NOT_ASYNC =
  'the cache returns a Promise, and this method does not return one. Make it async, or declare its return ' +
  'type as Observable and import that class without `import type`';

const DIGEST_LENGTH = 12;
/** These have no bearing on what is stored, and are often tuned for each machine. */
const TUNING = ['memory', 'concurrency', 'queue', 'rateLimit', 'breaker', 'timeout', 'maxWait', 'verify'];

/** A method with one of this library's decorators, on one provider of one app. */
export class DecoratedMethod {
  readonly info: MethodInfo;
  /** `@Decorator on Class.method`, for messages. */
  readonly where: string;
  /** `Class.method`. */
  private readonly name: string;
  /** Set once a call has returned no Promise. Later calls throw at once, so no caller takes a Promise for `true`. */
  private isSynchronous = false;

  constructor(
    readonly app: CacheGuardApp,
    readonly provider: Provider,
    readonly decoration: Decoration,
  ) {
    this.info = describeMethod(provider.type, decoration.name, decoration.prototype);
    this.name = `${provider.type.name}.${String(decoration.name)}`;
    this.where = `@${decoration.decorator} on ${decoration.isFromClass ? 'the class of ' : ''}${this.name}`;
  }

  /** The policy of its entries, which are stored with the digest of its code and of the options as `given`. */
  policyOf(options: ParsedPolicy, known: Rules, given: object = options): Policy {
    return this.app.cache.policy(onLastValue(options), this.where, this.name, known, digestOf(this, given));
  }

  /** Throws for a provider's method that is declared to return neither a Promise nor an Observable. */
  requireAsync(): void {
    const { role, returns } = this.info;
    if (role === 'provider' && (returns === 'value' || returns === 'stream')) throw misuse(this.where, NOT_ASYNC);
  }

  /** Calls the undecorated method. A provider's must return a Promise or a declared Observable. */
  call(instance: object, args: readonly unknown[]): unknown {
    const { role, returns } = this.info;
    const result = this.decoration.original.apply(instance, args as unknown[]);
    // Nest awaits whatever a handler returns.
    if (role !== 'provider' || isThenable(result) || (returns === 'observable' && isObservable(result))) return result;
    this.isSynchronous = true;
    throw misuse(this.where, NOT_ASYNC);
  }

  /** The value to store: what the method resolves to, or what its Observable emits. */
  async load(instance: object, args: readonly unknown[], context?: LoadContext): Promise<unknown> {
    const { role, returns } = this.info;
    const result = await this.call(instance, args);
    const isEmitter = isObservable(result) && (role !== 'provider' || returns === 'observable');
    if (!isEmitter) return result;
    return collect(context ? untilAborted(result, context.signal) : result);
  }

  /** Adapts a call that resolves to a stored value to the method's return type: a Promise or an Observable. */
  withReturnType(call: Call): Call {
    const { role, returns } = this.info;
    if (returns === 'observable') return (args) => observe(() => call(args));
    if (role !== 'provider') return (args) => replayed(call(args));
    if (returns === 'promise') return call;
    return (args) => {
      if (this.isSynchronous) throw misuse(this.where, NOT_ASYNC);
      return call(args);
    };
  }

  /** Applies a `key` option that names one entry. */
  keyFrom(key: string | ((...args: unknown[]) => string), args: readonly unknown[]): string {
    const given: unknown = typeof key === 'string' ? key : key(...args);
    if (typeof given === 'string') return given;
    throw misuse(this.where, `"key" returned a value of type ${typeof given}. Return a string`);
  }
}

/** Whether `await` would wait for it. */
export function isThenable(value: unknown): value is PromiseLike<unknown> {
  return typeof (value as PromiseLike<unknown> | undefined)?.then === 'function';
}

/** Nest subscribes to an Observable that a handler's Promise resolves to. */
function replayed(result: unknown): unknown {
  return isThenable(result)
    ? result.then((stored) => (stored instanceof Emissions ? from(stored.values) : stored))
    : result;
}

type MethodOfApp = Pick<DecoratedMethod, 'app' | 'provider' | 'info'>;

/**
 * The digest of a cached method's code, which its entries are stored with. `settings` is what else shapes them.
 * Undefined under a `version`, with which the app itself says when its entries are out of date.
 */
function digestOf({ app, provider, info }: MethodOfApp, settings: object): string | undefined {
  if (app.version !== undefined) return undefined;
  // The defaults that decide what is stored, and for how long.
  const { ttl, logicalTtl, notFoundTtl, tags, unless, scope } = app.defaults;
  // Entries from before tracking was turned on do not depend on their rows.
  const track = app.cache.tracking.isOn ? (app.defaults.track ?? true) : undefined;
  const options = Object.entries({ ttl, logicalTtl, notFoundTtl, tags, unless, scope, track, ...settings })
    .filter(([name, value]) => value !== undefined && !TUNING.includes(name))
    .map(([name, value]) => `${name}:${traitText(value)}`);
  // With its label, or two classes that swap their names, and so their keys, would accept each other's entries.
  const place = [provider.label ?? '', String(info.name), info.overridden ? info.type.name : ''].map(stableName);
  return digest(JSON.stringify([place, provider.code, options.sort()])).slice(0, DIGEST_LENGTH);
}

/** The same for a route that the interceptor caches. Its result has passed the pipes and the inner interceptors. */
export function digestOfIntercepted(route: MethodOfApp, providers: Providers): string | undefined {
  const { app, info } = route;
  const interceptors = interceptorsOf(app.config, info);
  const inner = interceptors.slice(interceptors.findIndex((type) => CACHE_INTERCEPTOR in type) + 1);
  return digestOf(route, {
    params: info.params,
    interceptors: inner.map((type) => providers.codeOfEnhancer(type)),
    decorators: [...metadataOf(info.type), ...metadataOf(info.method)],
  });
}
