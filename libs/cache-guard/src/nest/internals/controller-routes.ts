import type { Type } from '@nestjs/common';
import { CONTROLLER_WATERMARK } from '@nestjs/common/constants.js';
import { MetadataScanner } from '@nestjs/core';
import type { Method } from '../decorators/decoration.js';
import { describeMethod, type MethodInfo } from './method-info.js';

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
