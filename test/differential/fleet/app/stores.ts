import { Kysely, MysqlDialect, PostgresDialect, sql, type Dialect } from 'kysely';
import { createPool } from 'mysql2';
import pg from 'pg';
import postgres from 'postgres';
import { settings } from './settings.js';
import type { Driver } from './world.js';

type Schema = { figures: { name: string; value: number } };

/** The table `figures`, through a pool or through a transaction. */
export interface Figures {
  read(name: string): Promise<number | null>;
  write(name: string, value: number): Promise<unknown>;
  run(statement: string): Promise<unknown>;
}

/** A pool, with both ways to a transaction. */
export interface Store extends Figures {
  transaction(work: (figures: Figures) => Promise<void>): Promise<unknown>;
  /** A helper that begins a transaction, and returns while it is open. */
  begin(): Promise<Figures & { end(how: 'commit' | 'rollback'): Promise<unknown> }>;
}

function underKysely(dialect: Dialect): Store {
  const figuresOf = (db: Kysely<Schema>): Figures => ({
    read: async (name) =>
      (await db.selectFrom('figures').select('value').where('name', '=', name).executeTakeFirst())?.value ?? null,
    write: (name, value) => db.updateTable('figures').set({ value }).where('name', '=', name).execute(),
    run: (statement) => sql.raw(statement).execute(db),
  });
  const db = new Kysely<Schema>({ dialect });
  return {
    ...figuresOf(db),
    transaction: (work) => db.transaction().execute((transaction) => work(figuresOf(transaction))),
    async begin() {
      const transaction = await db.startTransaction().execute();
      return { ...figuresOf(transaction), end: (how) => transaction[how]().execute() };
    },
  };
}

function onPostgresJs(pool: postgres.Sql): Store {
  const figuresOf = (query: postgres.ISql): Figures => ({
    read: async (name) => (await query`SELECT value FROM figures WHERE name = ${name}`)[0]?.value ?? null,
    write: async (name, value) => query`UPDATE figures SET value = ${value} WHERE name = ${name}`,
    run: async (statement) => query.unsafe(statement),
  });
  return {
    ...figuresOf(pool),
    transaction: (work) => pool.begin((transaction) => work(figuresOf(transaction))),
    async begin() {
      const connection = await pool.reserve();
      await connection`BEGIN`;
      return { ...figuresOf(connection), end: (how) => connection.unsafe(how).finally(() => connection.release()) };
    },
  };
}

// Few connections, so that each serves many callers in turn.
const max = 3;

/** pg and mysql2 under Kysely, which the cache does not know, and postgres.js alone. No provider holds them. */
export const STORES: Record<Driver, Store> = {
  pg: underKysely(new PostgresDialect({ pool: new pg.Pool({ connectionString: settings.postgres, max }) })),
  postgres: onPostgresJs(postgres(settings.postgres, { max })),
  mysql2: underKysely(new MysqlDialect({ pool: createPool({ uri: settings.mariadb, connectionLimit: max }) as never })),
};
