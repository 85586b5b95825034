import knex from 'knex';
import { DATABASE_URL, type Library } from '../library.js';

/** Knex on `pg`. */
export async function connect(): Promise<Library> {
  const db = knex({ client: 'pg', connection: DATABASE_URL });
  return {
    client: db,
    watchedAs: 'Knex',
    find: async (id, tx = db) => tx('products').where({ id }).first(),
    setPrice: async (id, price, tx) => tx('products').where({ id }).update({ price }),
    transaction: (work) => db.transaction(work),
    close: () => db.destroy(),
  };
}
