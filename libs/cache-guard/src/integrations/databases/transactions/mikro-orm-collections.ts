import { types } from 'node:util';
import type { Entity } from '../../../values/libraries/mikro-orm-context.js';
import { isHandedOver } from '../../../values/libraries/mikro-orm-origins.js';
import { entityOf, rowOf } from '../../../values/libraries/mikro-orm-rows.js';
import { holds } from '../marks.js';
import type { Watcher } from '../watcher.js';

interface Collection {
  readonly owner: Entity;
  readonly items: Set<Entity>;
}

type Index = Map<string | undefined, Entity>;

/** The methods that take entities: one by one or in a list, bare or in a Reference. */
const METHODS = ['add', 'addWithoutPropagation', 'contains', 'set', 'remove', 'removeWithoutPropagation'];

/**
 * A Collection compares entities by identity, and a cached one is not the identity map's. So each that it is given is
 * exchanged for its own item of that row. Else `remove` would do nothing, and `set` would delete the row as an orphan.
 */
export function matchItemsByRow(collections: object, watcher: Watcher): void {
  /** The items by row, of each collection that has met a cached entity. */
  const indexes = new WeakMap<Collection, Index>();
  /** The one whose method is running. Its calls of its own methods need no second look. */
  let running: Collection | undefined;

  for (const name of METHODS) {
    // These go through every item anyway, so they can afford to index those that a flush has given an id since.
    const reindexes = /^(?:set|remove)/.test(name);
    watcher.intercept(collections, name, (call, args, self: Collection) => {
      if (running === self) return call();
      if (!indexes.has(self) && !isHandedOver(self.owner) && !args.some(holdsCached)) return call();
      if (reindexes || !indexes.has(self)) indexes.set(self, new Map(Array.from(self.items, withRow)));
      const outer = running;
      running = self;
      try {
        return call(withOwnItems(args, self, indexes.get(self)!));
      } finally {
        running = outer;
      }
    });
  }
}

function withOwnItems(args: unknown[], { items }: Collection, index: Index): unknown[] {
  const given = new Set<Entity>();
  const exchange = (value: unknown): unknown => {
    if (isList(value)) return Array.from(value, exchange);
    const entity = entityOf(value);
    const row = entity && rowOf(entity);
    if (!entity || row === undefined || items.has(entity)) return value;
    const own = index.get(row);
    if (own && (items.has(own) || given.has(own))) return own;
    index.set(row, entity);
    given.add(entity);
    return value;
  };
  return args.map(exchange);
}

function withRow(item: Entity): [string | undefined, Entity] {
  return [rowOf(item), item];
}

function holdsCached(value: unknown): boolean {
  if (isList(value)) return [...value].some(holdsCached);
  const entity = entityOf(value);
  return entity !== undefined && isHandedOver(entity);
}

/** An iterator is left alone, as it could be read only once. */
function isList(value: unknown): value is Iterable<unknown> {
  return Array.isArray(value) || types.isSet(value) || (holds(value, 'owner', 'items') && !entityOf(value));
}
