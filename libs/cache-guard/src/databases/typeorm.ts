import type { Session } from '../core/transactions/session.js';
import { ownValue, type Class } from '../support/objects.js';
import type { MappedClass } from '../values/classes/adapters.js';
import type { PlainEntity } from '../values/classes/classes.js';
import { lazyEntity, type Relation, type RelationLoader } from '../values/libraries/typeorm.js';
import { ending, type DatabaseHooks, type DatabaseLibrary } from './hooks.js';

interface DataSource {
  readonly manager: object;
  readonly driver: { readonly postgres?: unknown };
  readonly options?: { readonly type?: string; readonly replication?: { readonly slaves?: readonly unknown[] } };
  readonly entityMetadatas: readonly EntityMetadata[];
  readonly relationLoader: RelationLoader;
}

interface Mapping {
  readonly columns: readonly Relation[];
  readonly relations: readonly Relation[];
  readonly embeddeds: readonly (Mapping & Relation & { readonly type: unknown })[];
}

interface Column extends Relation {
  /** Begins with the embedded object that it lies in, if any. */
  readonly propertyPath: string;
  readonly isPrimary: boolean;
  readonly isSelect: boolean;
  /** It is a relation's join column, with no field of its own. */
  readonly isVirtual: boolean;
}

interface EntityMetadata extends Mapping {
  readonly target: unknown;
  readonly tableType: string;
  readonly columns: readonly Column[];
  readonly ownColumns: readonly Relation[];
  readonly relationIds: readonly Relation[];
  readonly lazyRelations: readonly Relation[];
}

interface QueryRunner {
  readonly manager: object;
  readonly isTransactionActive: boolean;
  readonly isReleased: boolean;
}

/** How many calls of `EntityManager.transaction` are on the stack. It starts its transaction before it returns. */
let callbacks = 0;

/** TypeORM: a DataSource, with its entities and their embedded classes. */
export const typeOrm: DatabaseLibrary<DataSource> = {
  name: 'TypeORM',
  clientOf: (candidate) =>
    ownValue(candidate, '@instanceof') === Symbol.for('DataSource') ? (candidate as DataSource) : undefined,
  classesOf: ({ entityMetadatas, relationLoader }) =>
    entityMetadatas.flatMap((entity) => {
      const { target, ownColumns, relationIds, lazyRelations } = entity;
      const [own, ...embedded] = mappedClasses(target, { ...entity, columns: [...ownColumns, ...relationIds] });
      const adapter = lazyRelations.length > 0 ? lazyEntity(target as Class, lazyRelations, relationLoader) : undefined;
      // An EntitySchema without a class, and a join table, have a name as their target.
      return [{ ...own!, isEntity: true, adapter }, ...embedded].filter(({ type }) => typeof type === 'function');
    }),
  plainEntitiesOf: ({ entityMetadatas }) =>
    entityMetadatas
      .filter(({ target, tableType }) => typeof target !== 'function' && !/junction|view/.test(tableType))
      .map(plainEntity),
  hasReplicas: ({ options }) => Boolean(options?.replication?.slaves?.length),
  hidesPostgres({ options, driver }, isSeen) {
    const isHidden = options?.type === 'postgres' ? !isSeen(driver.postgres) : options?.type === 'aurora-postgres';
    return isHidden ? 'Use the type "postgres" with the package pg, and without pg-native' : undefined;
  },
  otherSqlOf: ({ options, driver }) =>
    /postgres|mongodb/.test(options?.type ?? '') ? undefined : [driver, 'createQueryRunner'],
  watch: watchTypeOrm,
};

function plainEntity({ columns, relations, relationIds }: EntityMetadata): PlainEntity {
  const fieldsOf = (some: readonly Column[]): string[] => some.map(({ propertyPath }) => propertyPath.split('.')[0]!);
  return {
    primaryKey: fieldsOf(columns.filter(({ isPrimary }) => isPrimary)),
    selected: fieldsOf(columns.filter(({ isSelect, isVirtual }) => isSelect && !isVirtual)),
    fields: [...fieldsOf(columns), ...[...relations, ...relationIds].map(({ propertyName }) => propertyName)],
  };
}

function mappedClasses(type: unknown, { columns, relations, embeddeds }: Mapping): MappedClass[] {
  const fields = [...columns, ...relations, ...embeddeds].map(({ propertyName }) => propertyName);
  return [{ type: type as Class, fields }, ...embeddeds.flatMap((embedded) => mappedClasses(embedded.type, embedded))];
}

/** Every TypeORM transaction, be it a callback's or that of a `save`, is started on a query runner and awaited. */
function watchTypeOrm(dataSource: DataSource, hooks: DatabaseHooks): void {
  hooks.intercept(Object.getPrototypeOf(dataSource.manager), 'transaction', (call) => {
    callbacks++;
    try {
      return call();
    } finally {
      callbacks--;
    }
  });
  hooks.intercept(dataSource, 'createQueryRunner', (create) => {
    const runner: QueryRunner = create();
    hooks.interceptBriefly(runner, 'startTransaction', (start) => {
      if (runner.isTransactionActive) return start();
      return hooks.open(start, (session) => begin(runner, session, hooks), callbacks > 0 ? 'callback' : 'calls');
    });
    return runner;
  });
}

function begin(runner: QueryRunner, opened: Session, hooks: DatabaseHooks): void {
  const { sessions } = hooks;
  hooks.begin(opened, runner, runner.manager);
  hooks.interceptBriefly(runner, 'query', (query) => {
    sessions.get(runner)?.use();
    return query();
  });
  for (const name of ['commitTransaction', 'rollbackTransaction', 'release']) {
    hooks.interceptBriefly(runner, name, (call) => {
      const session = sessions.get(runner);
      if (!session) return call();
      if (name === 'rollbackTransaction') session.fail();
      return ending(session, call, () => {
        // It goes on after a savepoint's end, and after the release of the one runner that SQLite has.
        if (runner.isTransactionActive && !runner.isReleased) return undefined;
        if (sessions.get(runner) === session) sessions.delete(runner);
        return session.close(name === 'commitTransaction');
      });
    });
  }
}
