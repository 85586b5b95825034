import type { Observable } from 'rxjs';

/* eslint-disable @typescript-eslint/no-explicit-any -- only `any` fits the parameters of every method */

/** Any method. */
export type AnyMethod = (...args: any[]) => any;

/** What a method resolves to or emits. */
export type ResultOf<Method extends AnyMethod> = Emitted<Awaited<ReturnType<Method>>>;

type Emitted<T> = T extends Observable<infer Value> ? Value : T;

/** Nothing for a method that is asynchronous; else a demand that no descriptor meets, whose name is the message. */
export type Asynchronous<Method extends AnyMethod> = [ReturnType<Method>] extends [PromiseLike<any> | Observable<any>]
  ? unknown
  : { 'a cached method must return a Promise or an Observable': never };

/**
 * A decorator for one kind of method. TypeScript infers `Self` and `Method` from the place where it stands, and
 * checks the options against them.
 */
export type DecoratorOf<Self, Method, Demand = unknown> = (
  target: Self,
  name: string | symbol,
  descriptor: TypedPropertyDescriptor<Method> & NoInfer<Demand>,
) => void;

/** Lists of arguments, at once or as they come. */
export type ArgumentLists<Args> = Iterable<Args> | AsyncIterable<Args> | Promise<Iterable<Args> | AsyncIterable<Args>>;
