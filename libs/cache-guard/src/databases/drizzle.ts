import { ownValue } from '../support/objects.js';
import type { DatabaseLibrary } from './hooks.js';
import { holds } from './discovery.js';

const KIND = Symbol.for('drizzle:entityKind');

/** Drizzle: a database of any dialect. Its rows are plain. */
export const drizzle: DatabaseLibrary = {
  name: 'Drizzle',
  clientOf(provided) {
    // What `withReplicas` makes stands for its primary.
    const candidate = holds(provided, '$primary') ? (ownValue(provided, '$primary') as object) : provided;
    const isDatabase = holds(candidate, 'dialect', 'session', '_', 'query');
    return isDatabase && ownValue(candidate.constructor, KIND) !== undefined ? candidate : undefined;
  },
  hasReplicas: (database, provided) => database !== provided,
  hidesPostgres(database, isSeen) {
    if (!isPostgres(database)) return undefined;
    // Neon's pool looks like that of `pg`, but may send its queries over HTTP. A single client of `pg` is no pool.
    const client = ownValue(database, '$client');
    const isKnown = /^(NodePg|PostgresJs)/.test(kindOf(database)) && (isSeen(client) || !holds(client, 'Client'));
    return isKnown ? undefined : 'Use drizzle-orm/node-postgres or drizzle-orm/postgres-js';
  },
  otherSqlOf: (database) =>
    isPostgres(database) ? undefined : [Object.getPrototypeOf(ownValue(database, 'session')), 'prepareQuery'],
  watch(database, hooks) {
    /** The arguments of `transaction`, with a callback that watches the savepoints inside it. */
    const withSavepoints = ([callback, ...rest]: unknown[]): unknown[] => {
      const watching = (transaction: object): unknown => {
        hooks.interceptBriefly(transaction, 'transaction', (call, args) =>
          hooks.transactions.run(() => call(withSavepoints(args))),
        );
        return (callback as typeof watching)(transaction);
      };
      return [watching, ...rest];
    };
    hooks.intercept(database, 'transaction', (call, args) => hooks.transaction(call, withSavepoints(args)));
  },
};

function isPostgres(database: object): boolean {
  return kindOf(ownValue(database, 'dialect') as object).startsWith('Pg');
}

function kindOf({ constructor }: object): string {
  return String(ownValue(constructor, KIND));
}
