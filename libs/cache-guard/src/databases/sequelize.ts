import type { Session } from '../core/transactions/session.js';
import type { Interceptor } from '../support/intercept.js';
import { ownValue, type Class } from '../support/objects.js';
import { ending, noting, type DatabaseHooks, type DatabaseLibrary } from './hooks.js';
import { findHolder } from './discovery.js';

interface Sequelize {
  readonly options?: { readonly replication?: { readonly read?: object } };
  readonly dialect: { readonly name: string };
  readonly connectionManager: { readonly lib?: unknown };
  readonly models: Record<string, Class>;
  readonly Sequelize: { readonly Utils: Record<string, Class> };
}

interface Transaction {
  readonly parent?: Transaction;
}

// What `fn`, `col` and the like return. An instance keeps those that its includes were found with.
const EXPRESSIONS = ['Fn', 'Col', 'Cast', 'Literal', 'Json', 'Where'];

/** Sequelize: a connection, which a model stands for too, with its models. */
export const sequelize: DatabaseLibrary<Sequelize> = {
  name: 'Sequelize',
  clientOf: (candidate) =>
    findHolder([candidate, ownValue(candidate, 'sequelize')], 'modelManager', 'connectionManager', 'models'),
  classesOf: ({ models, Sequelize: { Utils } }) =>
    [...Object.values(models), ...EXPRESSIONS.map((name) => Utils[name]!)].map((type) => ({ type })),
  hasReplicas,
  hidesPostgres: ({ dialect, connectionManager }, isSeen) =>
    dialect.name === 'postgres' && !isSeen(connectionManager.lib) ? 'Use the package pg, without "native"' : undefined,
  otherSqlOf: (client) => (client.dialect.name === 'postgres' ? undefined : [client, 'query']),
  watch: (client, hooks) => watchSequelize(client, hooks, 'transaction'),
};

/** Sequelize 7: a connection. */
export const sequelize7: DatabaseLibrary<Sequelize> = {
  name: 'Sequelize',
  clientOf: (candidate) => findHolder([candidate], 'dialect', 'rawOptions', 'models', 'pool'),
  hasReplicas,
  otherSqlOf: (client) => (client.dialect.name === 'postgres' ? undefined : [client, 'queryRaw']),
  watch: (client, hooks) => watchSequelize(client, hooks, 'startUnmanagedTransaction'),
};

function hasReplicas({ options }: Sequelize): boolean {
  return [options?.replication?.read ?? []].flat().length > 0;
}

/** Sequelize's managed and unmanaged transactions, and the savepoints of both. `unmanaged` is the method that begins the latter. */
function watchSequelize(sequelize: object, hooks: DatabaseHooks, unmanaged: string): void {
  const sessionOf = (transaction: Transaction | null | undefined): Session | undefined =>
    transaction ? (hooks.sessions.get(transaction) ?? sessionOf(transaction.parent)) : undefined;

  const onOpen = (session: Session, transaction: object): void => {
    hooks.begin(session, transaction);
    for (const name of ['commit', 'rollback']) {
      hooks.interceptBriefly(transaction, name, (call) =>
        ending(session, call, () => session.close(name === 'commit')),
      );
    }
  };
  const onBegin: Interceptor = (call, args) => {
    const isManaged = args.some((argument) => typeof argument === 'function');
    const parent: Transaction | undefined = args[0]?.transaction;
    if (isManaged) return parent ? hooks.transactions.run(call) : hooks.transaction(call, args);
    if (!parent) return hooks.open<object>(call, onOpen);
    // A savepoint needs no commit, so only its rollback is watched.
    const onRollback = noting(() => (sessionOf(parent) ?? hooks.transactions).fail());
    return call().then((savepoint: object) => {
      hooks.interceptBriefly(savepoint, 'rollback', onRollback);
      return savepoint;
    });
  };
  for (const name of ['transaction', unmanaged]) hooks.intercept(sequelize, name, onBegin);
  const onQuery = noting(([, options]) => sessionOf(options?.transaction)?.use());
  hooks.intercept(sequelize, 'query', onQuery);
}
