import { sql } from 'drizzle-orm';
import { drizzle } from 'drizzle-orm/node-postgres';
import { Kysely, MysqlDialect, PostgresDialect, sql as kyselySql, type Dialect } from 'kysely';
import mysqlCallbacks from 'mysql2';
import mysql from 'mysql2/promise';
import pg from 'pg';
import postgres from 'postgres';
import { DataSource } from 'typeorm';
import { POOL_SIZE, type Query, type Stack, type Style } from '../transactions/stack.js';
import type { Library } from './world.js';

type Connect = (url: string) => Promise<Library>;

/** A transaction by hand, on a connection from a pool. */
function byStatements(checkOut: () => Promise<{ query: Query; release(): void }>, begin = 'BEGIN'): Style {
  return async (work) => {
    const { query, release } = await checkOut();
    try {
      await query(begin);
      const result = await work({ query });
      await query('COMMIT');
      return result;
    } catch (error) {
      await query('ROLLBACK');
      throw error;
    } finally {
      release();
    }
  };
}

function plainPg(queryOn: (client: pg.Pool | pg.PoolClient) => Query, begin?: string): Connect {
  return async (url) => {
    const pool = new pg.Pool({ connectionString: url, max: POOL_SIZE });
    const checkOut = () => pool.connect().then((client) => ({ query: queryOn(client), release: client.release }));
    return { query: queryOn(pool), transaction: byStatements(checkOut, begin), close: () => pool.end() };
  };
}

function plainMysql(method: 'query' | 'execute', begin?: string): Connect {
  return async (url) => {
    const pool = mysql.createPool({ uri: url, connectionLimit: POOL_SIZE });
    const queryOn = (client: any) => async (text: string) => (await client[method](text))[0];
    const checkOut = async () => {
      const connection = await pool.getConnection();
      return { query: queryOn(connection), release: () => connection.release() };
    };
    return { query: queryOn(pool), transaction: byStatements(checkOut, begin), close: () => pool.end() };
  };
}

function kysely(dialect: Dialect): Library {
  const db = new Kysely<any>({ dialect });
  const queryOn = (on: Kysely<any>) => async (text: string) => (await kyselySql.raw(text).execute(on)).rows;
  return {
    query: queryOn(db),
    transaction: (work) => db.transaction().execute((trx) => work({ query: queryOn(trx) })),
    close: () => db.destroy(),
  };
}

function typeOrm(type: 'postgres' | 'mariadb', isProvided: boolean): Connect {
  return async (url) => {
    const source = await new DataSource({ type, url, poolSize: POOL_SIZE }).initialize();
    return {
      provided: isProvided ? source : undefined,
      query: (text) => source.query(text),
      transaction: (work) => source.transaction((manager) => work({ query: (text) => manager.query(text) })),
      close: () => source.destroy(),
    };
  };
}

/** One style of a stack of `test/transactions`. */
export function styleOf(connect: (url: string) => Promise<Stack>, style: string, isProvided: boolean): Connect {
  return async (url) => {
    const { client, query, styles, close } = await connect(url);
    return { provided: isProvided ? client : undefined, query, transaction: styles[style]!, close };
  };
}

const rowsOn = (client: pg.Pool | pg.PoolClient) => async (text: string) => (await client.query(text)).rows;

/** Libraries on PostgreSQL. */
export const ON_POSTGRES: Record<string, Connect> = {
  pg: plainPg(rowsOn),
  'pg, with callbacks and a BEGIN in a script': plainPg(
    (client) => (text) =>
      new Promise((resolve, reject) =>
        client.query(text, (error, result) => (error ? reject(error) : resolve(result.rows))),
      ),
    '/* traced */ BEGIN; SET LOCAL statement_timeout = 0',
  ),
  'pg, with the callback in its options': plainPg(
    (client) => (text) =>
      new Promise((resolve, reject) => {
        const callback = (error: Error, result: pg.QueryResult) => (error ? reject(error) : resolve(result.rows));
        void (client instanceof pg.Pool
          ? client.query(text, callback)
          : client.query({ text, callback } as pg.QueryConfig));
      }),
  ),
  Kysely: async (url) => kysely(new PostgresDialect({ pool: new pg.Pool({ connectionString: url, max: POOL_SIZE }) })),
  async 'postgres.js'(url) {
    const client = postgres(url, { max: POOL_SIZE });
    const queryOn = (on: any) => async (text: string) => on.unsafe(text);
    return {
      query: queryOn(client),
      transaction: (work) => client.begin((inner) => work({ query: queryOn(inner) })) as Promise<any>,
      close: () => client.end(),
    };
  },
  async 'Drizzle, which no provider holds'(url) {
    const db = drizzle(new pg.Pool({ connectionString: url, max: POOL_SIZE }));
    const queryOn = (on: any) => async (text: string) => (await on.execute(sql.raw(text))).rows;
    return {
      query: queryOn(db),
      transaction: (work) => db.transaction((tx) => work({ query: queryOn(tx) })),
      close: () => db.$client.end(),
    };
  },
  "a tenant's DataSource": typeOrm('postgres', false),
  'a provided DataSource': typeOrm('postgres', true),
};

/** Libraries on MariaDB. */
export const ON_MARIADB: Record<string, Connect> = {
  mysql2: plainMysql('query'),
  'mysql2, with prepared statements': plainMysql('execute', 'START TRANSACTION'),
  Kysely: async (uri) =>
    kysely(new MysqlDialect({ pool: mysqlCallbacks.createPool({ uri, connectionLimit: POOL_SIZE }) as any })),
  'a provided DataSource': typeOrm('mariadb', true),
};
