import { afterEach } from '@jest/globals';

// The tests run the real packages, and change one thing in them as a later version might.
const undos: (() => void)[] = [];
afterEach(() => {
  for (const undo of undos.splice(0).reverse()) undo();
});

/** Redefines a member until the test ends. */
export function change(holder: object, name: PropertyKey, descriptor: PropertyDescriptor): void {
  const original = Object.getOwnPropertyDescriptor(holder, name);
  Object.defineProperty(holder, name, { configurable: true, ...descriptor });
  undos.push(() => (original ? Object.defineProperty(holder, name, original) : Reflect.deleteProperty(holder, name)));
}

/** Takes a member away until the test ends. */
export function remove(holder: object, name: PropertyKey): void {
  change(holder, name, { value: undefined });
}

/** Has the decorators that run from now on write this metadata under another key. */
export function moveMetadata(key: string | RegExp): void {
  const { defineMetadata } = Reflect as any;
  const moved = (name: unknown) => (typeof name === 'string' && name.match(key) ? `moved ${name.length}` : name);
  change(Reflect, 'defineMetadata', {
    value: (name: unknown, ...rest: unknown[]) => defineMetadata(moved(name), ...rest),
  });
}

/** Gives the symbols with this description another one, as far as a search for them goes. */
export function moveSymbol(description: string): void {
  const { get } = Object.getOwnPropertyDescriptor(Symbol.prototype, 'description')!;
  change(Symbol.prototype, 'description', {
    get() {
      return get!.call(this) === description ? 'moved' : get!.call(this);
    },
  });
}
