/* eslint-disable @typescript-eslint/no-explicit-any -- these are the methods of libraries that are not imported */

/** Stands in for a method. `proceed` calls the method, with the same arguments unless it is given others. */
export type Interceptor = (proceed: (args?: any[]) => any, args: any[], self: any) => unknown;

/** What each wrapper that has been undone had replaced. */
const undone = new WeakMap<object, PropertyDescriptor | undefined>();

/** Wraps a method of an object, and returns the function that undoes it. Wrappers may be undone in any order. */
export function intercept(target: object, name: string, interceptor: Interceptor): () => void {
  const methods = target as Record<string, (...args: unknown[]) => unknown>;
  const method = methods[name];
  if (typeof method !== 'function') throw new TypeError(`it has no method "${name}"`);
  const own = Object.getOwnPropertyDescriptor(target, name);
  let isActive = true;
  function wrapper(this: unknown, ...args: unknown[]): unknown {
    const proceed = (given = args): unknown => method!.apply(this, given);
    return isActive ? interceptor(proceed, args, this) : proceed();
  }
  // A sealed object refuses a change to either.
  const { enumerable = false, configurable = true } = own ?? {};
  Object.defineProperty(target, name, { value: wrapper, enumerable, writable: true, configurable });
  return () => {
    isActive = false;
    undone.set(wrapper, own);
    // One that lies under another's wrapper stays, and passes calls on, until that has gone.
    while (Object.hasOwn(target, name) && undone.has(methods[name]!)) {
      const replaced = undone.get(methods[name]!);
      if (replaced) Object.defineProperty(target, name, replaced);
      else Reflect.deleteProperty(target, name);
    }
  };
}
