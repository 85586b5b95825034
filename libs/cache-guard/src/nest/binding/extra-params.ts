import type { ExecutionContext, Type } from '@nestjs/common';
import {
  CUSTOM_ROUTE_ARGS_METADATA,
  RESPONSE_PASSTHROUGH_METADATA,
  ROUTE_ARGS_METADATA,
} from '@nestjs/common/constants.js';
import type { HttpRequest, HttpResponse } from '../http/messages.js';
import type { Decoration } from './decoration.js';
import { describeHandler, PARAM, takes, type Handler } from './handler.js';

const RESOLVER_ARGUMENTS = Symbol('resolver arguments');

/** A function, because pipes run on every parameter of a resolver and leave functions alone. */
type Carrier = (() => void) & { [RESOLVER_ARGUMENTS]?: unknown[] };

/**
 * Has Nest pass a cached route its request and response, or a resolver its context, after the declared arguments.
 * That costs next to nothing, whereas an interceptor or an AsyncLocalStorage would tax every hit.
 */
export function addExtraParams(type: Type, { decorator, name, prototype }: Decoration): void {
  if (decorator !== 'Cacheable') return;
  const handler = describeHandler(type, name, prototype);
  if (handler.overridden) return;
  const index = handler.arity;
  const add = (params: object): void => {
    const recorded: object | undefined = Reflect.getMetadata(ROUTE_ARGS_METADATA, type, name);
    Reflect.defineMetadata(ROUTE_ARGS_METADATA, { ...recorded, ...params }, type, name);
  };

  if (handler.kind === 'route' && !answersByItself(handler)) {
    Reflect.defineMetadata(RESPONSE_PASSTHROUGH_METADATA, true, type, name);
    add({
      [`${PARAM.request}:${index}`]: { index, pipes: [], extra: true },
      [`${PARAM.response}:${index + 1}`]: { index: index + 1, pipes: [], extra: true },
    });
  }
  // A resolver with no decorated parameter is passed its context anyway.
  if (handler.kind === 'resolver' && handler.params.length > 0) {
    const factory = (_: unknown, context: ExecutionContext): Carrier =>
      Object.assign(() => {}, { [RESOLVER_ARGUMENTS]: context.getArgs() });
    add({ [`cacheGuard${CUSTOM_ROUTE_ARGS_METADATA}:${index}`]: { index, factory, pipes: [], extra: true } });
  }
}

/** Whether a route sends its own response, so that Nest ignores what it returns. */
export function answersByItself(handler: Handler): boolean {
  const passthrough = Reflect.getMetadata(RESPONSE_PASSTHROUGH_METADATA, handler.type, handler.name);
  return takes(handler, PARAM.response, PARAM.next) && !passthrough;
}

/** Whether Nest made this call as the route, so that the request and response follow the declared arguments. */
export function isRouteCall(args: unknown[], arity: number): boolean {
  if (args.length !== arity + 2) return false;
  const response = args[arity + 1] as HttpResponse | undefined;
  return typeof response?.getHeader === 'function' && (args[arity] as HttpRequest | undefined)?.headers !== undefined;
}

/** Splits a call that GraphQL made into the method's arguments and the context; undefined for any other call. */
export function splitResolverCall(
  args: unknown[],
  handler: Handler,
): { args: unknown[]; context: unknown } | undefined {
  const last = args.at(-1) as (Carrier & { fieldNodes?: unknown }) | undefined;
  if (handler.params.length === 0) return last?.fieldNodes ? { args, context: args.at(-2) } : undefined;
  const resolverArguments = last?.[RESOLVER_ARGUMENTS];
  return resolverArguments && { args: args.slice(0, -1), context: resolverArguments.at(-2) };
}
