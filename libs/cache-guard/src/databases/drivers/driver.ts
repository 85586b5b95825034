import { AsyncResource } from 'node:async_hooks';
import type { ParentLoad } from '../../core/model/parent-load.js';
import type { DatabaseHooks } from '../hooks.js';

/** The classes that one copy of a driver exports. */
export type Exports = Readonly<Record<string, { readonly prototype: object } | undefined>>;

/** All that the cache knows of one database driver, without importing it. */
export interface Driver {
  /** Its package. */
  readonly name: string;
  /** Has every connection of one copy report its statements. It is given the exports, and throws if a hook is gone. */
  watch(exports: Exports, hooks: DatabaseHooks): void;
  /**
   * If an object is a pool of this driver, returns the function that watches its copy. That reaches a copy which has
   * no file, as in a bundle. It is asked about every provider, so it runs no getter.
   */
  watchingOf(candidate: object, hooks: DatabaseHooks): (() => void) | undefined;
}

/** A callback in Node's style. */
export type Callback = (...results: never[]) => unknown;

/**
 * Binds a callback to the caller's async context. A driver calls it in the context of whoever opened the socket or
 * freed the connection, and its statements would count as theirs. `AsyncResource.bind` costs several times as much.
 */
export function bound<T extends Callback>(callback: T): T {
  const resource = new AsyncResource('CacheGuardStatement');
  return function (this: unknown, ...results: never[]) {
    return resource.runInAsyncScope(callback as () => unknown, this, ...(results as []));
  } as T;
}

/** Hands over a result, at once unless it is `held`. What `deliver` throws stays an uncaught exception. */
export function after(held: Promise<void> | undefined, deliver: () => unknown): void {
  if (held) void held.then(() => process.nextTick(deliver));
  else deliver();
}

/** The prototype that defines a method of a class, so that a wrapper reaches the class's siblings too. */
export function definerOf(type: Exports[string], method: string): object {
  let prototype = type?.prototype;
  while (prototype && !Object.hasOwn(prototype, method)) prototype = Object.getPrototypeOf(prototype);
  if (!prototype) throw new TypeError(`it has no method "${method}"`);
  return prototype;
}

/**
 * Makes a pool hand out a connection in the context of the caller who asked for it. A load is told if there is none,
 * since its loader may hide the error.
 */
export function bindCheckout(pools: object, method: string, hooks: DatabaseHooks): void {
  hooks.intercept(pools, method, (checkOut, [callback]) => {
    const { load } = hooks;
    if (typeof callback === 'function') return checkOut([bound(load ? telling(load, callback) : callback)]);
    if (!load) return checkOut();
    return checkOut()?.catch((error: unknown) => {
      load.heardFromDatabase(error);
      throw error;
    });
  });
}

function telling(load: ParentLoad, callback: Callback): Callback {
  return function (this: unknown, ...results) {
    if (results[0]) load.heardFromDatabase(results[0]);
    return callback.apply(this, results);
  };
}
