import pg from 'pg';
import postgres from 'postgres';
import { fromJoin, POOL_SIZE, type Stack } from './stack.js';

const JOIN = 'SELECT name, title FROM authors LEFT JOIN books ON author_id = authors.id WHERE authors.id = $1';

export async function connectPg(url: string): Promise<Stack> {
  const pool = new pg.Pool({ connectionString: url, max: POOL_SIZE });
  async function transaction<T>(work: (client: pg.PoolClient) => PromiseLike<T>): Promise<T> {
    const client = await pool.connect();
    await client.query('BEGIN');
    await client.query('SET TRANSACTION ISOLATION LEVEL REPEATABLE READ');
    const result = await work(client);
    await client.query('COMMIT');
    client.release();
    return result;
  }
  return {
    reads: {
      'two statements at once in a transaction': (id) =>
        transaction(async (client) => {
          const [author, books] = await Promise.all([
            client.query('SELECT name FROM authors WHERE id = $1', [id]),
            client.query('SELECT title FROM books WHERE author_id = ANY($1)', [[id]]),
          ]);
          return author.rows[0] && { ...author.rows[0], books: books.rows };
        }),
      'a promise': async (id) => fromJoin((await pool.query(JOIN, [id])).rows),
      'a callback': (id) => new Promise((resolve) => pool.query(JOIN, [id], (_, { rows }) => resolve(fromJoin(rows)))),
      'functions that only read': async (id) => {
        const text = `SELECT btrim(name::varchar(50)) AS name, nullif(title, 'a (b); c') AS title FROM authors
          LEFT JOIN books ON author_id = authors.id, (VALUES (1)) one(value) WHERE authors.id = $1`;
        return fromJoin((await pool.query(text, [id])).rows);
      },
    },
    rename: (id, name, client = pool) => client.query('UPDATE authors SET name = $2 WHERE id = $1', [id, name]),
    transaction,
    close: () => pool.end(),
  };
}

export async function connectPostgresJs(url: string): Promise<Stack> {
  const sql: any = postgres(url, { max: POOL_SIZE, transform: postgres.camel });
  return {
    reads: {
      async begin(id) {
        const [[author], books] = await sql.begin((tx: any) => [
          tx`SELECT name FROM authors WHERE id = ${id}`,
          tx`SELECT title FROM books WHERE author_id IN ${tx([id])}`,
        ]);
        return author && { ...author, books };
      },
      'a page in camel case': async (id) =>
        fromJoin(
          await sql`SELECT page.*, title FROM (SELECT id AS own_id, name FROM authors ORDER BY id LIMIT 1 OFFSET ${id - 1}) page
            LEFT JOIN books ON author_id = own_id`,
        ),
      'values()': async (id) =>
        fromJoin((await sql.unsafe(JOIN, [id]).values()).map(([name, title]: string[]) => ({ name, title }))),
    },
    rename: (id, name, tx = sql) => tx`UPDATE authors SET name = ${name} WHERE id = ${id}`,
    transaction: (work) => sql.begin(work),
    close: () => sql.end(),
  };
}
