import type { RequestMethod, Type } from '@nestjs/common';
import { METHOD_METADATA, PATH_METADATA, ROUTE_ARGS_METADATA } from '@nestjs/common/constants.js';
import type { Method } from '../decorators/decoration.js';

/** What a method is to Nest, which decides who calls it and with what. */
export type MethodRole =
  'provider' | 'route' | 'resolver' | 'mutation' | 'subscription' | 'message' | 'socket' | 'event';

/** What a method is declared to return; `'unknown'` where the compiler kept no type. */
export type Returns = 'promise' | 'observable' | 'stream' | 'value' | 'unknown';

/** Nest's numbers for the parameter decorators that matter here. */
export const PARAM = {
  request: 0,
  response: 1,
  next: 2,
  payload: 3,
  query: 4,
  path: 5,
  header: 6,
  session: 7,
  host: 10,
  ip: 11,
} as const;

/** A decorated parameter, as Nest records it. */
export interface ParamMetadata {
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
  const params = declaredParams(type, name).map(([key, param]) => ({ ...param, type: Number(key.split(':')[0]) }));
  const declaredTypes: unknown[] = Reflect.getMetadata('design:paramtypes', declaredOn, name) ?? [];
  return {
    role: roleOf(method, type),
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

// The keys belong to packages that an app need not have, so they are spelt out.
function roleOf(method: Method, type: Type): MethodRole {
  const read = (key: string, target: object = method): unknown => Reflect.getMetadata(key, target);
  if (read(PATH_METADATA) !== undefined) return 'route';

  const isField = read('graphql:resolve_property') ?? read('graphql:resolve_reference');
  const operation = read('graphql:resolver_type') ?? (isField && read('graphql:resolver_type', type));
  if (operation === 'Mutation') return 'mutation';
  if (operation === 'Subscription' && !isField) return 'subscription';
  if (operation ?? isField) return 'resolver';

  const MESSAGE_PATTERN = 1;
  const pattern = read('microservices:handler_type');
  if (pattern === MESSAGE_PATTERN) return 'message';
  if (pattern ?? read('EVENT_LISTENER_METADATA') ?? read('SCHEDULER_TYPE')) return 'event';
  return read('websockets:message_mapping') ? 'socket' : 'provider';
}

function returnsOf(declared: Type | undefined): Returns {
  // Compilers write Object or Function for unions, interfaces and types imported with `import type`.
  if (typeof declared !== 'function' || ['Object', 'Function'].includes(declared.name)) return 'unknown';
  const has = (member: string): boolean => member in declared.prototype;
  if (has('then')) return 'promise';
  if (has('subscribe')) return 'observable';
  return has('pipe') || has('getStream') || has('getReader') ? 'stream' : 'value';
}
