import { createRequire } from 'node:module';
import { types } from 'node:util';
import { descriptorOf } from './watch.js';

// Ways to look at the objects and classes of other code. None of them runs a getter.

const NATIVE = /^function \w*\(\) \{\s*\[native code\]\s*\}$/;

/** Any class, also one whose constructor is private. */
// eslint-disable-next-line @typescript-eslint/no-unsafe-function-type
export type Class<T = unknown> = Function & { prototype: T };

/** Whether a value is an object, and not a function or a primitive. */
export function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null;
}

/** Whether a value is an object literal, of any realm. */
export function isLiteral(value: unknown): value is Record<string, unknown> {
  const prototype: unknown = typeof value === 'object' && value !== null && Object.getPrototypeOf(value);
  return prototype === null || (prototype !== false && Object.getPrototypeOf(prototype) === null);
}

/** The value of an own data property, if there is one. */
export function ownValue(owner: object, key: PropertyKey): unknown {
  return Object.getOwnPropertyDescriptor(owner, key)?.value;
}

/** Whether an object has each of these methods, of its own or inherited. */
export function hasMethods(target: object, names: readonly PropertyKey[]): boolean {
  return names.every((name) => typeof descriptorOf(target, name)?.value === 'function');
}

/** Whether a value is or holds an object that passes `test`, in its fields and items at any depth. No getter runs. */
export function containsObject(value: unknown, test: (part: object) => boolean): boolean {
  const parts = new Set([value]);
  for (const part of parts) {
    if (typeof part !== 'object' || part === null || ArrayBuffer.isView(part)) continue;
    if (test(part)) return true;
    const items =
      types.isMap(part) || types.isSet(part) ? [...part] : Object.keys(part).map((key) => ownValue(part, key));
    for (const item of items) if (typeof item === 'object') parts.add(item);
  }
  return false;
}

/** A prototype and those behind it. */
export function chainOf(prototype: object | null): object[] {
  return prototype === null ? [] : [prototype, ...chainOf(Object.getPrototypeOf(prototype))];
}

/** The class that a prototype names as its own. */
export function classOf(prototype: object): Class | undefined {
  const type = ownValue(prototype, 'constructor');
  return typeof type === 'function' && type.prototype === prototype ? type : undefined;
}

/** The classes of a prototype and of those behind it, nearest first. */
export function lineageOf(prototype: object | null): Class[] {
  return chainOf(prototype).flatMap((link) => classOf(link) ?? []);
}

/** The source text of a class, whatever its own `toString` says. */
export function sourceOf(type: Class): string {
  return Function.prototype.toString.call(type);
}

/** Whether the engine itself provides the class. Unlike a comparison, this holds for the classes of every realm. */
export function isNative(type: Class): boolean {
  return NATIVE.test(sourceOf(type));
}

/** The loaded CommonJS modules by file, which are also what an `import` of such a package gives. */
export function loadedModules(): NodeJS.Dict<NodeJS.Module> {
  // A bundler may have turned the call into `undefined`. Its bundle has no modules to find.
  return (createRequire(process.execPath) as NodeJS.Require | undefined)?.cache ?? {};
}
