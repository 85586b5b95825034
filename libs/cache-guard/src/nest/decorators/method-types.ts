import type { Observable } from 'rxjs';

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
