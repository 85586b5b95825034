import { sql } from 'drizzle-orm';
import { drizzle } from 'drizzle-orm/node-postgres';
import { withReplicas } from 'drizzle-orm/pg-core';
import pg from 'pg';
import { POOL_SIZE, type Handle, type Stack } from '../stack.js';

const handleOf = (db: any): Handle => ({
  query: async (text) => (await db.execute(sql.raw(text))).rows,
  savepoint: (work) => db.transaction((inner: any) => work(handleOf(inner))),
});

export async function connectDrizzle(url: string): Promise<Stack> {
  const pool = new pg.Pool({ connectionString: url, max: POOL_SIZE });
  const db = drizzle(pool);
  const replicated = withReplicas(db, [drizzle(pool)]);
  return {
    client: replicated,
    query: handleOf(db).query,
    styles: {
      transaction: (work) => db.transaction((tx) => work(handleOf(tx))),
      withReplicas: (work) => replicated.transaction((tx) => work(handleOf(tx))),
    },
    close: () => pool.end(),
  };
}
