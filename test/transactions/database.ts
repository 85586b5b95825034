import { afterAll, beforeAll, beforeEach } from '@jest/globals';
import pg from 'pg';
import { PostgresServer } from '../../tools/postgres/postgres-server.js';

/** Starts PostgreSQL for a spec file, and runs `reset` before each test. */
export function withDatabase(reset: string) {
  let server: PostgresServer;
  let sql: pg.Client;
  beforeAll(async () => {
    server = await PostgresServer.start();
    await (sql = new pg.Client(server.url)).connect();
  }, 90_000);
  beforeEach(async () => void (await sql.query(reset)));
  afterAll(async () => {
    await sql.end();
    await server.stop();
  });
  return { url: () => server.url, rows: async (text: string) => (await sql.query(text)).rows };
}
