import { eq, sql } from 'drizzle-orm';
import { drizzle } from 'drizzle-orm/node-postgres';
import { integer, pgTable, uuid, varchar } from 'drizzle-orm/pg-core';
import type { SqlClient } from '../client.js';
import { HUGE, ITEM } from './items.js';
import { poolOf } from './pg.js';

const items = pgTable('items', { id: integer().primaryKey(), token: uuid(), name: varchar() });

/** Drizzle on PostgreSQL. */
export async function connectDrizzle(url: string): Promise<SqlClient> {
  const pool = poolOf(url);
  const db = drizzle(pool);
  const find = async (id: unknown): Promise<unknown> => {
    const rows = await db
      .select()
      .from(items)
      .where(eq(items.id, Number(id)));
    return rows[0];
  };
  return {
    find,
    mistakes: {
      'out of range': () => find(HUGE),
      uuid: () => db.select().from(items).where(eq(items.token, 'x')),
      duplicate: () => db.transaction((tx) => tx.insert(items).values(ITEM)),
    },
    query: (text) => db.execute(sql.raw(text)),
    close: () => pool.end(),
  };
}
