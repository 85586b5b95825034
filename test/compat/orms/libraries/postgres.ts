import postgres from 'postgres';
import { DATABASE_URL, type Library } from '../library.js';

/** Plain postgres.js. */
export async function connect(): Promise<Library> {
  const sql = postgres(DATABASE_URL);
  return {
    client: sql,
    find: async (id, tx = sql) => (await tx`SELECT * FROM products WHERE id = ${id}`)[0],
    setPrice: (id, price, tx) => tx`UPDATE products SET price = ${price} WHERE id = ${id}`,
    transaction: (work) => sql.begin(work),
    close: () => sql.end(),
  };
}
