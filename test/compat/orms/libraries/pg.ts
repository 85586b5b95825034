import pg from 'pg';
import { DATABASE_URL, type Library } from '../library.js';

/** Plain `pg`. */
export async function connect(): Promise<Library<Pick<pg.Pool, 'query'>>> {
  const pool = new pg.Pool({ connectionString: DATABASE_URL });
  return {
    client: pool,
    find: async (id, tx = pool) => (await tx.query('SELECT * FROM products WHERE id = $1', [id])).rows[0],
    setPrice: (id, price, tx) => tx.query('UPDATE products SET price = $1 WHERE id = $2', [price, id]),
    async transaction(work) {
      const client = await pool.connect();
      try {
        await client.query('BEGIN');
        await work(client);
        await client.query('COMMIT');
      } catch (error) {
        await client.query('ROLLBACK');
        throw error;
      } finally {
        client.release();
      }
    },
    close: () => pool.end(),
  };
}
