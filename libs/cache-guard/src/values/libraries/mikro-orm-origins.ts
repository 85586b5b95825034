import { types } from 'node:util';
import type { Fields } from '../classes/adapter.js';
import { contextOf, followContext, type Entity, type EntityManager } from './mikro-orm-context.js';
import { Guests, markWhen } from './mikro-orm-guests.js';

/**
 * Whose `flush` would write an entity if there were no cache: that of the request's own manager, that of a fork which
 * the caller holds, or nobody's, as the loader made a fork for itself.
 */
export type Origin = 'context' | 'fork' | 'detached';

const origins = new WeakMap<Entity, Origin>();

/** The origin of a copy, of what a loader has found, or of an entity that is given to `set`. */
export function originOf(entity: Entity): Origin {
  const em = entity.__helper.__em;
  return origins.get(entity) ?? (em && em === contextOf(entity) ? 'context' : 'detached');
}

/** Whether an entity has come from the cache or from a loader, and so is in no identity map of its holder's. */
export function isHandedOver(entity: Entity): boolean {
  return origins.has(entity);
}

/** Gives an entity to a caller. If it has changed by the next `flush` of `em`, that writes it. */
export function handOver(entity: Entity, origin: Origin, em: EntityManager | undefined): void {
  if (!origins.has(entity)) {
    origins.set(entity, origin);
    followContext(entity);
    separateDates(entity.__helper.__originalEntityData ?? {});
    markWhen(entity.__helper, '__touched', () => entity);
    if (origin === 'fork') entity.__helper.__em = em;
  }
  if (em && origins.get(entity) !== 'detached') Guests.of(em).add(entity);
}

/** A found entity shares its Dates with the row that a flush compares it to, which would hide a change in place. */
function separateDates(row: Fields): void {
  for (const [key, value] of Object.entries(row)) if (types.isDate(value)) row[key] = new Date(value);
}
