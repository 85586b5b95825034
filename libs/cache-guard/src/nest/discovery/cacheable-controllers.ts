import type { Type } from '@nestjs/common';
import { invalidOption, parseOptions } from '../../support/rules.js';
import { classCacheableOf, type ClassCacheable } from '../decorators/class-cacheable.js';
import { decorationsOf, wrap } from '../decorators/decoration.js';
import { READ_RULES, type ReadOptions } from '../handlers/options.js';
import { isPlainRead, isController, replaceRoutes } from '../internals/route-metadata.js';
import type { MethodInfo } from '../internals/method-info.js';
import { misuse } from '../misuse.js';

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
