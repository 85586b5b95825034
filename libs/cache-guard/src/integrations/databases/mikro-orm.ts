import type { Class } from '../../values/classes/types.js';
import { ownValue } from '../../values/encode/properties.js';
import type { Entity, EntityManager as Manager } from '../../values/libraries/mikro-orm-context.js';
import type { DatabaseLibrary } from './library.js';
import { matchItemsByRow } from './transactions/mikro-orm-collections.js';
import { isolateLoaders } from './transactions/mikro-orm-loaders.js';
import { matchRelationsByRow } from './transactions/mikro-orm-relations.js';
import { watchMikroOrm } from './transactions/mikro-orm.js';
import { holds, isObject } from './marks.js';

interface Metadata {
  readonly class?: Class<object>;
  readonly primaryKeys: readonly string[];
}

interface EntityManager {
  getMetadata(): { getAll(): Record<string, Metadata> };
  getHydrator(): { hydrate(entity: object, meta: Metadata, data: object, factory: unknown, type: 'full'): void };
}

/** MikroORM: the global EntityManager, with its entities, its embeddables and the classes that wrap their relations. */
export const mikroOrm: DatabaseLibrary<EntityManager> = {
  name: 'MikroORM',
  clientOf(candidate) {
    const em = holds(candidate, 'em', 'discovery') ? ownValue(candidate, 'em') : candidate;
    const isGlobal = holds(em, 'unitOfWork', 'entityFactory') && ownValue(em as object, 'global') === true;
    return isGlobal ? (em as EntityManager) : undefined;
  },
  classesOf: (em) => classesOf(em).map((type) => ({ type })),
  watch(em, watcher) {
    watchMikroOrm(em, watcher);
    isolateLoaders(em as object as Manager, watcher);
    const classes = classesOf(em);
    for (const { prototype } of classes) {
      if (holds(prototype, '__meta')) matchRelationsByRow(prototype.__meta, watcher);
    }
    const collection = classes.find((type) => 'loadItems' in type.prototype);
    if (collection) matchItemsByRow(collection.prototype, watcher);
  },
};

function classesOf(em: EntityManager): Class[] {
  const mapped = Object.values(em.getMetadata().getAll()).filter((meta) => holds(meta.class?.prototype, '__meta'));
  return [...new Set(mapped.flatMap((meta) => [meta.class!, ...wrappersOf(em, meta)]))];
}

/** Collection, Reference and ScalarReference, which only an entity can show. Hydrating one from nothing runs no hook. */
function wrappersOf(em: EntityManager, meta: Metadata): Class[] {
  if (meta.primaryKeys.length === 0) return [];
  const entity: Entity = Object.create(meta.class!.prototype);
  em.getHydrator().hydrate(entity, meta, {}, entity.__factory, 'full');
  const wrappers = [entity.__helper.toReference(), ...Object.values(entity)];
  return wrappers.filter(isObject).map((wrapper) => wrapper.constructor);
}
