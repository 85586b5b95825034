import { Inject, Optional } from '@nestjs/common';
import { copyMetadata } from '../internals/copy-metadata.js';
import { misuse } from '../misuse.js';

/** The token of the app's `Explorer`, and the property that Nest injects it into. */
export const EXPLORER = Symbol('CacheGuard');

/** Any method. */
export type Method = (this: unknown, ...args: unknown[]) => unknown;

/** The function that runs in place of a decorated method on one instance. */
export type Call = (args: unknown[]) => unknown;

/** Binds a decorated method at its first call on an instance. `Explorer` is the implementation. */
export abstract class CallFinder {
  abstract find(decoration: Decoration, instance: object): Call | undefined;
}

/** One of this library's decorators on one method. */
export interface Decoration {
  /** Such as `'Cacheable'`. */
  readonly decorator: string;
  readonly options: unknown;
  readonly prototype: object;
  readonly name: string | symbol;
  readonly original: Method;
  readonly wrapper: Method;
  /** By instance, since each app in a process has its own cache. */
  readonly calls: WeakMap<object, Call>;
}

const declared = new WeakMap<object, Decoration[]>();

/** The decorations of a class or instance, inherited ones last, from its prototype. */
export function decorationsOf(prototype: object | null | undefined): Decoration[] {
  if (!prototype) return [];
  return [...(declared.get(prototype) ?? []), ...decorationsOf(Object.getPrototypeOf(prototype))];
}

/**
 * Makes a decorator that wraps its method. It wraps at once, not at start-up, because GraphQL calls the
 * prototype's method and request-scoped instances appear later.
 */
export function decorate(decorator: string, options: unknown): MethodDecorator {
  return (prototype, name, descriptor: PropertyDescriptor | undefined) => {
    if (typeof prototype === 'function' || typeof descriptor?.value !== 'function') {
      throw misuse(`@${decorator} on ${String(name)}`, 'this is not an instance method. Move it to one');
    }
    const original: Method = descriptor.value;
    const calls = new WeakMap<object, Call>();
    const wrapper: Method = function (...args) {
      const call = calls.get(this as object) ?? findCall(decoration, this);
      return call === undefined ? original.apply(this, args) : call(args);
    };
    const decoration: Decoration = { decorator, options, prototype, name, original, wrapper, calls };

    if (decorationsOf(prototype).length === 0) {
      Inject(EXPLORER)(prototype, EXPLORER);
      Optional()(prototype, EXPLORER);
    }
    declared.set(prototype, [...(declared.get(prototype) ?? []), decoration]);
    // eslint-disable-next-line no-restricted-syntax -- this is how a decorator replaces its method
    descriptor.value = copyMetadata(wrapper, original);
  };
}

/** An object built with `new` has no explorer, and one in a test may have a mock in its place. */
function findCall(decoration: Decoration, instance: unknown): Call | undefined {
  const explorer = (instance as { [EXPLORER]?: unknown } | undefined)?.[EXPLORER];
  return explorer instanceof CallFinder ? explorer.find(decoration, instance as object) : undefined;
}
