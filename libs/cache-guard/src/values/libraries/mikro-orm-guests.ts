import { intercept } from '../../support/intercept.js';
import type { Entity, EntityManager, UnitOfWork } from './mikro-orm-context.js';
import { rowOf } from './mikro-orm-rows.js';

/** A hit can be a new copy, so a manager that lives long must let go of a row's older ones. */
const MOST_HELD = 10_000;

const guestsByManager = new WeakMap<EntityManager, Guests>();
const hosts = new WeakMap<Entity, Guests>();

/** The entities that one manager's `flush` writes, if they have changed, though they are not in its identity map. */
export class Guests {
  private held: Entity[] = [];
  /** Of those before them, the last copy of each row. That is as many as an identity map would hold. */
  private readonly lastByRow = new Map<string | undefined, Entity>();
  private older: WeakRef<Entity>[] = [];
  /** Those that are the whole value of an entry, by that entry's text. */
  private readonly byText = new Map<string, Entity>();
  /** Those that are known to have a change. */
  private readonly marked = new Set<Entity>();

  /** `outer` are those of the manager that this one's identity map was copied from, as a transaction's is. */
  private constructor(private outer?: Guests) {}

  static of(em: EntityManager): Guests {
    return guestsByManager.get(em) ?? new Guests().attachTo(em);
  }

  /** Says that MikroORM has marked a change of the entity. */
  static mark(entity: Entity): void {
    hosts.get(entity)?.marked.add(entity);
  }

  /** Notes that an entity is the value that `text` stands for. */
  static remember(entity: Entity, text: string): void {
    hosts.get(entity)?.byText.set(text, entity);
  }

  /** The entity that a manager was given for `text`. Not for the global one, which every request shares. */
  static recall(em: EntityManager | undefined, text: string): Entity | undefined {
    return em && !em.global ? guestsByManager.get(em)?.byText.get(text) : undefined;
  }

  add(entity: Entity): void {
    hosts.set(entity, this);
    if (this.held.push(entity) < 2 * MOST_HELD) return;
    this.older = this.older.filter((reference) => reference.deref());
    for (const old of this.held.splice(0, MOST_HELD)) this.retire(old);
    for (const text of [...this.byText.keys()].slice(0, -MOST_HELD)) this.byText.delete(text);
  }

  /** Its own guests. Once `clear` has been called, it has none. */
  list(): Entity[] {
    const older = this.older.flatMap((reference) => reference.deref() ?? []);
    return [...new Set([...older, ...this.lastByRow.values(), ...this.held, ...this.marked])];
  }

  private retire(entity: Entity): void {
    const row = rowOf(entity);
    const earlier = this.lastByRow.get(row);
    this.lastByRow.set(row, entity);
    if (!earlier || earlier === entity) return;
    if (hasChanged(earlier)) this.marked.add(earlier);
    else this.older.push(new WeakRef(earlier));
  }

  private attachTo(em: EntityManager): this {
    guestsByManager.set(em, this);
    const work = em.getUnitOfWork(false);
    const before = (name: string, step: () => void): unknown =>
      intercept(work, name, (proceed) => {
        step();
        return proceed();
      });
    before('computeChangeSets', () => this.persist(work, (guests) => guests.list()));
    before('shouldAutoFlush', () => this.persist(work, (guests) => guests.marked));
    before('clear', () => this.clear());
    intercept(em, 'fork', (fork, [options]) => {
      const made: EntityManager = fork();
      if (options?.clear === false) new Guests(this).attachTo(made);
      return made;
    });
    return this;
  }

  private persist(work: UnitOfWork, choose: (guests: Guests) => Iterable<Entity>): void {
    for (const entity of choose(this)) {
      if (hasChanged(entity)) work.persist(entity, undefined, { cascade: false, checkRemoveStack: true });
      // A marked one is written, and then only needs to be held as any other.
      else if (this.marked.delete(entity)) this.add(entity);
    }
    this.outer?.persist(work, choose);
  }

  private clear(): void {
    for (const entity of this.list()) if (hosts.get(entity) === this) hosts.delete(entity);
    this.held = [];
    this.older = [];
    this.lastByRow.clear();
    this.byText.clear();
    this.marked.clear();
    this.outer = undefined;
  }
}

/** Calls {@link Guests.mark} whenever MikroORM raises this flag to mark a change. */
export function markWhen(owner: Record<string, unknown>, flag: string, entityOf: () => Entity): void {
  let isRaised = owner[flag];
  Object.defineProperty(owner, flag, {
    get: () => isRaised,
    set(value: unknown) {
      isRaised = value;
      if (value) Guests.mark(entityOf());
    },
  });
}

function hasChanged(entity: Entity): boolean {
  const { __helper: helper, __meta: meta } = entity;
  // It was never saved, or has been removed.
  if (!helper.__managed || !helper.__originalEntityData) return false;
  if (!helper.__initialized) return helper.__touched === true;
  const comparator = entity.__factory.em.getComparator();
  return (
    !comparator.matching(meta.className, helper.__originalEntityData, comparator.prepareEntity(entity)) ||
    meta.relations.some(({ name }) => (entity[name] as { isDirty?(): boolean } | undefined)?.isDirty?.())
  );
}
