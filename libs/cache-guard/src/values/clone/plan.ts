/**
 * A recipe for one object of a value, read once from its text and followed for every copy.
 * Its parts are primitives, which copies share, or the plans of other objects.
 */
export interface Plan {
  /** Where the object is noted for the references to it that come later, or {@link UNSHARED}. */
  slot: number;
  copy(shared: unknown[]): unknown;
  /** Whether the object is still what `copy` made. False when in doubt. */
  matches(value: object, shared: unknown[]): boolean;
}

/** A primitive, or the plan of an object. */
export type Part = Plan | string | number | bigint | boolean | null | undefined;

/** The slot of an object that nothing else refers to. */
export const UNSHARED = -1;

/** Tells a plan from a primitive. */
export function isPlan(part: Part): part is Plan {
  return typeof part === 'object' && part !== null;
}

/** Makes what a part stands for. */
export function copyOf(part: Part, shared: unknown[]): unknown {
  return isPlan(part) ? part.copy(shared) : part;
}

/** Notes a new object for later references. It comes before the object's parts are made, which may refer back to it. */
export function noted<T>(plan: Plan, made: T, shared: unknown[]): T {
  if (plan.slot !== UNSHARED) shared[plan.slot] = made;
  return made;
}

/** Whether a value is what a part stands for. */
export function isMatch(part: Part, value: unknown, shared: unknown[]): boolean {
  if (!isPlan(part)) return (part === value && part !== 0) || Object.is(part, value);
  return typeof value === 'object' && value !== null && part.matches(noted(part, value, shared), shared);
}

/** Whether an object has this prototype, and no toJSON of its own that would change how it is sent. */
export function isOf(value: object, prototype: object | null): boolean {
  return (
    Object.getPrototypeOf(value) === prototype &&
    ((value as { toJSON?: unknown }).toJSON === undefined || !Object.hasOwn(value, 'toJSON'))
  );
}

/** Adds a property as it was stored, past any setter of that name, such as `__proto__`. */
export function define(owner: object, key: PropertyKey, value: unknown, enumerable = true): void {
  Object.defineProperty(owner, key, { value, enumerable, writable: true, configurable: true });
}
