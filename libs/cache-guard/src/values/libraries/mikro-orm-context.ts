import type { Fields } from '../classes/adapter.js';

/** What MikroORM knows of an entity's class. */
export interface Metadata {
  readonly className: string;
  readonly tableName?: string;
  readonly root: Metadata;
  readonly properties: Record<string, { readonly ref?: boolean; readonly serializedPrimaryKey?: boolean }>;
  readonly relations: readonly { readonly name: string }[];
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
  readonly __originalEntityData?: Fields;
  __em?: EntityManager;
  init(options?: object): Promise<unknown>;
  hasPrimaryKey(): boolean;
  getPrimaryKeys(): unknown;
  getSerializedPrimaryKey(): string;
  toReference(): { property?: unknown };
}

/** What a `flush` writes from. */
export interface UnitOfWork {
  persist(entity: Entity, visited: undefined, options: object): void;
  remove(entity: Entity): void;
  getById(name: string, id: unknown, schema?: string): unknown;
  merge(entity: Entity, visited: Set<Entity>): void;
  getIdentityMap(): Iterable<Entity>;
  getPersistStack(): Iterable<Entity>;
  getRemoveStack(): Iterable<Entity>;
}

/** The global EntityManager, or a fork of it. */
export interface EntityManager {
  readonly config: { get(option: string): unknown };
  readonly global: boolean;
  readonly useContext: boolean;
  readonly transactionContext?: object;
  fork(options: object): EntityManager;
  getContext(validate: boolean): EntityManager;
  getUnitOfWork(useContext: false): UnitOfWork;
  getConnection(type: 'write'): object;
  getComparator(): {
    prepareEntity(entity: Entity): Fields;
    matching(name: string, a: unknown, b: unknown): boolean;
  };
}

const NO_CONTEXT = 'A cached entity can load a reference only inside a RequestContext, or after em.merge(entity).';
const lookouts = new WeakMap<object, EntityManager>();
const globals = new WeakMap<object, EntityManager>();

/**
 * Lets an entity use the EntityManager of the request that holds it, as one that the request had found would. It stays
 * out of the identity map, where it would answer the request's own queries from the cache.
 */
export function followContext(entity: Entity): void {
  const helper = entity.__helper;
  let own: EntityManager | undefined;
  Object.defineProperty(helper, '__em', {
    // Without any manager, a Reference would pass off an entity that is not loaded as loaded.
    get: () => own ?? contextOf(entity) ?? (helper.__initialized ? undefined : lookoutOf(entity)),
    set: (em: EntityManager | undefined) => (own = em),
  });
  if (helper.__initialized) return;

  const { init } = helper;
  helper.init = async (options) => {
    const work = (own ?? contextOf(entity))?.getContext(false).getUnitOfWork(false);
    if (work === undefined) throw new Error(NO_CONTEXT);
    // A query fills the entity that the identity map holds.
    if (!work.getById(entity.__meta.className, helper.getPrimaryKeys(), helper.__schema)) {
      work.merge(entity, new Set([entity]));
    }
    return init.call(helper, options);
  };
}

/** Notes the manager that, under `allowGlobalContext`, does the work outside any request. */
export function knowGlobal(em: EntityManager): void {
  if (em.config.get('allowGlobalContext')) globals.set(em.config, em);
}

/** The manager that a query would use now, if it were made through the global one. */
export function contextOf(entity: Entity): EntityManager | undefined {
  const lookout = lookoutOf(entity);
  const em = lookout.getContext(false);
  return em === lookout ? globals.get(em.config)?.getContext(false) : em;
}

/** Whether a manager is only ever asked for the one of the current request or transaction. */
export function isLookout(em: EntityManager): boolean {
  return lookouts.get(em.config) === em;
}

function lookoutOf({ __factory: { em } }: Entity): EntityManager {
  if (!lookouts.has(em.config)) lookouts.set(em.config, em.fork({ useContext: true, disableContextResolution: true }));
  return lookouts.get(em.config)!;
}
