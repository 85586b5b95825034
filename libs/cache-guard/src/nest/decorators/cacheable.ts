import type { Type } from '@nestjs/common';
import type { Loader } from '../../core/model/request.js';
import type { CachePolicy } from '../../core/policy/policy-options.js';
import { invalidOption, parseOptions, type OrText } from '../../support/rules.js';
import type { ValueCodec } from '../../values/codec.js';
import { digest } from '../../values/digest.js';
import { argumentsKey } from '../../values/keys.js';
import { prepareRoute } from '../http/cacheable-route.js';
import { requestIn, SHARED, type CacheScope } from '../http/scope.js';
import { PLAIN_ARGUMENTS, splitResolverCall, type ResolverCall } from '../internals/extra-params.js';
import { GRAPHQL_PARAM, takes, type MethodInfo } from '../internals/method-info.js';
import { requestSource } from '../internals/request-inputs.js';
import { isController, isPlainRead, replaceRoutes } from '../internals/route-metadata.js';
import { misuse } from '../misuse.js';
import { CachedMethod, READ_RULES, type ReadOptions } from './cached-method.js';
import type { DecoratedMethod, MethodHandler } from './decorated-method.js';
import {
  decorate,
  decorationsOf,
  injectExplorer,
  NO_CACHE,
  wrap,
  type ArgumentLists,
  type ArgumentsOf,
  type Asynchronous,
  type Call,
  type DecoratorOf,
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
  const onMethod = decorate('Cacheable', options);
  return (target: object, name?: string | symbol, descriptor?: PropertyDescriptor) => {
    if (name === undefined) declareCacheable(target as Type, options);
    else onMethod(target, name, descriptor!);
  };
}

/** Reads one call's value from the cache, or calls straight through where it has no key or no variant. `source` has its request. */
type Read = (args: unknown[], variant: string | undefined, source?: unknown) => unknown;

/** Implements `@Cacheable`. */
export function prepareCacheable(decorated: DecoratedMethod): MethodHandler {
  const method = new CachedMethod(decorated, READ_RULES);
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
  return method.invoker.shaped((args) => {
    try {
      const source = method.sourceFor(instance);
      return read(args, method.scope.variantOf(source), source);
    } catch (error) {
      return Promise.reject(error);
    }
  });
}

function bindResolver(method: CachedMethod, instance: object): Call {
  const { info, decoration } = method.decorated;
  const read = readerOf(method, instance);
  const inputs = new ResolverInputs(method);
  const asResolver = method.invoker.shaped(([given]) => {
    const call = given as ResolverCall;
    return read(call.args, inputs.variantOf(call), call.context);
  });
  // A call from other code has no request to take a scope from, and a synchronous method must stay synchronous.
  const isCachedForOthers = method.scope.isPublic && (info.returns === 'promise' || info.returns === 'observable');
  const asMethod: Call = isCachedForOthers
    ? bindMethod(method, instance)
    : (args) => decoration.original.apply(instance, args);
  return (args) => {
    const call = splitResolverCall(args, info);
    return call ? asResolver([call]) : asMethod(args);
  };
}

function readerOf(method: CachedMethod, instance: object): Read {
  const { cache, policy, invoker } = method;
  const { role, params } = method.decorated.info;
  const loader: Loader = (context, args) => invoker.load(instance, args, context);
  const plain = params.length === 0 ? PLAIN_ARGUMENTS[role] : undefined;
  return (args, variant, source) => {
    const bypass = method.bypassOf(variant, args);
    const key = bypass ? undefined : method.keyOf(args, plain === undefined ? args : withoutContext(args, plain));
    if (variant === undefined || key === undefined) {
      cache.bypassed(policy, bypass ?? 'key');
      return invoker.call(instance, args);
    }
    if (method.scope.isPublic) return cache.value(key, variant, policy, loader, args);
    const request = requestIn(source)!;
    const scoped: Loader = (context, held) => method.scope.load(request, context, () => loader(context, held));
    return cache.value(key, variant, policy, scoped, args, { request: requestSource(request, cache.codec) });
  };
}

/** A federation reference resolver is given no `args`, so its context comes one place earlier. */
function withoutContext(args: unknown[], plain: number): unknown[] {
  return args.slice(0, plain === PLAIN_ARGUMENTS.resolver && args.length === 3 ? 1 : plain);
}

/** A `@Cacheable` on a class. */
export interface ClassCacheable {
  /** The class that it is written on. */
  readonly type: Type;
  readonly options: unknown;
}

const declared = new WeakMap<object, ClassCacheable>();

/** Only records the options: the routes are wrapped at start-up, when the subclasses are known too. */
export function declareCacheable(type: Type, options: unknown): void {
  if (declared.has(type)) throw misuse(`@Cacheable on ${type.name}`, 'the class has it twice. Remove one');
  declared.set(type, { type, options });
  injectExplorer(type.prototype);
}

/** The `@Cacheable` of a class or of its nearest base class, unless a `@NoCache` is at least as near. */
export function classCacheableOf(type: unknown): ClassCacheable | undefined {
  if (typeof type !== 'function' || Reflect.getOwnMetadata(NO_CACHE, type)) return undefined;
  return declared.get(type) ?? classCacheableOf(Object.getPrototypeOf(type));
}

/** The options that are about one route, and what they would do on a class. A `key` function is not told its route. */
const FOR_ONE_ROUTE = {
  key: "its routes would share keys, and answer with each other's results",
  warm: 'every route would be called with the same arguments',
  bloom: 'every route would take its first argument for an id',
} as const;

// A wrapper serves every app, as a method decorator's does, so it is made once and stays.
const wrapped = new WeakSet<Type>();

/** Applies the `@Cacheable` that a class has or inherits, if any, to its routes. Throws if it is misused. */
export function wrapRoutesOf(type: Type): void {
  const cacheable = classCacheableOf(type);
  if (cacheable === undefined || wrapped.has(type)) return;
  check(type, cacheable);
  wrapped.add(type);
  const shared = { decorator: 'Cacheable', options: cacheable.options, prototype: type.prototype, isFromClass: true };
  replaceRoutes(type, (route) =>
    followsClass(route) ? wrap({ ...shared, name: route.name, original: route.method }) : route.method,
  );
}

/** Whether `@Cacheable` is written on this very class, and yet applies to none of its routes. */
export function cachesNoRoute(type: Type): boolean {
  const decorations = decorationsOf(type.prototype).filter(({ prototype }) => prototype === type.prototype);
  return classCacheableOf(type)?.type === type && !decorations.some(({ isFromClass }) => isFromClass);
}

function check(type: Type, cacheable: ClassCacheable): void {
  const where = `@Cacheable on ${cacheable.type.name}`;
  if (!isController(type)) {
    throw misuse(where, `on a class it caches GET routes, and ${type.name} is not a controller. Put it on the methods`);
  }
  const options = parseOptions<ReadOptions>(cacheable.options, READ_RULES, where);
  for (const [name, harm] of Object.entries(FOR_ONE_ROUTE)) {
    const value = options[name as keyof typeof FOR_ONE_ROUTE];
    if (value !== undefined) throw invalidOption(where, name, value, `on a class, ${harm}. Put it on one route`);
  }
}

function followsClass(route: MethodInfo): boolean {
  const { type, name, method, returns } = route;
  const hasOwnDecorator = decorationsOf(type.prototype).some(
    (other) => !other.isFromClass && other.name === name && Reflect.get(other.prototype, name) === method,
  );
  return !hasOwnDecorator && isPlainRead(route) && returns !== 'stream';
}

/** What is used here of GraphQL's `info`. */
interface ResolveInfo {
  fieldNodes: object;
  fragments: unknown;
  variableValues: unknown;
}

const TRANSPORT = new Set(['req', 'res', 'request', 'reply']);
const TAKES_ALL_ARGUMENTS = /^[^)]*\.\.\.|\barguments\b/;

/** Finds the variant of a resolver's call, from what it can see besides its parent and arguments. */
export class ResolverInputs {
  private readonly seesInfo: boolean;
  private readonly seesContext: boolean;
  /** The positions of custom parameters, which an explicit key may leave out. */
  private readonly custom: number[];
  // The rows of a list share their field's nodes.
  private readonly selections = new WeakMap<object, string>();

  constructor(private readonly method: CachedMethod) {
    const { info, decoration } = method.decorated;
    const seesAll =
      info.params.length === 0 &&
      (info.arity > PLAIN_ARGUMENTS.resolver! || TAKES_ALL_ARGUMENTS.test(`${decoration.original}`));
    this.seesInfo = seesAll || takes(info, GRAPHQL_PARAM.info);
    this.seesContext = seesAll || takes(info, GRAPHQL_PARAM.context);
    const custom = method.options.key === undefined ? [] : info.params.filter(({ type }) => Number.isNaN(type));
    this.custom = custom.map(({ index }) => index);
  }

  /** The variant; undefined where the call is not to be cached. */
  variantOf({ args, context, info }: ResolverCall): string | undefined {
    const { scope, cache } = this.method;
    const given = this.custom.map((index) => args[index]);
    if (scope.private && this.seesContext) given.push(dataOf(context, cache.codec));
    const variant = scope.variantOf(context, given);
    if (variant === undefined || !this.seesInfo) return variant;
    // It may fetch only the fields that were asked for.
    const variables = textOf((info as ResolveInfo).variableValues, cache.codec);
    return variables && digest(`${variant}+${this.selectionOf(info as ResolveInfo)}${variables}`);
  }

  private selectionOf({ fieldNodes, fragments }: ResolveInfo): string {
    let selection = this.selections.get(fieldNodes);
    if (selection === undefined) {
      selection = digest(JSON.stringify([fieldNodes, fragments], (key, value) => (key === 'loc' ? undefined : value)));
      this.selections.set(fieldNodes, selection);
    }
    return selection;
  }
}

/** The data in a context, such as a tenant. Loaders and clients cannot be compared, and count only by name. */
function dataOf(context: unknown, codec: ValueCodec): unknown {
  const fields = Object.entries(context ?? {}).filter(([name]) => !TRANSPORT.has(name));
  return fields.map(([name, value]) => [name, textOf(value, codec)]);
}

function textOf(value: unknown, codec: ValueCodec): string | undefined {
  try {
    return argumentsKey([value], codec);
  } catch {
    return undefined;
  }
}
