import { Kysely, PostgresDialect } from 'kysely';
import pg from 'pg';
import { DATABASE_URL, type Library, type Product } from '../library.js';

type Database = Kysely<{ products: Product }>;

/** Kysely on `pg`. */
export async function connect(): Promise<Library<Database>> {
  const pool = new pg.Pool({ connectionString: DATABASE_URL });
  const db: Database = new Kysely({ dialect: new PostgresDialect({ pool }) });
  return {
    client: db,
    find: (id, tx = db) => tx.selectFrom('products').selectAll().where('id', '=', id).executeTakeFirst(),
    setPrice: (id, price, tx) => tx.updateTable('products').set({ price }).where('id', '=', id).execute(),
    transaction: (work) => db.transaction().execute(work),
    close: () => db.destroy(),
  };
}
