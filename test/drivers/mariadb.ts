import { afterAll, beforeAll, beforeEach } from '@jest/globals';
import mysql from 'mysql2/promise';
import { MariaDbServer } from '../../tools/mariadb/mariadb-server.js';

/** Starts MariaDB for a spec file, and resets the prices before each test. */
export function withMariaDb() {
  let server: MariaDbServer;
  let sql: mysql.Connection;
  beforeAll(async () => {
    server = await MariaDbServer.start();
    sql = await mysql.createConnection(server.url);
    await sql.query('CREATE TABLE prices (id int PRIMARY KEY, amount int)');
  }, 90_000);
  beforeEach(async () => void (await sql.query('REPLACE INTO prices VALUES (1, 10), (2, 99)')));
  afterAll(async () => {
    await sql.end();
    await server.stop();
  });
  return { url: () => server.url, rows: async (text: string) => (await sql.query(text))[0] as any[] };
}
