import type { Fields } from '../classes/adapter.js';

/** What MikroORM knows of an entity's class. */
export interface Metadata {
  readonly className: string;
  readonly tableName?: string;
  readonly root: Metadata;
  readonly properties: Record<string, { readonly ref?: boolean; readonly serializedPrimaryKey?: boolean }>;
  readonly definedProperties?: PropertyDescriptorMap;
}

/** A MikroORM entity or embeddable. */
export interface Entity extends Fields {
  readonly __meta: Metadata;
  readonly __factory: { readonly em: EntityManager };
  readonly __helper: Helper;
}

/** The state that MikroORM keeps beside an entity's fields: what `wrap(entity, true)` gives. */
export interface Helper extends Fields {
  readonly __data: Fields;
  readonly __schema?: string;
  __em?: EntityManager;
  init(options?: object): Promise<unknown>;
  getPrimaryKeys(): unknown;
  toReference(): { property?: unknown };
}

interface EntityManager {
  fork(options: object): EntityManager;
  getContext(validate: boolean): EntityManager;
  getUnitOfWork(): {
    persist(entity: Entity, visited: undefined, options: object): void;
    getById(name: string, id: unknown, schema?: string): unknown;
    merge(entity: Entity, visited: Set<Entity>): void;
  };
}

const NO_CONTEXT = 'A cached entity can load a reference only inside a RequestContext, or after em.merge(entity).';
const lookouts = new WeakMap<object, EntityManager>();

/**
 * Lets a copy use the EntityManager of the request that holds it, as the entity that was found would. It stays out of
 * the identity map, where it would answer the request's own queries from the cache.
 */
export function followContext(entity: Entity): void {
  const helper = entity.__helper;
  let own: EntityManager | undefined;
  Object.defineProperty(helper, '__em', {
    // Without any manager, a Reference would pass off an entity that is not loaded as loaded.
    get: () => own ?? contextOf(entity) ?? (helper.__initialized ? undefined : lookoutOf(entity)),
    set: (em: EntityManager | undefined) => (own = em),
  });
  persistWhen(helper, '__touched', () => entity);
  if (helper.__initialized) return;

  const { init } = helper;
  helper.init = async (options) => {
    const work = (own ?? contextOf(entity))?.getUnitOfWork();
    if (work === undefined) throw new Error(NO_CONTEXT);
    // A query fills the entity that the identity map holds.
    if (!work.getById(entity.__meta.className, helper.getPrimaryKeys(), helper.__schema)) {
      work.merge(entity, new Set([entity]));
    }
    return init.call(helper, options);
  };
}

/** Hands the entity to the request's next `flush` whenever MikroORM raises this flag to mark a change. */
export function persistWhen(owner: Fields, flag: string, entityOf: () => Entity): void {
  let isRaised = owner[flag];
  Object.defineProperty(owner, flag, {
    get: () => isRaised,
    set(value: unknown) {
      isRaised = value;
      if (value) contextOf(entityOf())?.getUnitOfWork().persist(entityOf(), undefined, { cascade: false });
    },
  });
}

function contextOf(entity: Entity): EntityManager | undefined {
  const lookout = lookoutOf(entity);
  const em = lookout.getContext(false);
  return em === lookout ? undefined : em;
}

/** A manager that is only ever asked for the one of the current request or transaction. */
function lookoutOf({ __factory }: Entity): EntityManager {
  if (!lookouts.has(__factory)) {
    lookouts.set(__factory, __factory.em.fork({ useContext: true, disableContextResolution: true }));
  }
  return lookouts.get(__factory)!;
}
