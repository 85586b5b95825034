import { ownValue, type Class } from '../support/objects.js';
import type { DatabaseLibrary } from './library.js';
import { holds } from './marks.js';
import { watchSequelize } from './transactions/sequelize.js';

interface Sequelize {
  readonly options?: { readonly replication?: { readonly read?: object } };
  readonly dialect: { readonly name: string };
  readonly connectionManager: { readonly lib?: unknown };
  readonly models: Record<string, Class>;
  readonly Sequelize: { readonly Utils: Record<string, Class> };
}

// What `fn`, `col` and the like return. An instance keeps those that its includes were found with.
const EXPRESSIONS = ['Fn', 'Col', 'Cast', 'Literal', 'Json', 'Where'];

/** Sequelize: a connection, which a model stands for too, with its models. */
export const sequelize: DatabaseLibrary<Sequelize> = {
  name: 'Sequelize',
  clientOf: (candidate) =>
    [candidate, ownValue(candidate, 'sequelize')].find((each): each is Sequelize =>
      holds(each, 'modelManager', 'connectionManager', 'models'),
    ),
  classesOf: ({ models, Sequelize: { Utils } }) =>
    [...Object.values(models), ...EXPRESSIONS.map((name) => Utils[name]!)].map((type) => ({ type })),
  hasReplicas,
  hidesPostgres: ({ dialect, connectionManager }, isSeen) =>
    dialect.name === 'postgres' && !isSeen(connectionManager.lib) ? 'Use the package pg, without "native"' : undefined,
  otherSqlOf: (client) => (client.dialect.name === 'postgres' ? undefined : [client, 'query']),
  watch: (client, watcher) => watchSequelize(client, watcher, 'transaction'),
};

/** Sequelize 7: a connection. */
export const sequelize7: DatabaseLibrary<Sequelize> = {
  name: 'Sequelize',
  clientOf: (candidate) =>
    holds(candidate, 'dialect', 'rawOptions', 'models', 'pool') ? (candidate as Sequelize) : undefined,
  classesOf: () => [],
  hasReplicas,
  otherSqlOf: (client) => (client.dialect.name === 'postgres' ? undefined : [client, 'queryRaw']),
  watch: (client, watcher) => watchSequelize(client, watcher, 'startUnmanagedTransaction'),
};

function hasReplicas({ options }: Sequelize): boolean {
  return [options?.replication?.read ?? []].flat().length > 0;
}
