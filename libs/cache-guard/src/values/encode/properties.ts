import { REGISTER, type Path } from './unkeepable.js';

// Unlike a descriptor, it allocates nothing, which counts in a long array.
const getterOf = Reflect.get(Object.prototype, '__lookupGetter__') as (this: object, key: number) => unknown;

/** The enumerable keys of an object. It refuses one that has any others, apart from the length of an array. */
export function keysOf(value: object, path: Path): string[] {
  const keys = Object.keys(value);
  const names = Object.getOwnPropertyNames(value);
  const isArray = Array.isArray(value);
  if (names.length !== keys.length + (isArray ? 1 : 0)) {
    const expected = new Set(isArray ? [...keys, 'length'] : keys);
    path.steps.push(names.find((name) => !expected.has(name))!);
    path.refuse('is not enumerable', `make it an ordinary property, or ${REGISTER}`);
  }
  refuseSymbolKeys(value, path);
  return keys;
}

/** Refuses an object with a symbol key, which no text can name. */
export function refuseSymbolKeys(value: object, path: Path): void {
  if (Object.getOwnPropertySymbols(value).length > 0) path.refuse('has a symbol key', `delete it, or ${REGISTER}`);
}

/** Whether an array has every index and no named property. */
export function isList(array: readonly unknown[]): boolean {
  // Indices come first, then `length`, then any other names.
  const names = Object.getOwnPropertyNames(array);
  return names.length === array.length + 1 && names[array.length] === 'length';
}

/** The value of an own property. It refuses an accessor, without running it. */
export function fieldOf(owner: object, key: string | number, path: Path): unknown {
  const property = Object.getOwnPropertyDescriptor(owner, key)!;
  if (property.writable !== undefined) return property.value;
  path.steps.push(key);
  return path.refuse('is a getter or setter of the object itself', `move it to a class, or ${REGISTER}`);
}

/** {@link fieldOf} for the items of a list. */
export function itemOf(list: readonly unknown[], index: number, path: Path): unknown {
  return getterOf.call(list, index) === undefined ? list[index] : fieldOf(list, index, path);
}

/** The value of an own data property, if there is one. */
export function ownValue(owner: object, key: PropertyKey): unknown {
  return Object.getOwnPropertyDescriptor(owner, key)?.value;
}
