import { type ExecutionContext, type Type, RequestMethod } from '@nestjs/common';
import {
  CONTROLLER_WATERMARK,
  GUARDS_METADATA,
  HEADERS_METADATA,
  HTTP_CODE_METADATA,
  INTERCEPTORS_METADATA,
  PATH_METADATA,
  REDIRECT_METADATA,
  RENDER_METADATA,
  SSE_METADATA,
} from '@nestjs/common/constants.js';
import { MetadataScanner, type ApplicationConfig } from '@nestjs/core';
import type { InstanceWrapper } from '@nestjs/core/injector/instance-wrapper.js';
import { NO_CACHE } from '../decorators/decoration.js';
import { sendsOwnResponse } from './extra-params.js';
import { describeMethod, PARAM, takes, type Method, type MethodInfo } from './method-info.js';

/** Marks `CacheGuardInterceptor`, which passes on the results of a `@Cacheable` route without reading them. */
export const CACHE_INTERCEPTOR = Symbol('CacheGuardInterceptor');

const PROBE_PATH = /(^|\/)_?(health|healthz|health-?check|livez|liveness|ready|readyz|readiness|metrics)(\/|$)/i;

/** What the decorators of a route say of its URL and its response. */
export interface RouteInfo {
  /** Of its controller, and its own. */
  readonly paths: string[];
  /** The values of `@Header`, by name in lower case. A function gives an empty value. */
  readonly headers: Map<string, string | undefined>;
  readonly hasHttpCode: boolean;
  /** From `@Redirect`, whose status and target are set only after every interceptor. */
  readonly redirect: { statusCode?: number } | undefined;
  /** Nest hands the result to the adapter as its body, not to a template or a redirect. */
  readonly sendsResult: boolean;
  readonly isSse: boolean;
}

/** Reads a route's metadata. */
export function describeRoute({ type, method }: MethodInfo): RouteInfo {
  const headers: { name: string; value?: string }[] = Reflect.getMetadata(HEADERS_METADATA, method) ?? [];
  const textOf = (value: unknown): string | undefined => (typeof value === 'function' ? '' : value?.toString());
  return {
    paths: [type, method].flatMap((holder) => Reflect.getMetadata(PATH_METADATA, holder)),
    headers: new Map(headers.map(({ name, value }) => [name.toLowerCase(), textOf(value)])),
    hasHttpCode: Reflect.hasMetadata(HTTP_CODE_METADATA, method),
    redirect: Reflect.getMetadata(REDIRECT_METADATA, method),
    sendsResult: !Reflect.hasMetadata(RENDER_METADATA, method) && !Reflect.hasMetadata(REDIRECT_METADATA, method),
    isSse: Reflect.hasMetadata(SSE_METADATA, method),
  };
}

/** Whether a route may be cached though it does not ask for that itself: by the interceptor, or by its class. */
export function isPlainRead(info: MethodInfo): boolean {
  if (info.verb !== RequestMethod.GET || Reflect.getMetadata(NO_CACHE, info.method)) return false;
  const { paths, isSse, redirect } = describeRoute(info);
  const isProbe = paths.some((path) => PROBE_PATH.test(path));
  return !isProbe && !isSse && !redirect && !sendsOwnResponse(info) && !takes(info, PARAM.next);
}

/** Marks the context that all interceptors of one request share. False if it was marked already. */
export function claim(context: ExecutionContext & { [CACHE_INTERCEPTOR]?: true }): boolean {
  if (context[CACHE_INTERCEPTOR]) return false;
  return (context[CACHE_INTERCEPTOR] = true);
}

/** The classes of a route's interceptors, outermost first. */
export function interceptorsOf(config: ApplicationConfig, info: MethodInfo): Type[] {
  const perRequest = config.getGlobalRequestInterceptors();
  return enhancersOf(config.getGlobalInterceptors(), perRequest, INTERCEPTORS_METADATA, info);
}

/** The classes of a route's guards, the global ones first. */
export function guardsOf(config: ApplicationConfig, info: MethodInfo): Type[] {
  return enhancersOf(config.getGlobalGuards(), config.getGlobalRequestGuards(), GUARDS_METADATA, info);
}

function enhancersOf(global: object[], perRequest: InstanceWrapper[], key: string, info: MethodInfo): Type[] {
  const bound = [info.type, info.method].flatMap((target): object[] => Reflect.getMetadata(key, target) ?? []);
  const enhancers = [...global, ...perRequest.map(({ metatype }) => metatype ?? Object), ...bound];
  return enhancers.map((enhancer) => (typeof enhancer === 'function' ? enhancer : enhancer.constructor) as Type);
}

/** Whether this is `CacheGuardInterceptor` itself; a subclass may look at the result. */
export function isCacheInterceptor(interceptor: Type | undefined): boolean {
  return interceptor !== undefined && Object.hasOwn(interceptor, CACHE_INTERCEPTOR);
}

/** Whether the class, or a base class, has `@Controller`. */
export function isController(type: Type): boolean {
  return Reflect.hasMetadata(CONTROLLER_WATERMARK, type);
}

/**
 * Gives a controller the methods that `replace` returns for its routes; a base class keeps its own. Nest registers a
 * class's own routes before the inherited ones, so every route becomes its own, or `:id` could overtake `export`.
 */
export function replaceRoutes(type: Type, replace: (route: MethodInfo) => Method): void {
  for (const route of routesOf(type)) {
    Object.defineProperty(type.prototype, route.name, { value: replace(route), writable: true, configurable: true });
  }
}

/** The route that Nest gives as a request's handler. Under a tracer that is a wrapper, with the method's name. */
export function routeBehind(type: Type, handler: { name: string }): MethodInfo | undefined {
  const routes = routesOf(type);
  const namesakes = routes.filter(({ method }) => method.name === handler.name);
  return routes.find(({ method }) => method === handler) ?? (namesakes.length === 1 ? namesakes[0] : undefined);
}

function routesOf(type: Type): MethodInfo[] {
  const methods = new MetadataScanner().getAllMethodNames(type.prototype).map((name) => describeMethod(type, name));
  return methods.filter(({ role }) => role === 'route');
}
