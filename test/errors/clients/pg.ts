import pg from 'pg';
import type { SqlClient } from '../client.js';
import { HUGE } from './items.js';

/** A pool that survives the death of its server. */
export function poolOf(url: string): pg.Pool {
  return new pg.Pool({ connectionString: url }).on('error', () => undefined);
}

/** Plain `pg`. */
export async function connectPg(url: string): Promise<SqlClient> {
  const pool = poolOf(url);
  const where = async (condition: string, value: unknown): Promise<unknown> =>
    (await pool.query(`SELECT * FROM items WHERE ${condition}`, [value])).rows[0];
  return {
    find: (id) => where('id = $1', id),
    mistakes: {
      'out of range': () => where('id = $1', HUGE),
      uuid: () => where('token = $1', 'x'),
      'zero byte': () => where('name = $1', 'a\0'),
      date: () => where('now() > $1', '2020-13-45'),
      pattern: () => where('name ~ $1', '('),
      search: () => where('to_tsvector(name) @@ to_tsquery($1)', 'a b &'),
      limit: () => where('true LIMIT $1', -1),
    },
    query: (sql) => pool.query(sql),
    close: () => pool.end(),
  };
}
