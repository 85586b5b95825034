import { afterAll, beforeAll, describe, it } from '@jest/globals';
import { sql } from 'drizzle-orm';
import { drizzle } from 'drizzle-orm/mysql2';
import { createPool } from 'mysql2/promise';
import { Sequelize } from 'sequelize';
import { DataSource } from 'typeorm';
import { MariaDbServer } from '../../tools/mariadb/mariadb-server.js';
import type { Attempt, SqlClient } from './client.js';
import { CREATE_ITEMS, HUGE, ITEM } from './clients/items.js';
import { errorsOf, whileKilled } from './suite.js';
import { expectClass } from './thrown.js';

type Connection = Pick<SqlClient, 'query' | 'close'>;

let server: MariaDbServer;

async function connectMysql2(): Promise<SqlClient> {
  const pool = createPool(server.url);
  return {
    // The server would take a malformed string for 0, so the usual bad id is a NaN.
    find: async (id) => (await pool.query<any[]>('SELECT * FROM items WHERE id = ?', [Number(id)]))[0][0],
    mistakes: {
      'no id': () => pool.execute('SELECT * FROM items WHERE id = ?', [undefined as never]),
      limit: () => pool.query('SELECT * FROM items LIMIT ?', [-1]),
    },
    query: (text) => pool.query(text),
    close: () => pool.end(),
  };
}

async function connectTypeOrm(): Promise<Connection> {
  const source = await new DataSource({ type: 'mariadb', url: server.url }).initialize();
  return { query: (text) => source.query(text), close: () => source.destroy() };
}

async function connectSequelize(): Promise<Connection> {
  const sequelize = new Sequelize(server.url, { logging: false });
  return { query: (text) => sequelize.query(text), close: () => sequelize.close() };
}

async function connectDrizzle(): Promise<Connection> {
  const pool = createPool(server.url);
  return { query: (text) => drizzle(pool).execute(sql.raw(text)), close: () => pool.end() };
}

beforeAll(async () => {
  server = await MariaDbServer.start();
  const client = await connectMysql2();
  for (const statement of CREATE_ITEMS) await client.query(statement);
  await client.close();
});
afterAll(() => server.stop());

describe('mysql2', () => {
  errorsOf({ connect: connectMysql2, whileDown: (work) => whileKilled(server, work), throwsNotFound: false });
});

describe.each<[string, () => Promise<Connection>]>([
  ['mysql2', connectMysql2],
  ['TypeORM', connectTypeOrm],
  ['Sequelize', connectSequelize],
  ['Drizzle', connectDrizzle],
])('%s on MariaDB', (_name, connect) => {
  let connection: Connection;
  const raw =
    (text: string): Attempt =>
    () =>
      connection.query(text);
  const insert = (id: unknown, token: string, name: string): Attempt =>
    raw(`INSERT INTO items VALUES ('${id}', '${token}', '${name}')`);

  beforeAll(async () => void (connection = await connect()));
  afterAll(() => connection.close());

  it('knows bad values', () =>
    expectClass('client-error', {
      number: insert('x', ITEM.token, 'a'),
      truncated: insert('3x', ITEM.token, 'a'),
      range: insert(HUGE, ITEM.token, 'a'),
      uuid: insert(3, 'x', 'a'),
      length: insert(3, ITEM.token, 'x'.repeat(11)),
      duplicate: insert(ITEM.id, ITEM.token, 'a'),
      NaN: raw('SELECT * FROM items WHERE id = NaN'),
      pattern: raw("SELECT * FROM items WHERE name REGEXP '('"),
      date: raw("SELECT DATE '2020-13-45'"),
      emoji: raw("SELECT * FROM items WHERE CONVERT(name USING latin1) = '😀'"),
    }));

  it('knows bad queries', () =>
    expectClass('bad-query', {
      'missing table': raw('SELECT * FROM nothing'),
      'missing column': raw('SELECT nothing FROM items'),
      'ambiguous column': raw('SELECT id FROM items a, items b'),
      syntax: raw('SELEC 1'),
    }));

  it('knows trouble', () =>
    expectClass('trouble', {
      timeout: raw('SET STATEMENT max_statement_time = 0.01 FOR SELECT SLEEP(10) FROM items'),
      killed: raw('KILL CONNECTION_ID()'),
    }));
});
