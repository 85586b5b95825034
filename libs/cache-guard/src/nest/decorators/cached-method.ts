import { NotFoundException, RequestMethod } from '@nestjs/common';
import type { BloomId } from '../../bloom/bloom-filter.js';
import type { Cache } from '../../core/cache.js';
import { POLICY_RULES, type ParsedPolicy } from '../../core/policy/policy-options.js';
import type { Policy } from '../../core/policy/policy.js';
import { messageOf } from '../../support/errors.js';
import { is, rules, type Rules, parseOptions } from '../../support/rules.js';
import type { ValueCodec } from '../../values/codec.js';
import { hiddenText, argumentsKey } from '../../values/keys.js';
import { onLastValue } from './observables.js';
import { credentialInPath, namesCredential } from '../http/credentials.js';
import { SCOPE_RULE, type CacheScope, Scope, isPrivate, SCOPED_PARAMS } from '../http/scope.js';
import { takesContext, sendsOwnResponse } from '../internals/extra-params.js';
import { PARAM, type MethodInfo, takes } from '../internals/method-info.js';
import { describeRoute } from '../internals/route-metadata.js';
import { misuse } from '../misuse.js';
import { type DecoratedMethod, digestOf, Invoker } from './decorated-method.js';

type OfArguments<T> = (...args: readonly unknown[]) => T;
type ArgumentLists = Iterable<unknown[]> | AsyncIterable<unknown[]>;

/** The options of `@Cacheable` and `@CacheableMany`, once they have been checked. */
export interface ReadOptions extends ParsedPolicy {
  key?: string | OfArguments<string>;
  when?: OfArguments<boolean>;
  scope?: CacheScope;
  edge?: boolean | { skipGuards?: boolean; ignoreReads?: boolean };
  warm?: (self: object) => ArgumentLists | Promise<ArgumentLists>;
}

/** Which filter a created row is added to. */
export interface AddTo<Result = unknown> {
  bloom: string;
  id: (result: Result) => BloomId | readonly BloomId[];
}

/** The options of `@CachePut`, once they have been checked. */
export interface PutOptions extends ParsedPolicy {
  key: string | OfArguments<string>;
  addTo?: AddTo;
}

/** The options of `@CacheEvict`, once they have been checked. */
export interface EvictOptions {
  key?: string | readonly string[] | OfArguments<string | readonly string[]>;
  tags?: readonly string[] | OfArguments<readonly string[]>;
  all?: boolean;
  addTo?: AddTo;
}

const key = is.either(is.text, is.function);
const addTo = is.object({ bloom: is.text, id: is.function }, ['bloom', 'id']);
const edge = is.either(is.boolean, is.object({ skipGuards: is.boolean, ignoreReads: is.boolean }));
const reading = rules({ key, when: is.function, scope: SCOPE_RULE, warm: is.function }, POLICY_RULES);

/** The validation rules for `@Cacheable`. */
export const READ_RULES: Rules = rules({ edge }, reading);

/** The validation rules for `@CacheableMany`. */
export const READ_MANY_RULES: Rules = rules({ key: is.function }, reading);

/** The validation rules for `@CachePut`. */
export const PUT_RULES: Rules = rules({ key, addTo }, POLICY_RULES);

/** The validation rules for `@CacheEvict`. */
export const EVICT_RULES: Rules = rules({
  key: is.either(is.text, is.texts, is.function),
  tags: is.either(is.texts, is.function),
  all: is.boolean,
  addTo,
});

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

const MOST_REMEMBERED = 10_000;
const LONGEST_REMEMBERED = 64;

/** The default keys of one method of one provider. */
export class DefaultKeys {
  private readonly prefix: string;
  private readonly hidesArguments: boolean;
  // Joining and hashing a new string costs as much as the rest of a hit, and most methods take one id.
  private readonly remembered = new Map<unknown, string>();

  constructor(
    label: string,
    info: MethodInfo,
    private readonly codec: ValueCodec,
  ) {
    const version = info.overridden ? `${info.type.name}.` : '';
    this.prefix = `${label}.${version}${String(info.name)}:`;
    this.hidesArguments = mayTakeSecrets(info);
  }

  /** Throws for an argument that cannot be serialised into a unique key. */
  of(args: readonly unknown[]): string {
    const id = args[0];
    if (args.length !== 1 || !isSmallId(id)) return this.build(args);
    let key = this.remembered.get(id);
    if (key === undefined) {
      if (this.remembered.size >= MOST_REMEMBERED) this.remembered.clear();
      this.remembered.set(id, (key = this.build(args)));
    }
    return key;
  }

  private build(args: readonly unknown[]): string {
    if (this.hidesArguments) return this.prefix + hiddenText(argumentsKey(args, this.codec));
    return argumentsKey(args, this.codec, this.prefix);
  }
}

/** Zero is left out, since a Map treats 0 and -0 as one key. */
function isSmallId(id: unknown): boolean {
  return typeof id === 'string' ? id.length <= LONGEST_REMEMBERED : typeof id === 'number' && id !== 0;
}

/** Headers, queries, sessions, users and a field's parent row may hold one, and so may what is named like one. */
function mayTakeSecrets(info: MethodInfo): boolean {
  const { role, params } = info;
  const shown: number[] = [PARAM.payload, PARAM.path, PARAM.host];
  if (role === 'route' && credentialInPath(info)) return true;
  if (params.length === 0) return role === 'resolver';
  const isNamedSo = (data: unknown): boolean => typeof data === 'string' && data !== 'key' && namesCredential(data);
  return params.some(({ type, data }) => !shown.includes(type) || isNamedSo(data));
}

/** The HTTP methods that may carry a search in their body. */
const SEARCHES = ['POST', 'SEARCH', 'QUERY'];

/** What each check is given. `scope` has the module's default applied. */
interface Subject extends DecoratedMethod {
  options: ReadOptions;
  policy: Policy;
  scope: CacheScope | undefined;
}

/** A check returns the problem and how to fix it, if there is one. */
type Check = (subject: Subject) => string | false | undefined;

const isRead: Check = ({ info: { role, verb }, options }) => {
  const name = verb === undefined ? '' : RequestMethod[verb];
  const cure = 'Use @CacheEvict or @CachePut here, or cache the provider that it reads from';
  if (role === 'unknown') {
    return 'its decorators make it a handler of a kind or version that is not supported, so its callers cannot be told apart. Cache the provider that it reads from';
  }
  if (role === 'mutation') return `a hit would skip this mutation. ${cure}`;
  if (role === 'event') return `a hit would skip this event handler. ${cure}`;
  if (role === 'subscription') return 'a subscription never completes. Cache the provider that it reads from';
  if (role !== 'route' || name === 'GET') return false;
  if (!SEARCHES.includes(name)) return `a hit would skip this ${name} route; only GET is cached. ${cure}`;
  return !options.key && `a hit would skip this ${name} route. If it only searches, give it a "key". Else: ${cure}`;
};

const returnsItsBody: Check = ({ info }) => {
  if (info.role !== 'route') return false;
  if (sendsOwnResponse(info) || takes(info, PARAM.next)) {
    return 'with @Res() or @Next() the route sends its own response. Return the body, and use @Res({ passthrough: true })';
  }
  const isStream = info.returns === 'stream' || describeRoute(info).isSse;
  return isStream && 'a stream (@Sse, StreamableFile) can be read only once. Cache the provider that it reads from';
};

const hasUsableKey: Check = ({ info, options: { key }, scope }) => {
  const { role, params, arity } = info;
  const isPrivateRoute = role === 'route' && isPrivate(scope);
  if (key === undefined && takesContext(info) && !isPrivateRoute) {
    return 'a request, response or context is among its arguments, and cannot be part of a key. Give it a "key"';
  }
  // The response is not an input, and a private scope tells requests and sessions apart by itself.
  const needNoKey = isPrivateRoute ? SCOPED_PARAMS : role === 'route' ? [PARAM.response] : [];
  const inputs = arity - params.filter(({ type }) => needNoKey.includes(type)).length;
  return (
    typeof key === 'string' &&
    inputs > 0 &&
    'its "key" is a constant, so calls with different arguments would share one result. Make it a function of them'
  );
};

const hasUsableScope: Check = ({ info: { role }, provider, options: { scope } }) => {
  if (role === 'route' || role === 'resolver') return false;
  if (provider.perRequest) {
    return (
      scope === undefined &&
      `its class is request-scoped, so its result may depend on the caller. Set "scope": 'private', 'public' or a function of the request`
    );
  }
  return (
    (scope ?? 'public') !== 'public' &&
    'there is no request here for "scope" to look at. Pass the caller as an argument, or set the module\'s "partition"'
  );
};

const needsNoFinishedRequest: Check = ({ info, provider, options, policy, scope }) => {
  const timed = options.warm ? '"warm"' : policy.strategy === 'refresh-ahead' && "'refresh-ahead'";
  const background = timed || (policy.strategy === 'logical' && "the 'logical' strategy");
  const late = background || (policy.softTimeoutMs !== undefined && '"softTimeout"');
  const takesResponse = info.role === 'route' && takes(info, PARAM.response);
  if (late && (takesResponse || provider.perRequest)) {
    const need = takesResponse ? 'it takes @Res' : 'its class is request-scoped';
    return `${late} loads in the background, when the request has finished, but ${need}. Use strategy: 'mutex' without "warm" and "softTimeout", or cache a singleton provider that it reads from`;
  }
  const isScoped = (info.role === 'route' || info.role === 'resolver') && scope !== 'public';
  return (
    timed && isScoped && `${timed} loads without a request, so all callers must share the result. Set scope: 'public'`
  );
};

const suitsEdge: Check = ({ info, options, scope }) => {
  if (!options.edge) return false;
  if (info.role !== 'route' || info.verb !== RequestMethod.GET) return '"edge" is only for GET routes. Remove it';
  if (scope !== 'public') return `"edge" gives all callers one response. Set scope: 'public', or remove "edge"`;
  return takes(info, PARAM.ip) && `"edge" does not tell callers apart by address, but the route takes @Ip. Remove one`;
};

/** Throws for a `@Cacheable` or `@CacheableMany` that could return a wrong result on this method. */
export function checkCachedMethod(subject: Subject): void {
  for (const check of [isRead, returnsItsBody, hasUsableKey, hasUsableScope, needsNoFinishedRequest, suitsEdge]) {
    const problem = check(subject);
    if (!problem) continue;
    const wayOut = subject.decoration.isFromClass ? '. A route may have a @Cacheable of its own, or @NoCache' : '';
    throw misuse(subject.where, problem + wayOut);
  }
}
