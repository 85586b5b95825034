import { ownValue } from '../support/objects.js';
import type { DatabaseLibrary } from './library.js';
import { holds } from './marks.js';
import { watchKnex } from './transactions/knex.js';

interface Knex {
  /** It has no driver if it only builds queries. */
  readonly client: { readonly dialect?: string; readonly driver?: unknown };
}

/** Knex: the function that builds queries. Its rows are plain. */
export const knex: DatabaseLibrary<Knex> = {
  name: 'Knex',
  clientOf: (candidate) =>
    holds(ownValue(candidate, 'context'), 'client', 'queryBuilder', 'transaction') ? (candidate as Knex) : undefined,
  classesOf: () => [],
  hidesPostgres: ({ client: { dialect, driver } }, isSeen) =>
    dialect === 'postgresql' && driver && !isSeen(driver) ? 'Use the client "pg"' : undefined,
  // Transactions and `withUserParams` have clients of their own.
  otherSqlOf: ({ client }) => (client.dialect === 'postgresql' ? undefined : [Object.getPrototypeOf(client), 'runner']),
  watch: watchKnex,
};
