import type { Undo } from './patches.js';

/** What a watched property reports to. */
export interface PropertyWatcher {
  /** Is given the function that reads the property, and returns what the reader gets. */
  get(read: () => unknown): unknown;
  /** Called before the property is assigned. */
  beforeSet(): void;
}

/** Puts an accessor in the place of a property, own or inherited. The undo keeps what was assigned meanwhile. */
export function watchProperty(holder: object, name: string, watcher: PropertyWatcher): Undo {
  const own = Object.getOwnPropertyDescriptor(holder, name);
  const original: object = Object.create(Object.getPrototypeOf(holder), own ? { [name]: own } : {});
  const get = (): unknown => watcher.get(() => Reflect.get(original, name, holder));
  const set = (value: unknown): void => {
    watcher.beforeSet();
    Reflect.set(original, name, value, isAccessor(original, name) ? holder : original);
  };
  Reflect.defineProperty(holder, name, { get, set, configurable: true, enumerable: own?.enumerable ?? false });
  return () => {
    // The handler may have deleted or redefined it.
    if (Object.getOwnPropertyDescriptor(holder, name)?.get !== get) return;
    const current = Object.getOwnPropertyDescriptor(original, name);
    if (current) Object.defineProperty(holder, name, current);
    else Reflect.deleteProperty(holder, name);
  };
}

function isAccessor(holder: object | null, name: string): boolean {
  if (holder === null) return false;
  const descriptor = Object.getOwnPropertyDescriptor(holder, name);
  return descriptor ? !('value' in descriptor) : isAccessor(Object.getPrototypeOf(holder), name);
}
