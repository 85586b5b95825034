import { ownValue } from '../support/objects.js';
import type { DatabaseLibrary } from './library.js';
import { holds } from './marks.js';
import { isolateLoaders } from './mikro-orm-loaders.js';
import { watchMikroOrm } from './transactions/mikro-orm.js';

interface EntityManager {
  getPlatform(): { getDefaultSchemaName(): string | undefined };
  /** Version 7 has no Knex. */
  getConnection(): { getKnex?(): { readonly client: { readonly driver: unknown } } };
}

/** MikroORM: the global EntityManager, which the ORM stands for too. Its entities are never cached. */
export const mikroOrm: DatabaseLibrary<EntityManager> = {
  name: 'MikroORM',
  clientOf: (candidate) =>
    [candidate, ownValue(candidate, 'em')].find(
      (each): each is EntityManager =>
        holds(each, 'config', 'driver', 'eventManager') && ownValue(each as object, 'global') === true,
    ),
  classesOf: () => [],
  hidesPostgres(em, isSeen) {
    if (!isPostgres(em)) return undefined;
    const connection = em.getConnection();
    const isOnPg = connection.getKnex
      ? isSeen(connection.getKnex().client.driver)
      : connection.constructor.name === 'PostgreSqlConnection';
    return isOnPg ? undefined : 'Use @mikro-orm/postgresql';
  },
  otherSqlOf: (em) => (isPostgres(em) ? undefined : [Object.getPrototypeOf(em.getConnection()), 'execute']),
  watch(em, watcher) {
    isolateLoaders(em, watcher);
    watchMikroOrm(em, watcher);
  },
};

function isPostgres(em: EntityManager): boolean {
  return em.getPlatform().getDefaultSchemaName() === 'public';
}
