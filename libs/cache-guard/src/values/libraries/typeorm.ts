import type { Class } from '../../support/objects.js';
import { ownFields, withFields, type Adapter } from '../classes/adapters.js';

/** A relation of a TypeORM entity. */
export interface Relation {
  readonly propertyName: string;
}

/** The part of a DataSource that gives each entity its getters for lazy relations. */
export interface RelationLoader {
  load: unknown;
  enableLazyLoad(relation: Relation, entity: object): void;
}

const OTHER_SOURCE = {
  fault: 'has a lazy relation that is not loaded, and a copy would load it from another DataSource',
  cure: 'await each of its lazy relations first',
};
const NO_LOADER = {
  fault: 'has lazy relations, and the cache does not find how this version of TypeORM loads them',
  cure: 'use a supported version of TypeORM, or plain data',
};

/** Whether a class has TypeORM's `@Entity`, which every copy of TypeORM records in one global variable. */
export function isTypeOrmEntity(type: Class): boolean {
  const { typeormMetadataArgsStorage: storage } = globalThis as {
    typeormMetadataArgsStorage?: { tables?: { target: unknown }[] };
  };
  return storage?.tables?.some(({ target }) => target === type) ?? false;
}

/** An entity with lazy relations. A copy has those that were awaited, and loads the others when it is asked. */
export function lazyEntity(type: Class, relations: readonly Relation[], loader: RelationLoader | undefined): Adapter {
  const names = relations.map(({ propertyName }) => propertyName);
  const getterOf = (entity: object, name: string): (() => unknown) | undefined =>
    Object.getOwnPropertyDescriptor(entity, name)?.get;
  return {
    library: 'typeorm',
    type,
    fields: () => names.flatMap((name) => [`__${name}__`, `__has_${name}__`]),
    problem(entity) {
      if (typeof loader?.load !== 'function' || typeof loader.enableLazyLoad !== 'function') return NO_LOADER;
      const unloaded = names.find((name) => !Object.hasOwn(entity, `__${name}__`));
      const getter = unloaded && getterOf(entity, unloaded);
      return getter && loaderBehind(getter, loader) !== loader ? OTHER_SOURCE : undefined;
    },
    split: (entity) =>
      ownFields(
        entity,
        names.filter((name) => getterOf(entity, name)),
      ),
    blank: () => Object.create(type.prototype),
    join(fields, entity) {
      for (const relation of relations) loader!.enableLazyLoad(relation, entity);
      return withFields(entity, fields);
    },
  };
}

/**
 * Several DataSources may map one class, as with a database for each tenant, and only the getter's closure knows
 * which made an entity. So the getter is called while every loader's `load` does nothing but give itself away.
 */
function loaderBehind(getter: () => unknown, like: RelationLoader): unknown {
  const loaders = Object.getPrototypeOf(like) as RelationLoader;
  const { load } = loaders;
  const asked: unknown[] = [];
  loaders.load = function (this: unknown): Promise<never> {
    asked.push(this);
    return new Promise(() => {});
  };
  try {
    getter.call({});
  } finally {
    loaders.load = load;
  }
  return asked[0];
}
