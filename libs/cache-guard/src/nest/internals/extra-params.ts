import type { ExecutionContext, Type } from '@nestjs/common';
import {
  CUSTOM_ROUTE_ARGS_METADATA,
  RESPONSE_PASSTHROUGH_METADATA,
  ROUTE_ARGS_METADATA,
} from '@nestjs/common/constants.js';
import { actsOn, decorationsOf, type Decoration } from '../decorators/decoration.js';
import type { HttpRequest, HttpResponse } from '../http/messages.js';
import { declaredParams, describeMethod, GRAPHQL_PARAM, PARAM, takes, type MethodInfo } from './method-info.js';
import type { Patches, Undo } from './patches.js';

/** Truthy, so Nest treats it as `passthrough: true`, yet distinct from the `true` that the app sets. */
const FOR_EXTRA = 'for the extra parameter';
const RESOLVER_ARGUMENTS = Symbol('resolver arguments');

/** A function, because pipes run on every parameter of a resolver and leave functions alone. */
type Carrier = (() => void) & { [RESOLVER_ARGUMENTS]?: unknown[] };

/**
 * Has Nest pass a cached route its request and response, or a resolver its context, after the declared arguments.
 * That costs almost nothing, whereas an interceptor or an AsyncLocalStorage would slow every hit.
 */
export function addExtraParams(type: Type, { decorator, name }: Decoration, patches: Patches): void {
  if (decorator !== 'Cacheable') return;
  const info = describeMethod(type, name);
  if (info.role !== 'route' && info.role !== 'resolver') return;
  patches.share(type, name, () => patchMetadata(info));
}

function patchMetadata(info: MethodInfo): Undo {
  const { type, name, role, arity: index, params } = info;
  // Both are written anew for each class, or a method that overrides a cached one would inherit its extras.
  const entries: [string, object][] = declaredParams(type, name);
  let passthrough: unknown = passesThrough(info);

  const nearest = decorationsOf(type.prototype).find(
    (other) => other.decorator === 'Cacheable' && other.name === name,
  )!;
  const isCached = actsOn(type, nearest) && Reflect.get(nearest.prototype, name) === info.method;
  if (isCached && role === 'route' && !sendsOwnResponse(info)) {
    passthrough ||= FOR_EXTRA;
    entries.push([`${PARAM.request}:${index}`, { index, pipes: [], extra: true }]);
    entries.push([`${PARAM.response}:${index + 1}`, { index: index + 1, pipes: [], extra: true }]);
  }
  // A resolver with no decorated parameter is passed its context anyway.
  if (isCached && role === 'resolver' && params.length > 0) {
    entries.push([
      `cacheGuard${CUSTOM_ROUTE_ARGS_METADATA}:${index}`,
      { index, factory: carry, pipes: [], extra: true },
    ]);
  }
  const restoreParams = replaceMetadata(ROUTE_ARGS_METADATA, Object.fromEntries(entries), info);
  const restorePassthrough = replaceMetadata(RESPONSE_PASSTHROUGH_METADATA, passthrough, info);
  return () => {
    restorePassthrough();
    if (restoreParams()) return;
    // A parameter decorator has run since, and has copied the extras into its own version.
    Reflect.defineMetadata(ROUTE_ARGS_METADATA, Object.fromEntries(declaredParams(type, name)), type, name);
  };
}

/** Returns a function that restores the old value; or that returns false, if other code has replaced the new one. */
function replaceMetadata(key: string, value: unknown, { type, name }: MethodInfo): () => boolean {
  const hadOwn = Reflect.hasOwnMetadata(key, type, name);
  const previous: unknown = Reflect.getOwnMetadata(key, type, name);
  Reflect.defineMetadata(key, value, type, name);
  return () => {
    if (Reflect.getOwnMetadata(key, type, name) !== value) return false;
    if (hadOwn) Reflect.defineMetadata(key, previous, type, name);
    else Reflect.deleteMetadata(key, type, name);
    return true;
  };
}

function carry(_data: unknown, context: ExecutionContext): Carrier {
  return Object.assign(() => {}, { [RESOLVER_ARGUMENTS]: context.getArgs() });
}

function passesThrough({ type, name }: MethodInfo): boolean {
  return Reflect.getMetadata(RESPONSE_PASSTHROUGH_METADATA, type, name) === true;
}

/** Whether a route sends its own response, so that Nest ignores what it returns. */
export function sendsOwnResponse(info: MethodInfo): boolean {
  return takes(info, PARAM.response, PARAM.next) && !passesThrough(info);
}

/** Whether Nest made this call as the route, so that the request and response follow the declared arguments. */
export function isRouteCall(args: unknown[], arity: number): boolean {
  if (args.length !== arity + 2) return false;
  const response = args[arity + 1] as HttpResponse | undefined;
  return typeof response?.getHeader === 'function' && (args[arity] as HttpRequest | undefined)?.headers !== undefined;
}

/** A call that GraphQL made: the method's own arguments, and the context and `info` of the call. */
export interface ResolverCall {
  readonly args: unknown[];
  readonly context: unknown;
  readonly info: unknown;
}

/** Splits a call that GraphQL made into its parts; undefined for any other call. */
export function splitResolverCall(args: unknown[], info: MethodInfo): ResolverCall | undefined {
  const last = args.at(-1) as (Carrier & { fieldNodes?: unknown }) | undefined;
  if (info.params.length === 0) return last?.fieldNodes ? { args, context: args.at(-2), info: last } : undefined;
  const resolverArguments = last?.[RESOLVER_ARGUMENTS];
  return (
    resolverArguments && { args: args.slice(0, -1), context: resolverArguments.at(-2), info: resolverArguments.at(-1) }
  );
}

/** How many arguments come before the context, where a handler has no decorated parameter. */
export const PLAIN_ARGUMENTS: Partial<Record<MethodInfo['role'], number>> = { resolver: 2, message: 1, socket: 0 };

/** Whether a request, a response or a context is among a handler's arguments. */
export function takesContext(info: MethodInfo): boolean {
  const { role, params, arity } = info;
  if (params.length === 0) return arity > (PLAIN_ARGUMENTS[role] ?? Infinity);
  if (role === 'route') return takes(info, PARAM.request, PARAM.response, PARAM.next);
  if (role === 'resolver') return takes(info, GRAPHQL_PARAM.context, GRAPHQL_PARAM.info);
  // Each transport has parameters of its own, so all but the payload and the app's own count.
  return role in PLAIN_ARGUMENTS && params.some(({ type }) => type !== PARAM.payload && !Number.isNaN(type));
}
