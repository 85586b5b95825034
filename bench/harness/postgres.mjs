import { readFileSync } from 'node:fs';
import pg from 'pg';
import { PostgresServer } from '../../build/tools/postgres/postgres-server.js';

/** Calls `work` with a client of a new, empty PostgreSQL and its URL, and stops it afterwards. */
export async function withPostgres(settings, work) {
  const server = await PostgresServer.start(settings);
  const client = new pg.Client(server.url);
  try {
    await client.connect();
    return await work(client, server.url);
  } finally {
    await client.end();
    await server.stop();
  }
}

/** The microseconds that a process has run for. It needs Linux. */
export const cpuOfProcess = (pid) => parseInt(readFileSync(`/proc/${pid}/schedstat`, 'utf8')) / 1000;
