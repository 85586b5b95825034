import { NotFoundException, RequestMethod } from '@nestjs/common';
import type { Cache } from '../../core/cache.js';
import { POLICY_RULES, type ParsedPolicy } from '../../core/policy/policy-options.js';
import type { Policy } from '../../core/policy/policy.js';
import { BoundedMap } from '../../support/collections.js';
import { messageOf } from '../../support/errors.js';
import { is, parseOptions, rules, type Rules } from '../../support/rules.js';
import { argumentsKey, hiddenText, unsliced } from '../../values/keys.js';
import { credentialInPath, namesCredential } from '../http/credentials.js';
import { isPrivate, Scope, SCOPE_RULE, SCOPED_PARAMS, type CacheScope } from '../http/scope.js';
import { sendsOwnResponse, takesContext } from '../internals/extra-params.js';
import { PARAM, takes, type MethodInfo } from '../internals/method-info.js';
import type { Provider } from '../internals/providers.js';
import { describeRoute } from '../internals/route-metadata.js';
import { misuse } from '../misuse.js';
import type { DecoratedMethod } from './decorated-method.js';
import type { Call } from './decoration.js';

const NO_LABEL =
  'this instance is not one that a provider gave, or is a transient one with state of its own. Inject it into a singleton.';

const MOST_REMEMBERED = 10_000;
const LONGEST_REMEMBERED = 64;

/** The HTTP methods that may carry a search in their body. */
const SEARCHES = ['POST', 'SEARCH', 'QUERY'];

type ArgumentLists = Iterable<unknown[]> | AsyncIterable<unknown[]>;

/** The options of `@Cacheable` and `@CacheableMany`, once they have been checked. */
interface ReadOptions extends ParsedPolicy {
  key?: string | ((...args: unknown[]) => string);
  when?: (...args: unknown[]) => boolean;
  scope?: CacheScope;
  edge?: boolean | { skipGuards?: boolean; ignoreReads?: boolean };
  warm?: (self: object) => ArgumentLists | Promise<ArgumentLists>;
}

/** The rules for the options that `@Cacheable` and `@CacheableMany` share. */
export const READ_RULES: Rules = rules(
  { key: is.either(is.text, is.function), when: is.function, scope: SCOPE_RULE, warm: is.function },
  POLICY_RULES,
);

/** A `@Cacheable` or `@CacheableMany` method of one provider, with its options checked and resolved once. */
export class CachedMethod {
  readonly cache: Cache;
  readonly options: ReadOptions;
  readonly policy: Policy;
  readonly scope: Scope;
  /** Starts the default keys. An instance of no provider has none, since its keys could collide with another's. */
  private readonly prefix: string | undefined;
  private readonly hidesArguments: boolean;
  // Joining and hashing a new string costs as much as the rest of a hit, and most methods take one id.
  private readonly keysById = new BoundedMap<unknown, string>(MOST_REMEMBERED);

  constructor(
    readonly decorated: DecoratedMethod,
    known: Rules,
  ) {
    const { app, provider, decoration, info, where } = decorated;
    const options = (this.options = parseOptions<ReadOptions>(decoration.options, known, where));
    const scope = options.scope ?? (hasCaller(info) ? app.defaults.scope : 'public');
    const bloom = info.role === 'route' && options.bloom ? withNotFound(options.bloom) : options.bloom;
    this.cache = app.cache;
    this.policy = decorated.policyOf({ ...options, bloom }, known, options);

    for (const check of [isRead, returnsItsBody, hasUsableKey, hasUsableScope, needsNoFinishedRequest, suitsEdge]) {
      const problem = check({ info, provider, options, policy: this.policy, scope });
      const wayOut = decoration.isFromClass ? '. A route may have a @Cacheable of its own, or @NoCache' : '';
      if (problem) throw misuse(where, problem + wayOut);
    }
    decorated.requireAsync();

    if (this.policy.partition && provider.mentionsContext) this.policy.group.expectInputs();
    this.scope = new Scope(scope, app, where, provider.perRequest);
    const owner = info.overridden ? `${info.type.name}.` : '';
    this.prefix = provider.label ? `${provider.label}.${owner}${String(info.name)}:` : undefined;
    this.hidesArguments = mayTakeSecrets(info);
  }

  /** Why this call does not use the cache, as far as its scope's `variant` and `when` say. */
  bypassOf(variant: string | undefined, args: readonly unknown[]): 'scope' | 'when' | undefined {
    const { when } = this.options;
    if (variant === undefined) return 'scope';
    return when === undefined || when(...args) ? undefined : 'when';
  }

  /** The key for these arguments; undefined if they cannot be made one. The default key is made of `identifying`. */
  keyOf(args: readonly unknown[], identifying = args): string | undefined {
    if (this.options.key !== undefined) return this.decorated.keyFrom(this.options.key, args);
    const id = identifying[0];
    if (identifying.length !== 1 || !isSmallId(id)) return this.defaultKey(identifying);
    let key = this.keysById.get(id);
    if (key === undefined) {
      const remembered = unsliced(id);
      key = this.defaultKey([remembered]);
      if (key !== undefined) this.keysById.set(remembered, key);
    }
    return key;
  }

  /** What `scope` looks at, for calls on this instance that have no request among their arguments. */
  sourceFor(instance: object): unknown {
    return this.scope.isPublic ? undefined : this.decorated.provider.requestOf(instance);
  }

  /** Makes `read` load each of the argument lists that `warm` gives, once the app's providers are ready. */
  warm(instance: object, read: Call): void {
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

  private defaultKey(args: readonly unknown[]): string | undefined {
    const { prefix, cache } = this;
    if (prefix === undefined) return this.noKey(NO_LABEL);
    try {
      if (this.hidesArguments) return prefix + hiddenText(argumentsKey(args, cache.codec));
      return argumentsKey(args, cache.codec, prefix);
    } catch (error) {
      return this.noKey(messageOf(error));
    }
  }

  private noKey(reason: string): undefined {
    const { where } = this.decorated;
    const message = `${where} is not cached, since ${reason} Or give the method a "key".`;
    this.cache.uncacheable(`key of ${where}`, message);
    return undefined;
  }
}

/** Whether Nest calls the method for a request, so that it has callers to keep apart. */
export function hasCaller({ role }: MethodInfo): boolean {
  return role === 'route' || role === 'resolver';
}

/** Zero is left out, since a Map treats 0 and -0 as one key. */
function isSmallId(id: unknown): boolean {
  return typeof id === 'string' ? id.length <= LONGEST_REMEMBERED : typeof id === 'number' && id !== 0;
}

/** Headers, queries, sessions, users and a field's parent row may hold a secret, as may a parameter named like one. */
function mayTakeSecrets(info: MethodInfo): boolean {
  const { role, params } = info;
  const shown: number[] = [PARAM.payload, PARAM.path, PARAM.host];
  if (role === 'route' && credentialInPath(info)) return true;
  if (params.length === 0) return role === 'resolver';
  const isNamedSo = (data: unknown): boolean => typeof data === 'string' && data !== 'key' && namesCredential(data);
  return params.some(({ type, data }) => !shown.includes(type) || isNamedSo(data));
}

function withNotFound(bloom: NonNullable<ReadOptions['bloom']>): ReadOptions['bloom'] {
  const notFound = (): never => {
    throw new NotFoundException();
  };
  return { ...bloom, absent: bloom.absent ?? notFound };
}

/** A check at start-up. For a use that could give a wrong result, it returns the problem and how to fix it. */
type Check = (use: {
  info: MethodInfo;
  provider: Provider;
  options: ReadOptions;
  policy: Policy;
  /** With the module's default applied. */
  scope: CacheScope | undefined;
}) => string | false | undefined;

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

const hasUsableScope: Check = ({ info, provider, options: { scope } }) => {
  if (hasCaller(info)) return false;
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
  const isScoped = hasCaller(info) && scope !== 'public';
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
