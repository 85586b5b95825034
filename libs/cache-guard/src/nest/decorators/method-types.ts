import type { Observable } from 'rxjs';

/* eslint-disable @typescript-eslint/no-explicit-any -- outside a class, as in applyDecorators, no method is known */

type AnyMethod = (...args: any[]) => any;
type Known<Method> = Method extends AnyMethod ? Method : AnyMethod;
type Emitted<T> = T extends Observable<infer Value> ? Value : T;

/** A method's parameters. */
export type ArgumentsOf<Method> = Parameters<Known<Method>>;

/** What a method resolves to or emits. */
export type ResultOf<Method> = Emitted<Awaited<ReturnType<Known<Method>>>>;

/** Nothing for a method that is asynchronous; else a demand that no descriptor meets, whose name is the message. */
export type Asynchronous<Method> = [ReturnType<Known<Method>>] extends [PromiseLike<any> | Observable<any>]
  ? unknown
  : { 'the method must return a Promise or an Observable: make it async': never };

/**
 * A decorator for one kind of method. TypeScript infers `Self` and `Method` from the place where it stands, and
 * checks the options against them.
 */
export type DecoratorOf<Self, Method, Demand = unknown> = (
  target: Self | object,
  name: string | symbol,
  descriptor: { value?: Method } & NoInfer<Demand>,
) => void;

/** Lists of arguments, at once or as they come. */
export type ArgumentLists<Args> = Iterable<Args> | AsyncIterable<Args> | Promise<Iterable<Args> | AsyncIterable<Args>>;
