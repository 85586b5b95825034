import { types } from 'node:util';
import { isObject } from '../support/objects.js';
import { Classes } from './classes/classes.js';
import { define } from './clone/plan.js';

/** How many fields and items of one call's arguments are remembered. What lies beyond is passed as it is. */
const MOST_PARTS = 10_000;
const MOST_LEVELS = 32;

// Not the cache's own: a class that is only ever an argument must not be mistaken for a stored one of the same name.
const classes = new Classes([]);

/** How to list what one kind of object holds, and how to make another that holds such a list. */
interface Container {
  size(object: never): number;
  parts(object: never): unknown[];
  make(parts: unknown[], like: object): object;
}

/** A getter or setter. It is compared and copied, but never called. */
const ACCESSOR = Symbol('accessor');

const CONTAINERS: Record<string, Container | undefined> = {
  Array: { size: (array: unknown[]) => array.length, parts: (array: unknown[]) => [...array], make: (parts) => parts },
  Date: { size: () => 1, parts: (date: Date) => [date.getTime()], make: ([time]) => new Date(time as number) },
  Set: {
    size: (set: Set<unknown>) => set.size,
    parts: (set: Set<unknown>) => [...set],
    make: (parts) => new Set(parts),
  },
  Map: {
    size: (map: Map<unknown, unknown>) => map.size,
    parts: (map: Map<unknown, unknown>) => [...map].flat(),
    make: (parts) => new Map(pairs(parts)),
  },
  Object: {
    size: (object: object) => Reflect.ownKeys(object).length,
    parts: (object: object) =>
      Reflect.ownKeys(object).flatMap((key) => {
        const property = Reflect.getOwnPropertyDescriptor(object, key)!;
        return [key, 'value' in property ? property.value : ACCESSOR];
      }),
    make(parts, like) {
      const copy = Object.create(Object.getPrototypeOf(like));
      for (const [key, value] of pairs(parts) as [PropertyKey, unknown][]) {
        const property = Reflect.getOwnPropertyDescriptor(like, key) ?? { enumerable: true };

        if (value === ACCESSOR) Reflect.defineProperty(copy, key, property);
        else define(copy, key, value, property.enumerable);
      }
      return copy;
    },
  },
};

/**
 * An argument as it was at one moment. While it is unchanged the object itself comes back, since its identity may
 * matter, as that of an enum's member or a Map's key does. Otherwise the changed parts come back as copies.
 */
export class Held {
  private constructor(
    private readonly original: object,
    private readonly container: Container,
    private readonly parts: readonly unknown[],
    /** The parts that are held in turn, by their place. */
    private readonly children: readonly (Held | undefined)[],
    /** It holds nothing but data, at any depth. */
    private readonly isData: boolean,
  ) {}

  /**
   * Holds plain objects, arrays and the like, and instances that are only data. Any other instance, such as a request
   * or a connection, could not be copied, and is left alone.
   */
  static of(value: unknown, budget = { parts: MOST_PARTS }, path: unknown[] = []): Held | undefined {
    if (!isObject(value) || types.isProxy(value)) return undefined;
    if (path.length >= MOST_LEVELS || path.includes(value)) return undefined;
    const { base, id, problem } = classes.of(value);
    const isInstance = typeof id === 'string';
    const container = problem || (isInstance && base !== 'Object') ? undefined : CONTAINERS[base];
    const size = container?.size(value as never) ?? Infinity;
    if (size > budget.parts) return undefined;

    budget.parts -= size;
    const parts = container!.parts(value as never);
    const inside = [...path, value];
    const children: (Held | undefined)[] = [];
    let isData = true;
    for (const part of parts) {
      const child = Held.of(part, budget, inside);
      isData &&= child ? child.isData : isPrimitiveData(part);
      if (isInstance && !isData) return undefined;
      children.push(child);
    }
    return new Held(value, container!, parts, children, isData);
  }

  /** The object itself, or a copy of what it was. */
  restore(): object {
    const parts = this.parts.map((part, index) => this.children[index]?.restore() ?? part);
    const now = this.container.parts(this.original as never);
    const isSame = now.length === parts.length && parts.every((part, index) => Object.is(part, now[index]));
    return isSame ? this.original : this.container.make(parts, this.original);
  }
}

function isPrimitiveData(value: unknown): boolean {
  return value === null || !['object', 'function', 'symbol'].includes(typeof value);
}

function pairs(parts: unknown[]): [unknown, unknown][] {
  return Array.from({ length: parts.length / 2 }, (_, index) => [parts[2 * index], parts[2 * index + 1]]);
}
