import { ownValue } from '../../values/encode/properties.js';
import type { DatabaseLibrary } from './library.js';
import { holds } from './marks.js';
import { isolateLoaders } from './mikro-orm-loaders.js';
import { watchMikroOrm } from './transactions/mikro-orm.js';

/** MikroORM: the global EntityManager, which the ORM stands for too. Its entities are never cached. */
export const mikroOrm: DatabaseLibrary = {
  name: 'MikroORM',
  clientOf: (candidate) =>
    [candidate, ownValue(candidate, 'em')].find(
      (each): each is object =>
        holds(each, 'config', 'driver', 'eventManager') && ownValue(each as object, 'global') === true,
    ),
  classesOf: () => [],
  watch(em, watcher) {
    isolateLoaders(em, watcher);
    watchMikroOrm(em, watcher);
  },
};
