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
  const methods = new MetadataScanner().getAllMethodNames(type.prototype).map((name) => describeMethod(type, name));
  for (const route of methods.filter(({ role }) => role === 'route')) {
    Object.defineProperty(type.prototype, route.name, { value: replace(route), writable: true, configurable: true });
  }
}
