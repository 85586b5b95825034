import type { ParentLoad } from '../../../core/model/parent-load.js';
import { isLookout, knowGlobal, type EntityManager } from '../../../values/libraries/mikro-orm-context.js';
import { Guests } from '../../../values/libraries/mikro-orm-guests.js';
import { handOver, type Origin } from '../../../values/libraries/mikro-orm-origins.js';
import type { Watcher } from '../watcher.js';

/**
 * Keeps loaders out of their callers' identity maps, which may hold an old row or an unsaved change. Every method of a
 * manager begins with `getContext`. Inside a loader, that gives a fork in place of any manager that was made outside.
 */
export function isolateLoaders(global: EntityManager, watcher: Watcher): void {
  const managers: object = Object.getPrototypeOf(global);
  const owners = new WeakMap<EntityManager, ParentLoad>();
  const forksByLoad = new WeakMap<ParentLoad, Map<EntityManager, EntityManager>>();
  /** The manager whose `fork` is running. That calls the new one, which has no owner yet. */
  let forking: EntityManager | undefined;
  knowGlobal(global);

  watcher.intercept(managers, 'fork', (fork, _args, self) => {
    const { load } = watcher;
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

  watcher.intercept(managers, 'getContext', (resolve, _args, self) => {
    const em: EntityManager = resolve();
    const { load } = watcher;
    if (!load || owners.get(em) === load || (forking && forking !== self) || isLookout(em)) return em;
    const forks = forksByLoad.get(load) ?? new Map<EntityManager, EntityManager>();
    if (!forks.has(em)) {
      const fork = em.fork({ disableContextResolution: true, keepTransactionContext: true });
      forksByLoad.set(load, forks.set(em, fork));
      const origin = self.useContext ? 'context' : 'fork';
      load.onLoaded((hasCaller) => handBack(fork, origin, hasCaller ? em.getContext(false) : undefined));
    }
    return forks.get(em);
  });
}

/** Leaves what the loader found, and what it has not flushed, to its caller's next `flush`. */
function handBack(fork: EntityManager, origin: Origin, caller: EntityManager | undefined): void {
  const work = fork.getUnitOfWork(false);
  for (const entity of [...work.getIdentityMap(), ...Guests.of(fork).list()]) handOver(entity, origin, caller);
  const callers = caller?.getUnitOfWork(false);
  for (const entity of work.getPersistStack()) callers?.persist(entity, undefined, { cascade: false });
  for (const entity of work.getRemoveStack()) callers?.remove(entity);
}
