import { intercept } from '../support/intercept.js';
import type { Undo } from '../support/watch.js';

type Filters = Record<string, unknown> | undefined;

/** The public members of an entity manager that are used here. */
interface EntityManager {
  readonly schema: string | undefined;
  readonly config: { get(option: string): unknown };
  getContext(validate: false): EntityManager;
  getFilterParams(name: string): unknown;
  getMetadata(): { getAll(): Record<string, { filters: Filters }> | Map<unknown, { filters: Filters }> };
}

/** What MikroORM's `RequestContext` keeps for a request. */
interface RequestContext {
  readonly map: ReadonlyMap<string, EntityManager>;
}

/** Reduces MikroORM's request context to what changes a query: its database, its schema and its filters. */
export class MikroOrmContexts {
  /** MikroORM lists no filter parameters, so it is asked for each name that is declared or was ever set. */
  private readonly filterNames = new Set<string>();
  /** The filters that were added to a request's own manager. */
  private readonly added = new WeakMap<EntityManager, unknown[]>();
  /** The database of each configuration that has been met. */
  private readonly databases = new WeakMap<object, string>();
  private readonly prototypes = new WeakSet<object>();
  private readonly undos: Undo[] = [];

  /** Call it when a context is entered, before the app can set a filter in it. */
  follow(store: unknown): void {
    for (const em of (store as RequestContext).map.values()) {
      if (this.databases.has(em.config)) continue;
      const all = em.getMetadata().getAll();
      const declared = (all instanceof Map ? [...all.values()] : Object.values(all)).map(({ filters }) => filters);
      for (const filters of [em.config.get('filters') as Filters, ...declared]) {
        for (const name in filters) this.filterNames.add(name);
      }
      this.wrapSetters(Object.getPrototypeOf(em));
      const url = String(em.config.get('clientUrl')).replace(/\/\/.*@/, '//');
      this.databases.set(
        em.config,
        JSON.stringify([url, ...['host', 'port', 'dbName', 'schema'].map((option) => em.config.get(option))]),
      );
    }
  }

  /** All that sets one request's queries apart from another's. It throws if this version of MikroORM does not say. */
  settingsOf(store: unknown): unknown[] {
    this.follow(store);
    const settings: unknown[] = [];
    for (const em of (store as RequestContext).map.values()) {
      settings.push(this.databases.get(em.config), em.schema, ...(this.added.get(em) ?? []));
      for (const name of [...this.filterNames].sort()) {
        const parameters = em.getFilterParams(name);
        if (parameters !== undefined) settings.push(name, parameters);
      }
    }
    return settings;
  }

  close(): void {
    for (const undo of this.undos.splice(0)) undo();
  }

  private wrapSetters(managers: object): void {
    if (this.prototypes.has(managers)) return;
    this.undos.push(
      intercept(managers, 'setFilterParams', (set, [name]) => (this.filterNames.add(name), set())),
      intercept(managers, 'addFilter', (add, args, self: EntityManager) => {
        const em = self.getContext(false);
        // A condition that is a function may close over anything, and so cannot be compared.
        this.added.set(em, [...(this.added.get(em) ?? []), args]);
        return add();
      }),
    );
    this.prototypes.add(managers);
  }
}
