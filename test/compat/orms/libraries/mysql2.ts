import mysql from 'mysql2/promise';
import { MARIADB_URL, type Library } from '../library.js';

/** Plain `mysql2`. */
export async function connect(): Promise<Library> {
  const pool = mysql.createPool(MARIADB_URL);
  return {
    client: pool,
    onMariaDb: true,
    find: async (id, tx = pool) => (await tx.query('SELECT * FROM products WHERE id = ?', [id]))[0][0],
    setPrice: (id, price, tx) => tx.execute('UPDATE products SET price = ? WHERE id = ?', [price, id]),
    async transaction(work) {
      const connection = await pool.getConnection();
      try {
        await connection.beginTransaction();
        await work(connection);
        await connection.commit();
      } catch (error) {
        await connection.rollback();
        throw error;
      } finally {
        connection.release();
      }
    },
    close: () => pool.end(),
  };
}
