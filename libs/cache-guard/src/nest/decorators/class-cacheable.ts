import type { Type } from '@nestjs/common';
import { misuse } from '../misuse.js';
import { injectExplorer } from './decoration.js';
import { NO_CACHE } from './no-cache.decorator.js';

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
