import type { Entity, Metadata } from '../../../values/libraries/mikro-orm-context.js';
import { isHandedOver } from '../../../values/libraries/mikro-orm-origins.js';
import { entityOf, rowOf } from '../../../values/libraries/mikro-orm-rows.js';
import type { Watcher } from '../watcher.js';

/**
 * The setter of a two-way relation takes another object for another row, and unlinks the old one or deletes it as an
 * orphan. So where a cached entity is of the row that the relation has already, it is put in past the setter.
 */
export function matchRelationsByRow({ relations, definedProperties }: Metadata, watcher: Watcher): void {
  for (const { name } of relations) {
    const accessor = definedProperties?.[name];
    if (!accessor) continue;
    watcher.intercept(accessor, 'set', (set, [value], self: Entity) => {
      const fields = self.__helper.__data;
      const old = entityOf(fields[name]);
      const given = old && entityOf(value);
      if (!old || !given || !areCopies(old, given)) return set();
      // eslint-disable-next-line no-restricted-syntax -- this is where the setter itself keeps the value
      fields[name] = fields[name] === old ? given : given.__helper.toReference();
      return undefined;
    });
  }
}

function areCopies(one: Entity, other: Entity): boolean {
  if (one === other || !(isHandedOver(one) || isHandedOver(other))) return false;
  const row = rowOf(one);
  return row !== undefined && row === rowOf(other);
}
