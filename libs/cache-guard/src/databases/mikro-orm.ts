import type { LoadListener, ParentLoad } from '../core/model/parent-load.js';
import { ownValue, containsObject } from '../support/objects.js';
import { isMikroOrmObject } from '../values/libraries/libraries.js';
import { ending, type DatabaseHooks, type DatabaseLibrary } from './hooks.js';
import { holds } from './discovery.js';

interface EntityManager {
  readonly config: { get(name: 'replicas'): readonly unknown[] | undefined };
  getPlatform(): { getDefaultSchemaName(): string | undefined };
  /** Version 7 has no Knex. */
  getConnection(type?: 'write'): { getKnex?(): { readonly client: { readonly driver: unknown } } };
  getContext(validate: false): EntityManager;
  getTransactionContext(): object | undefined;
  getUnitOfWork(useContext: false): UnitOfWork;
  fork(options: object): EntityManager;
}

interface Entity {
  /** What `wrap(entity, true)` gives. */
  readonly __helper: { getPrimaryKeys(): unknown; getSchema(): string | undefined };
}

interface UnitOfWork {
  getIdentityMap(): Iterable<Entity>;
  getPersistStack(): Iterable<Entity>;
  getById(type: unknown, id: unknown, schema: string | undefined): Entity | undefined;
  merge(entity: Entity, visited: Set<Entity>): void;
  computeChangeSets(): void;
  getChangeSets(): { readonly type: string; readonly entity: Entity }[];
  getCollectionUpdates(): { readonly owner: Entity }[];
  persist(entity: Entity, visited: undefined, options: object): void;
  remove(entity: Entity): void;
}

/** A loader's forks, by the manager that each stands in for. */
type Forks = Map<EntityManager, EntityManager>;

/** MikroORM: the global EntityManager, which the ORM stands for too. Its entities are never cached. */
export const mikroOrm: DatabaseLibrary<EntityManager> = {
  name: 'MikroORM',
  clientOf: (candidate) =>
    [candidate, ownValue(candidate, 'em')].find(
      (each): each is EntityManager =>
        holds(each, 'config', 'driver', 'eventManager') && ownValue(each as object, 'global') === true,
    ),
  hasReplicas: (em) => Boolean(em.config.get('replicas')?.length),
  hidesPostgres(em, isSeen) {
    if (!isPostgres(em)) return undefined;
    const connection = em.getConnection();
    const isOnPg = connection.getKnex
      ? isSeen(connection.getKnex().client.driver)
      : connection.constructor.name === 'PostgreSqlConnection';
    return isOnPg ? undefined : 'Use @mikro-orm/postgresql';
  },
  otherSqlOf: (em) => (isPostgres(em) ? undefined : [Object.getPrototypeOf(em.getConnection()), 'execute']),
  watch(em, hooks) {
    isolateLoaders(em, hooks);
    watchTransactions(em, hooks);
  },
};

function isPostgres(em: EntityManager): boolean {
  return em.getPlatform().getDefaultSchemaName() === 'public';
}

/** MikroORM's transactions. `transactional`, its decorator and a `flush` all go through the connection. */
function watchTransactions(global: EntityManager, hooks: DatabaseHooks): void {
  const connection = global.getConnection('write');
  const { sessions } = hooks;

  hooks.intercept(connection, 'transactional', (call, args) =>
    args[1]?.ctx ? hooks.transactions.run(call) : hooks.transaction(call, args),
  );
  hooks.intercept(Object.getPrototypeOf(global), 'begin', (begin, _args, self: EntityManager) => {
    const em = self.getContext(false);
    return hooks.open(begin, (session) => {
      // With `disableTransactions`, nothing has begun.
      const context = em.getTransactionContext();
      if (!context) return void session.close(false);
      hooks.begin(session, context);
      session.claim(() => global.getContext(false) === em);
    });
  });
  for (const name of ['commit', 'rollback']) {
    hooks.intercept(connection, name, (call, [context]) => {
      const session = sessions.get(context);
      return session ? ending(session, call, () => session.close(name === 'commit')) : call();
    });
  }
  hooks.intercept(connection, 'execute', (execute, [, , , context]) => {
    sessions.get(context)?.use();
    return execute();
  });
}

/**
 * Keeps loaders out of their callers' identity maps, which may hold an old row or an unsaved change. Every method of a
 * manager begins with `getContext`. Inside a loader, that gives a fork in place of any manager that was made outside.
 */
function isolateLoaders(global: object, hooks: DatabaseHooks): void {
  const managers: object = Object.getPrototypeOf(global);
  const owners = new WeakMap<EntityManager, ParentLoad>();
  const forksByLoad = new WeakMap<ParentLoad, Forks | undefined>();
  /** The loaders whose last result held entities. That is never stored, so a fork would only risk a second run. */
  const returningEntities = new WeakSet<object>();
  /** The manager whose `fork` is running. That calls the new one, which has no owner yet. */
  let forking: EntityManager | undefined;

  /** `undefined` for a load that runs in its caller's managers. */
  function forksOf(load: ParentLoad): Forks | undefined {
    if (forksByLoad.has(load)) return forksByLoad.get(load);
    // A load around this one may make plain data of the entities, and store that.
    const forks: Forks | undefined = returningEntities.has(load.loader) && !load.outer ? undefined : new Map();
    forksByLoad.set(load, forks);
    if (!forks) load.markUncommitted(undefined);
    load.onLoaded((value) => {
      const returnsEntities = containsObject(value, isMikroOrmObject);
      if (returnsEntities) returningEntities.add(load.loader);
      else returningEntities.delete(load.loader);
      return forks && handOver(forks, returnsEntities);
    });
    return forks;
  }

  hooks.intercept(managers, 'fork', (fork, _args, self) => {
    const { load } = hooks;
    if (!load) return fork();
    const outer = forking;
    forking = self;
    try {
      const made: EntityManager = fork();
      owners.set(made, load);
      return made;
    } finally {
      forking = outer;
    }
  });

  hooks.intercept(managers, 'getContext', (resolve, _args, self) => {
    const em: EntityManager = resolve();
    const { load } = hooks;
    if (!load || owners.get(em) === load || (forking && forking !== self)) return em;
    const forks = forksOf(load);
    if (!forks) return em;
    if (!forks.has(em)) forks.set(em, em.fork({ disableContextResolution: true, keepTransactionContext: true }));
    return forks.get(em);
  });
}

/**
 * Leaves the caller's managers as the loader would have without the cache. Its unflushed changes are theirs to write,
 * and so are its entities if it returns any. A manager has one object for each row, so where the caller has one
 * already, only a run of the loader in that manager can give the right result.
 */
function handOver(forks: Forks, returnsEntities: boolean): ReturnType<LoadListener> {
  try {
    // The caller may be a loader too, with a fork of its own.
    const pairs = Array.from(forks, ([em, fork]) => ({
      from: fork.getUnitOfWork(false),
      to: em.getContext(false).getUnitOfWork(false),
    }));
    if (returnsEntities && pairs.some(({ from, to }) => mayShareRows(from, to))) return 'rerun';
    for (const { from, to } of pairs) {
      from.computeChangeSets();
      if (returnsEntities) moveEntities(from, to);
      moveChanges(from, to);
    }
    return undefined;
  } catch {
    // The changes are invalid, or this MikroORM lacks one of the methods.
    return 'rerun';
  }
}

/** An entity that its own manager does not find by its key could not be found in the other either. */
function mayShareRows(from: UnitOfWork, to: UnitOfWork): boolean {
  return [...from.getIdentityMap()].some((entity) => {
    const row = [entity.constructor, entity.__helper.getPrimaryKeys(), entity.__helper.getSchema()] as const;
    return from.getById(...row) !== entity || to.getById(...row) !== undefined;
  });
}

function moveEntities(from: UnitOfWork, to: UnitOfWork): void {
  const entities = new Set([...from.getIdentityMap(), ...from.getPersistStack()]);
  // As visited ones, they keep the state that they were loaded with, so what the loader has changed is still a change.
  for (const entity of entities) to.merge(entity, entities);
}

function moveChanges(from: UnitOfWork, to: UnitOfWork): void {
  for (const { owner } of from.getCollectionUpdates()) to.persist(owner, undefined, { cascade: false });
  for (const { type, entity } of from.getChangeSets()) {
    if (type.startsWith('delete')) to.remove(entity);
    else to.persist(entity, undefined, { cascade: false });
  }
}
