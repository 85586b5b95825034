import type { Type } from '@nestjs/common';
import type { Loader } from '../../core/model/request.js';
import type { CachePolicy } from '../../core/policy/policy-options.js';
import type { Log } from '../../support/log.js';
import { invalidOption, is, parseOptions, rules, type OrText } from '../../support/rules.js';
import type { ValueCodec } from '../../values/codec.js';
import { digest } from '../../values/digest.js';
import { argumentsKey } from '../../values/keys.js';
import { prepareRoute } from '../http/cacheable-route.js';
import { requestIn, SHARED, type CacheScope } from '../http/scope.js';
import { PLAIN_ARGUMENTS, splitResolverCall, type ResolverCall } from '../internals/extra-params.js';
import { GRAPHQL_PARAM, takes } from '../internals/method-info.js';
import { requestSource } from '../internals/request-inputs.js';
import { isController, isPlainRead, replaceRoutes } from '../internals/route-metadata.js';
import { misuse } from '../misuse.js';
import { CachedMethod, READ_RULES } from './cached-method.js';
import type { DecoratedMethod } from './decorated-method.js';
import {
  actsOn,
  decorate,
  decorationsOf,
  decorationsOn,
  injectExplorer,
  NO_CACHE,
  wrap,
  type ArgumentsOf,
  type Asynchronous,
  type Call,
  type DecoratorOf,
  type MethodHandler,
  type ResultOf,
} from './decoration.js';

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

/** Argument lists, as a synchronous or asynchronous iterable. */
type ArgumentLists<Args> = Iterable<Args> | AsyncIterable<Args> | Promise<Iterable<Args> | AsyncIterable<Args>>;

const RULES = rules(
  { edge: is.either(is.boolean, is.object({ skipGuards: is.boolean, ignoreReads: is.boolean })) },
  READ_RULES,
);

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
  const onMethod = decorate('Cacheable', options, prepare);
  return (target: object, name?: string | symbol, descriptor?: PropertyDescriptor) => {
    if (name === undefined) declareOnClass(target as Type, options);
    else onMethod(target, name, descriptor!);
  };
}

function prepare(decorated: DecoratedMethod): MethodHandler {
  const method = new CachedMethod(decorated, RULES);
  if (decorated.info.role === 'route') return prepareRoute(method);
  return {
    bind: (instance) => (decorated.info.role === 'resolver' ? bindResolver : bindMethod)(method, instance),
    start(instance) {
      const read = readerOf(method, instance);
      method.warm(instance, (args) => read(args, SHARED));
    },
  };
}

function bindMethod(method: CachedMethod, instance: object): Call {
  const read = readerOf(method, instance);
  return method.decorated.withReturnType((args) => {
    try {
      const source = method.sourceFor(instance);
      return read(args, method.scope.variantOf(source), source);
    } catch (error) {
      return Promise.reject(error);
    }
  });
}

/** Reads one call's value from the cache, or calls the method if there is no key or no variant. `source` has the request. */
type Read = (args: unknown[], variant: string | undefined, source?: unknown) => unknown;

function readerOf(method: CachedMethod, instance: object): Read {
  const { cache, policy, decorated } = method;
  const { role, params } = decorated.info;
  const loader: Loader = (context, args) => decorated.load(instance, args, context);
  const plain = params.length === 0 ? PLAIN_ARGUMENTS[role] : undefined;
  return (args, variant, source) => {
    const bypass = method.bypassOf(variant, args);
    const key = bypass ? undefined : method.keyOf(args, plain === undefined ? args : withoutContext(args, plain));
    if (variant === undefined || key === undefined) {
      cache.bypassed(policy, bypass ?? 'key');
      return decorated.call(instance, args);
    }
    if (method.scope.isPublic) return cache.reader.value(key, variant, policy, loader, args);
    const request = requestIn(source)!;
    const scoped: Loader = (context, held) => method.scope.load(request, context, () => loader(context, held));
    return cache.reader.value(key, variant, policy, scoped, args, { request: requestSource(request, cache.codec) });
  };
}

/** A federation reference resolver is given no `args`, so its context comes one place earlier. */
function withoutContext(args: unknown[], plain: number): unknown[] {
  return args.slice(0, plain === PLAIN_ARGUMENTS.resolver && args.length === 3 ? 1 : plain);
}

// On a GraphQL resolver

/** What is used here of GraphQL's `info`. */
interface ResolveInfo {
  fieldNodes: object;
  fragments: unknown;
  variableValues: unknown;
}

const TRANSPORT = new Set(['req', 'res', 'request', 'reply']);
const TAKES_ALL_ARGUMENTS = /^[^)]*\.\.\.|\barguments\b/;

// The rows of a list share their field's nodes.
const selections = new WeakMap<object, string>();

function bindResolver(method: CachedMethod, instance: object): Call {
  const { decorated, scope } = method;
  const { info } = decorated;
  const read = readerOf(method, instance);
  const variantOf = resolverVariants(method);
  const asResolver = decorated.withReturnType(([given]) => {
    const call = given as ResolverCall;
    return read(call.args, variantOf(call), call.context);
  });

  // A call from other code has no request to take a scope from, and a synchronous method must stay synchronous.
  const isCachedForOthers = scope.isPublic && (info.returns === 'promise' || info.returns === 'observable');
  const asMethod: Call = isCachedForOthers ? bindMethod(method, instance) : (args) => decorated.call(instance, args);

  return (args) => {
    const call = splitResolverCall(args, info);
    return call ? asResolver([call]) : asMethod(args);
  };
}

/** Finds a call's variant from what the resolver sees besides its parent and arguments; undefined if it has none. */
function resolverVariants({
  decorated,
  options,
  scope,
  cache,
}: CachedMethod): (call: ResolverCall) => string | undefined {
  const { info, decoration } = decorated;
  const seesAll =
    info.params.length === 0 &&
    (info.arity > PLAIN_ARGUMENTS.resolver! || TAKES_ALL_ARGUMENTS.test(`${decoration.original}`));
  const seesInfo = seesAll || takes(info, GRAPHQL_PARAM.info);
  const seesContext = seesAll || takes(info, GRAPHQL_PARAM.context);
  // An explicit key may leave out the custom parameters.
  const custom = options.key === undefined ? [] : info.params.filter(({ type }) => Number.isNaN(type));

  return (call) => {
    const given = custom.map(({ index }) => call.args[index]);
    if (scope.private && seesContext) given.push(dataOf(call.context, cache.codec));
    const variant = scope.variantOf(call.context, given);
    if (variant === undefined || !seesInfo) return variant;

    // The resolver may fetch only the fields that were asked for.
    const variables = keyIfAny((call.info as ResolveInfo).variableValues, cache.codec);
    return variables && digest(`${variant}+${selectionOf(call.info as ResolveInfo)}${variables}`);
  };
}

function selectionOf({ fieldNodes, fragments }: ResolveInfo): string {
  let selection = selections.get(fieldNodes);
  if (selection === undefined) {
    selection = digest(JSON.stringify([fieldNodes, fragments], (key, value) => (key === 'loc' ? undefined : value)));
    selections.set(fieldNodes, selection);
  }
  return selection;
}

/** The data in a context, such as a tenant. Loaders and clients cannot be compared, and count only by name. */
function dataOf(context: unknown, codec: ValueCodec): unknown {
  const fields = Object.entries(context ?? {}).filter(([name]) => !TRANSPORT.has(name));
  return fields.map(([name, value]) => [name, keyIfAny(value, codec)]);
}

function keyIfAny(value: unknown, codec: ValueCodec): string | undefined {
  try {
    return argumentsKey([value], codec);
  } catch {
    return undefined;
  }
}

// On a controller

const NO_ROUTE =
  'caches nothing. It is for GET routes with no cache decorator of their own, and leaves out streams, redirects, ' +
  'routes that send their own response, and health and metrics paths.';

/** The options that are about one route, and what they would do on a class. A `key` function is not told its route. */
const FOR_ONE_ROUTE = {
  key: "its routes would share keys, and answer with each other's results",
  warm: 'every route would be called with the same arguments',
  bloom: 'every route would take its first argument for an id',
};

/** The options of each class that has `@Cacheable` written on it. */
const classOptions = new WeakMap<Type, unknown>();
// A wrapper serves every app, as a method decorator's does, so it is made once and stays.
const wrapped = new WeakSet<Type>();

/** Only records the options: the routes are wrapped at start-up, when the subclasses are known too. */
function declareOnClass(type: Type, options: unknown): void {
  if (classOptions.has(type)) throw misuse(`@Cacheable on ${type.name}`, 'the class has it twice. Remove one');
  classOptions.set(type, options);
  injectExplorer(type.prototype);
}

/** Applies the `@Cacheable` that a class has or inherits, if any, to its routes. Throws if it is misused. */
export function wrapRoutesOf(type: Type): void {
  const owner = cacheableClassOf(type);
  if (owner === undefined || wrapped.has(type)) return;
  const where = `@Cacheable on ${owner.name}`;
  if (!isController(type)) {
    throw misuse(where, `on a class it caches GET routes, and ${type.name} is not a controller. Put it on the methods`);
  }
  const options = classOptions.get(owner);
  const parsed = parseOptions<Record<string, unknown>>(options, RULES, where);
  for (const [name, harm] of Object.entries(FOR_ONE_ROUTE)) {
    const value = parsed[name];
    if (value !== undefined) throw invalidOption(where, name, value, `on a class, ${harm}. Put it on one route`);
  }

  wrapped.add(type);
  const { prototype } = type;
  replaceRoutes(type, (route) => {
    const { name, method: original } = route;
    const hasOwnDecorator = decorationsOn(prototype, name).some(({ isFromClass }) => !isFromClass);
    if (hasOwnDecorator || !isPlainRead(route) || route.returns === 'stream') return original;
    return wrap({ decorator: 'Cacheable', options, prepare, prototype, name, original, isFromClass: true });
  });
}

/** Warns if `@Cacheable` is written on this very class, and yet applies to none of its routes. */
export function warnIfNoRouteIsCached(type: Type, log: Log): void {
  if (cacheableClassOf(type) !== type) return;
  const isCached = decorationsOf(type.prototype).some((each) => each.isFromClass && actsOn(type, each));
  if (!isCached) log.warn(`@Cacheable on ${type.name} ${NO_ROUTE}`);
}

/** The class, or its nearest base class, that has `@Cacheable`, unless a `@NoCache` is at least as near. */
function cacheableClassOf(type: Type): Type | undefined {
  if (typeof type !== 'function' || Reflect.getOwnMetadata(NO_CACHE, type)) return undefined;
  return classOptions.has(type) ? type : cacheableClassOf(Object.getPrototypeOf(type));
}
