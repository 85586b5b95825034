import { eq } from 'drizzle-orm';
import { drizzle } from 'drizzle-orm/node-postgres';
import { integer, numeric, pgTable, text, timestamp } from 'drizzle-orm/pg-core';
import { DATABASE_URL, type Library } from '../library.js';

const products = pgTable('products', {
  id: integer().primaryKey(),
  name: text(),
  price: integer(),
  weight: numeric(),
  added: timestamp({ withTimezone: true }),
});

/** Drizzle on `pg`. */
export async function connect(): Promise<Library> {
  const db = drizzle(DATABASE_URL);
  return {
    client: db,
    watchedAs: 'Drizzle',
    find: async (id, tx = db) => (await tx.select().from(products).where(eq(products.id, id)))[0],
    setPrice: async (id, price, tx) => tx.update(products).set({ price }).where(eq(products.id, id)),
    transaction: (work) => db.transaction(work),
    close: () => db.$client.end(),
  };
}
