import {
  Body,
  Headers,
  HostParam,
  Ip,
  Next,
  Param,
  Query,
  Req,
  Res,
  Session,
  type RequestMethod,
  type Type,
} from '@nestjs/common';
import {
  CONTROLLER_WATERMARK,
  ENTRY_PROVIDER_WATERMARK,
  METHOD_METADATA,
  PATH_METADATA,
  ROUTE_ARGS_METADATA,
} from '@nestjs/common/constants.js';
import { MetadataScanner } from '@nestjs/core';

/** Any method. */
export type Method = (this: unknown, ...args: unknown[]) => unknown;

/** What a method is to Nest, which decides who calls it and with what. `'unknown'` is a handler of a kind that is not recognised. */
type MethodRole =
  'provider' | 'route' | 'resolver' | 'mutation' | 'subscription' | 'message' | 'socket' | 'event' | 'unknown';

/** What a method is declared to return; `'unknown'` where the compiler kept no type. */
type Returns = 'promise' | 'observable' | 'stream' | 'value' | 'unknown';

/** Nest's numbers for the parameter decorators that matter here. Its other packages use the same numbers for theirs. */
export const PARAM = {
  request: numberOf(Req()),
  response: numberOf(Res()),
  next: numberOf(Next()),
  payload: numberOf(Body()),
  query: numberOf(Query()),
  path: numberOf(Param()),
  header: numberOf(Headers()),
  session: numberOf(Session()),
  host: numberOf(HostParam()),
  ip: numberOf(Ip()),
} as const;

/** GraphQL's `@Parent`, `@Context`, `@Info` and `@Args`. */
export const GRAPHQL_PARAM = { parent: PARAM.request, context: PARAM.response, info: PARAM.next, args: PARAM.payload };

const HANDLER_KEY = /^(?:graphql|microservices|websockets):/;

/** A decorated parameter, as Nest records it. */
interface ParamMetadata {
  index: number;
  data?: unknown;
  /** Added by this library; the method never sees it. */
  extra?: true;
}

/** What a method's metadata says about it. */
export interface MethodInfo {
  readonly role: MethodRole;
  /** The function that carries the metadata. */
  readonly method: Method;
  /** The class that carries the parameters' metadata. */
  readonly type: Type;
  readonly name: string | symbol;
  /** A subclass has a method of the same name, so that this one is reached only through `super`. */
  readonly overridden: boolean;
  readonly verb: RequestMethod | undefined;
  /** The decorated parameters; `type` is NaN for a custom decorator. */
  readonly params: readonly (ParamMetadata & { type: number })[];
  /** How many parameters it declares. */
  readonly arity: number;
  readonly returns: Returns;
}

/** Reads a method's metadata. `declaredOn` is the prototype of the version that is meant, by default the nearest. */
export function describeMethod(
  concrete: Type,
  name: string | symbol,
  declaredOn: object = concrete.prototype,
): MethodInfo {
  const method = Reflect.get(declaredOn, name) as Method;
  const overridden = Reflect.get(concrete.prototype, name) !== method;
  const type = overridden ? (declaredOn.constructor as Type) : concrete;
  const params = declaredParams(type, name).map(([key, param]) => ({ ...param, type: numberIn(key) }));
  const declaredTypes: unknown[] = Reflect.getMetadata('design:paramtypes', declaredOn, name) ?? [];
  return {
    role: roleOf(method, type, params),
    method,
    type,
    name,
    overridden,
    verb: Reflect.getMetadata(METHOD_METADATA, method),
    params,
    arity: Math.max(method.length, declaredTypes.length, ...params.map(({ index }) => index + 1)),
    returns: returnsOf(Reflect.getMetadata('design:returntype', declaredOn, name)),
  };
}

/** The entries of a method's parameter metadata, without those that this library has added. */
export function declaredParams(type: Type, name: string | symbol): [key: string, param: ParamMetadata][] {
  const recorded: Record<string, ParamMetadata> = Reflect.getMetadata(ROUTE_ARGS_METADATA, type, name) ?? {};
  return Object.entries(recorded).filter(([, param]) => !param.extra);
}

/** Whether the method has a parameter of one of these types. */
export function takes(info: MethodInfo, ...types: number[]): boolean {
  return info.params.some(({ type }) => types.includes(type));
}

/** What Nest records for a parameter with this decorator. */
function numberOf(decorator: ParameterDecorator): number {
  class Probe {}
  decorator(Probe.prototype, 'method', 0);
  return numberIn(declaredParams(Probe, 'method')[0]?.[0] ?? 'none');
}

function numberIn(key: string): number {
  return Number(key.split(':')[0]);
}

// The keys belong to packages that an app need not have, so they are spelt out.
function roleOf(method: Method, type: Type, params: MethodInfo['params']): MethodRole {
  const read = (key: string, target: object = method): unknown => Reflect.getMetadata(key, target);
  if (read(PATH_METADATA) !== undefined) return 'route';

  const isField = read('graphql:resolve_property') ?? read('graphql:resolve_reference');
  const operation = read('graphql:resolver_type') ?? (isField && read('graphql:resolver_type', type));
  if (operation === 'Mutation') return 'mutation';
  if (operation === 'Subscription' && !isField) return 'subscription';
  const isKnown = (param: { type: number }): boolean => [NaN, ...Object.values(GRAPHQL_PARAM)].includes(param.type);
  if (operation ?? isField) return params.every(isKnown) ? 'resolver' : 'unknown';

  const MESSAGE_PATTERN = 1;
  const pattern = read('microservices:handler_type');
  if (pattern === MESSAGE_PATTERN) return 'message';
  if (pattern ?? read('EVENT_LISTENER_METADATA') ?? read('SCHEDULER_TYPE')) return 'event';
  if (read('websockets:message_mapping')) return 'socket';
  return looksLikeHandler(method, type, params) ? 'unknown' : 'provider';
}

/** A handler whose key has moved must not pass for a provider's method, whose result every caller shares. */
function looksLikeHandler(method: Method, type: Type, params: MethodInfo['params']): boolean {
  if (hasHandlerKey(method)) return true;
  // Resolvers and gateways are entry providers.
  const isEntry = Reflect.hasMetadata(ENTRY_PROVIDER_WATERMARK, type);
  if (params.length > 0) return isEntry || Reflect.hasMetadata(CONTROLLER_WATERMARK, type);
  if (!isEntry || Reflect.getMetadataKeys(method).length === 0) return false;
  // If the keys of the class or of its other methods have not moved, this one's come from the app's decorators.
  const methods = new MetadataScanner().getAllMethodNames(type.prototype).map((name): object => type.prototype[name]);
  return ![type, ...methods].some(hasHandlerKey);
}

function hasHandlerKey(target: object): boolean {
  return Reflect.getMetadataKeys(target).some((key) => HANDLER_KEY.test(String(key)));
}

function returnsOf(declared: Type | undefined): Returns {
  // Compilers write Object or Function for unions, interfaces and types imported with `import type`.
  if (typeof declared !== 'function' || ['Object', 'Function'].includes(declared.name)) return 'unknown';
  const has = (member: string): boolean => member in declared.prototype;
  if (has('then')) return 'promise';
  if (has('subscribe')) return 'observable';
  return has('pipe') || has('getStream') || has('getReader') ? 'stream' : 'value';
}

/**
 * Gives a wrapper the metadata, name, length and properties of the method that it wraps. Nest keeps routes and guards
 * as metadata of the function: without it, an inner `@UseGuards` stops guarding.
 */
export function copyMetadata<Method extends (...args: never[]) => unknown>(wrapper: Method, original: Method): Method {
  copyReflected(wrapper, original);
  // Writable, since they are assigned below if another decorator has made them enumerable, as Sentry's do.
  for (const key of ['name', 'length'] as const) {
    Object.defineProperty(wrapper, key, { value: original[key], writable: true });
  }
  return Object.assign(wrapper, original);
}

/** Copies only what decorators have left in reflect-metadata, which goes by a function's identity. */
export function copyReflected(wrapper: object, original: object): void {
  for (const key of Reflect.getOwnMetadataKeys(original)) {
    Reflect.defineMetadata(key, Reflect.getOwnMetadata(key, original), wrapper);
  }
}
