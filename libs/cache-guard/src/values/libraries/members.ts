import type { Class } from '../classes/types.js';

/** Whether the class itself, and not a parent, has each of these methods or accessors. */
export function hasMembers(type: Class, ...names: string[]): boolean {
  return names.every((name) => Object.hasOwn(type.prototype as object, name));
}

/** The class and those that it extends, nearest first. */
export function ancestry(type: Class): Class[] {
  const parent: unknown = Object.getPrototypeOf(type);
  return typeof parent === 'function' && parent.prototype ? [type, ...ancestry(parent)] : [type];
}
