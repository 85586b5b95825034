import { ownValue } from '../../support/objects.js';
import type { Classes } from '../classes/classes.js';
import { LEAVES } from '../format.js';

function refuseChange(): never {
  throw new TypeError('Cannot change a frozen cached value: copy it first, or turn the "frozen" option off.');
}

function guards(names: string[]): PropertyDescriptorMap {
  return Object.fromEntries(names.map((name) => [name, { value: refuseChange }]));
}

// Object.freeze does not stop these. Hidden own properties do, and leave the prototype, and so equality, as it was.
const GUARDS: Record<string, PropertyDescriptorMap | undefined> = {
  Date: guards(Object.getOwnPropertyNames(Date.prototype).filter((name) => name.startsWith('set'))),
  Map: guards(['set', 'delete', 'clear']),
  Set: guards(['add', 'delete', 'clear']),
};

/** Whether a property is one that {@link freeze} added, and so no part of the value. */
export function isGuard(owner: object, key: PropertyKey): boolean {
  return ownValue(owner, key) === refuseChange;
}

/** Freezes a fresh copy deeply. Returns false if a part of it stays open to change, so that it cannot be shared. */
export function freeze(root: unknown, classes: Classes): boolean {
  let whole = true;
  const parts = new Set([root]);
  const include = (part: unknown): unknown => typeof part === 'object' && parts.add(part);
  for (const part of parts) {
    if (typeof part !== 'object' || part === null) continue;
    const { base, codec, adapter } = classes.of(part);
    // What `decode` or an adapter made may point at its library's own state, which is not ours to freeze.
    if (codec !== undefined || adapter !== undefined || LEAVES.has(base)) {
      whole = false;
      continue;
    }
    if (base === 'Map') Map.prototype.forEach.call(part, (item, key) => [key, item].forEach(include));
    else if (base === 'Set') Set.prototype.forEach.call(part, include);
    else if (base === 'Error') Object.getOwnPropertyNames(part).forEach((key) => include(Reflect.get(part, key)));
    else Object.values(part).forEach(include);
    const guard = GUARDS[base];
    Object.freeze(guard === undefined ? part : Object.defineProperties(part, guard));
  }
  return whole;
}
