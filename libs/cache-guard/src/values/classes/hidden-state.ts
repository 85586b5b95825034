import { isDeepStrictEqual } from 'node:util';

/** A getter or method, as its class holds it. */
export interface Member {
  readonly name: string | symbol;
  readonly run: (this: object) => unknown;
  readonly source: string;
  readonly isGetter: boolean;
}

/** `this` as a whole, in the hands of other code or of a variable. */
const HANDS_OUT_THIS = /(?<!\breturn\s*|\.\.\.|[.\w$])this\b(?!\s*(?:\??\.|\[))/;
/** The methods that take no argument and change nothing, by convention. */
const CONVERSIONS = new Set<unknown>(['toJSON', 'toString', 'valueOf']);
const THREW = Symbol('threw');

/** The getters and methods on these prototypes, with those that were added outside a class's body. */
export function membersOf(prototypes: readonly object[]): Member[] {
  return prototypes.flatMap((prototype) =>
    Reflect.ownKeys(prototype).flatMap((name) => {
      const { get, value } = Object.getOwnPropertyDescriptor(prototype, name) as { get?: unknown; value?: unknown };
      const run = get ?? value;
      if (name === 'constructor' || typeof run !== 'function') return [];
      return { name, run: run as Member['run'], source: Function.prototype.toString.call(run), isGetter: run === get };
    }),
  );
}

/** The getters and conversions that could look up state by their instance, themselves or through other members. */
export function suspectsAmong(members: readonly Member[]): Member[] {
  const suspects = new Set(members.filter(({ source }) => HANDS_OUT_THIS.test(source)));
  // The loop also visits the members that it adds.
  for (const { name } of suspects) {
    const use = typeof name === 'string' ? `this.${name}` : 'this[';
    for (const member of members) if (member.source.includes(use)) suspects.add(member);
  }
  return [...suspects].filter(({ isGetter, name }) => isGetter || CONVERSIONS.has(name));
}

/** Whether the member tells the instance from a copy of its fields. Then its state is elsewhere, as in a WeakMap. */
export function tellsFromCopy(member: Member, instance: object): boolean {
  const copy = copyOf(instance);
  const ofCopy = resultOf(member, copy);
  // One that starts work or keeps its result in a field is not run on the app's own object.
  if (ofCopy instanceof Promise || !isDeepStrictEqual(Reflect.ownKeys(copy), Reflect.ownKeys(instance))) return false;
  const before = resultOf(member, instance);
  if (typeof before === 'function' || isDeepStrictEqual(before, ofCopy)) return false;
  // It may differ by itself, as the time does.
  const [between, after] = [resultOf(member, copyOf(instance)), resultOf(member, instance)];
  return !isDeepStrictEqual(between, after) && (isDeepStrictEqual(before, after) || between === THREW);
}

function copyOf(instance: object): object {
  return Object.create(Object.getPrototypeOf(instance) as object, Object.getOwnPropertyDescriptors(instance)) as object;
}

function resultOf({ run }: Member, instance: object): unknown {
  try {
    const result = run.call(instance);
    if (result instanceof Promise) result.catch(() => undefined);
    return result;
  } catch {
    return THREW;
  }
}
