import { afterAll, beforeAll, beforeEach } from '@jest/globals';
import pg from 'pg';
import { PostgresServer } from '../../tools/postgres/postgres-server.js';
import { RESET } from './stack.js';

/** Starts a PostgreSQL for this spec, and resets its rows before each test. Its fields are set once the tests run. */
export function withDatabase() {
  const database = {} as { url: string; sql: pg.Client };
  let server: PostgresServer;
  beforeAll(async () => {
    server = await PostgresServer.start();
    database.url = server.url;
    await (database.sql = new pg.Client(server.url)).connect();
  });
  beforeEach(async () => void (await database.sql.query(RESET)));
  afterAll(async () => {
    await database.sql.end();
    await server.stop();
  });
  return database;
}
