import type { Class } from './types.js';

const NATIVE = /^function \w*\(\) \{\s*\[native code\]\s*\}$/;
const PRIVATE_ACCESS = /(?<=\.)#[\p{ID_Start}$_][\p{ID_Continue}$]*|#[\p{ID_Start}$_][\p{ID_Continue}$]*(?= in )/gu;
const STATIC_PRIVATE = /\bstatic\s+(?:(?:async|get|set)\s+)?\*?\s*(#[\p{ID_Continue}$]+)/gu;
// What TypeScript, Babel, SWC and esbuild turn #private into for older targets, and a WeakMap used by hand.
const WEAK_MAP_STATE = /_class_?private_?(?:field|method)|__private(?:Get|Add|Method)|\.(?:get|has)\(this\)/i;
// A field of what a function has for the instance, as in `internal(this).name` or `{ name } = internal(this)`.
// With a rest, as in `{ password, ...shown } = instanceToPlain(this)`, the function has made a copy.
const LOOKED_UP_FIELD =
  /(?:(?<![.\w$])[\w$]+|\))\(this\)\.(?!constructor\b)[\w$]+(?![\w$(])|\}(?<!\.\.\.[\w$]+\s*\})\s*=\s*[\w$]+\(this\)/;
// The same once a minifier has renamed the helpers, or where the methods lie outside the source, as in ES5.
const WEAK_MAP_SETUP =
  /\.set\(_?this,[^,()]*(?:\([^()]*\))?\)|\(this,\s*[\w$]+,\s*"f"\)|(?<!defineProperty)\(this,\s*[\w$]+,\s*\{\s*writable:/;

/** The source text of a class, whatever its own `toString` says. */
export function sourceOf(type: Class): string {
  return Function.prototype.toString.call(type);
}

/** Whether the engine itself provides the class. Unlike a comparison, this holds for the classes of every realm. */
export function isNative(type: Class): boolean {
  return NATIVE.test(sourceOf(type));
}

/** Whether the instances of a class with this source have state that no copy of their fields can carry. */
export function hasPrivateState(source: string): boolean {
  const statics = new Set(Array.from(source.matchAll(STATIC_PRIVATE), ([, name]) => name));
  if ([WEAK_MAP_STATE, WEAK_MAP_SETUP, LOOKED_UP_FIELD].some((pattern) => pattern.test(source))) return true;
  return [...source.matchAll(PRIVATE_ACCESS)].some(([name]) => !statics.has(name));
}
