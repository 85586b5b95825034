import { Inject, Optional, SetMetadata, type Type } from '@nestjs/common';
import type { Observable } from 'rxjs';
import { copyMetadata, type Method } from '../internals/method-info.js';
import { misuse } from '../misuse.js';

/** The token of the app's `Explorer`, and the property that Nest injects it into. */
export const EXPLORER = Symbol('CacheGuard');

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
  /** The decorator is on the controller, not on the method. */
  readonly isFromClass: boolean;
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
    injectExplorer(prototype);
    // eslint-disable-next-line no-restricted-syntax -- this is how a decorator replaces its method
    descriptor.value = wrap({ decorator, options, prototype, name, original: descriptor.value, isFromClass: false });
  };
}

/** Records a decoration, and returns the method that is to replace the original. */
export function wrap(declaration: Omit<Decoration, 'wrapper' | 'calls'>): Method {
  const { prototype, original } = declaration;
  const calls = new WeakMap<object, Call>();
  const wrapper: Method = function (...args) {
    const call = calls.get(this as object) ?? findCall(decoration, this);
    return call === undefined ? original.apply(this, args) : call(args);
  };
  const decoration: Decoration = { ...declaration, wrapper, calls };
  declared.set(prototype, [...(declared.get(prototype) ?? []), decoration]);
  return copyMetadata(wrapper, original);
}

/** Has Nest inject the explorer into the instances of a class and of its subclasses. */
export function injectExplorer(prototype: object): void {
  if (Reflect.hasMetadata(EXPLORER, prototype.constructor)) return;
  SetMetadata(EXPLORER, true)(prototype.constructor);
  Inject(EXPLORER)(prototype, EXPLORER);
  Optional()(prototype, EXPLORER);
}

/** Whether a class has decorators from another copy of this package, whose own module would have to bind them. */
export function isFromAnotherCopy(type: Type): boolean {
  return [type, ...methodsOf(type.prototype)].some((holder) => Reflect.getMetadataKeys(holder).some(isOtherCopySymbol));
}

/** Whether this is another copy's symbol for its explorer or for `@NoCache`. */
export function isOtherCopySymbol(key: unknown): boolean {
  return (
    typeof key === 'symbol' && [EXPLORER, NO_CACHE].some((own) => key !== own && key.description === own.description)
  );
}

function methodsOf(prototype: object | null | undefined): object[] {
  if (!prototype || prototype === Object.prototype) return [];
  const own = Object.values(Object.getOwnPropertyDescriptors(prototype)).map(({ value }): unknown => value);
  return [...own.filter((value) => typeof value === 'function'), ...methodsOf(Object.getPrototypeOf(prototype))];
}

/** Whether an inherited decoration acts on a class. Each controller has its own for a `@Cacheable` on a class. */
export function actsOn(type: Type, { isFromClass, prototype }: Decoration): boolean {
  return !isFromClass || prototype === type.prototype;
}

/** An object built with `new` has no explorer, and one in a test may have a mock in its place. */
function findCall(decoration: Decoration, instance: unknown): Call | undefined {
  const explorer = (instance as { [EXPLORER]?: unknown } | undefined)?.[EXPLORER];
  return explorer instanceof CallFinder ? explorer.find(decoration, instance as object) : undefined;
}

/** The key of the metadata that `@NoCache` sets. */
export const NO_CACHE = Symbol('NoCache');

/** Exempts a route, or a whole controller, from `CacheGuardInterceptor` and from a `@Cacheable` on a class. */
export function NoCache(): MethodDecorator & ClassDecorator {
  return SetMetadata(NO_CACHE, true);
}

/* eslint-disable @typescript-eslint/no-explicit-any -- outside a class, as in applyDecorators, no method is known */

type AnyMethod = (...args: any[]) => any;
type Known<Method> = Method extends AnyMethod ? Method : AnyMethod;
type Emitted<T> = T extends Observable<infer Value> ? Value : T;

/** A method's parameters. */
export type ArgumentsOf<Method> = Parameters<Known<Method>>;

/** What a method resolves to or emits. */
export type ResultOf<Method> = Emitted<Awaited<ReturnType<Known<Method>>>>;

/** Makes a synchronous method a compile error: it requires a property whose name is the error message. */
export type Asynchronous<Method> = [ReturnType<Known<Method>>] extends [PromiseLike<any> | Observable<any>]
  ? unknown
  : { 'the method must return a Promise or an Observable: make it async': never };

/**
 * A typed method decorator. TypeScript infers `Self` and `Method` from the method that it decorates, and
 * checks the options against them.
 */
export type DecoratorOf<Self, Method, Constraint = unknown> = (
  target: Self | object,
  name: string | symbol,
  descriptor: { value?: Method } & NoInfer<Constraint>,
) => void;

/** Argument lists, as a synchronous or asynchronous iterable. */
export type ArgumentLists<Args> = Iterable<Args> | AsyncIterable<Args> | Promise<Iterable<Args> | AsyncIterable<Args>>;
