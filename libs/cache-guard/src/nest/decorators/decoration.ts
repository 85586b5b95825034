import { Inject, Optional, SetMetadata, type Type } from '@nestjs/common';
import type { Observable } from 'rxjs';
import { copyMetadata, type Method } from '../internals/method-info.js';
import { misuse } from '../misuse.js';

/** The token of the app's `Explorer`, and the property that Nest injects it into. */
export const EXPLORER = Symbol('CacheGuard');

/** The key of the metadata that `@NoCache` sets. */
export const NO_CACHE = Symbol('NoCache');

/** The function that runs in place of a decorated method on one instance. */
export type Call = (args: unknown[]) => unknown;

/** What a decorator does for one provider, once its options have been checked. */
export interface MethodHandler {
  /** Returns the function that runs in place of the method on one instance. */
  bind(instance: object): Call;
  /** Runs once at start-up, for a provider that has an instance then, which a request-scoped one does not. */
  start?(instance: object): void;
}

/** One of this library's decorators on one method. */
export interface Decoration {
  /** Such as `'Cacheable'`. */
  readonly decorator: string;
  readonly options: unknown;
  /** Checks the use on one provider at start-up. It is given a `DecoratedMethod`, whose file depends on this one. */
  prepare(method: object): MethodHandler;
  readonly prototype: object;
  readonly name: string | symbol;
  /** The decorator is on the controller, not on the method. */
  readonly isFromClass: boolean;
  readonly original: Method;
  readonly wrapper: Method;
  /** By instance, since each app in a process has its own cache. */
  readonly calls: WeakMap<object, Call>;
}

/** Binds a decorated method at its first call on an instance. `Explorer` is the implementation. */
export abstract class CallFinder {
  abstract find(decoration: Decoration, instance: object): Call | undefined;
}

const declared = new WeakMap<object, Decoration[]>();

/**
 * Makes a decorator that wraps its method. It wraps at once, not at start-up, because GraphQL calls the
 * prototype's method and request-scoped instances appear later.
 */
export function decorate(decorator: string, options: unknown, prepare: Decoration['prepare']): MethodDecorator {
  return (prototype, name, descriptor: PropertyDescriptor | undefined) => {
    if (typeof prototype === 'function' || typeof descriptor?.value !== 'function') {
      throw misuse(`@${decorator} on ${String(name)}`, 'this is not an instance method. Move it to one');
    }
    injectExplorer(prototype);
    const original: Method = descriptor.value;
    // eslint-disable-next-line no-restricted-syntax -- this is how a decorator replaces its method
    descriptor.value = wrap({ decorator, options, prepare, prototype, name, original, isFromClass: false });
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

/** An object built with `new` has no explorer, and one in a test may have a mock in its place. */
function findCall(decoration: Decoration, instance: unknown): Call | undefined {
  const explorer = (instance as { [EXPLORER]?: unknown } | undefined)?.[EXPLORER];
  return explorer instanceof CallFinder ? explorer.find(decoration, instance as object) : undefined;
}

/** The decorations of a class or instance, inherited ones last, from its prototype. */
export function decorationsOf(prototype: object | null | undefined): Decoration[] {
  if (!prototype) return [];
  return [...(declared.get(prototype) ?? []), ...decorationsOf(Object.getPrototypeOf(prototype))];
}

/** The decorations on the version of a method that this prototype has. An override has none of its parent's. */
export function decorationsOn(prototype: object, name: string | symbol): Decoration[] {
  const method: unknown = Reflect.get(prototype, name);
  return decorationsOf(prototype).filter((each) => each.name === name && Reflect.get(each.prototype, name) === method);
}

/** Has Nest inject the explorer into the instances of a class and of its subclasses. */
export function injectExplorer(prototype: object): void {
  if (Reflect.hasMetadata(EXPLORER, prototype.constructor)) return;
  SetMetadata(EXPLORER, true)(prototype.constructor);
  Inject(EXPLORER)(prototype, EXPLORER);
  Optional()(prototype, EXPLORER);
}

/** Whether an inherited decoration acts on a class. Each controller has its own for a `@Cacheable` on a class. */
export function actsOn(type: Type, { isFromClass, prototype }: Decoration): boolean {
  return !isFromClass || prototype === type.prototype;
}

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
