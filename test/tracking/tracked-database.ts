import pg from 'pg';
import { PostgresConnection } from '../../libs/cache-guard/src/postgres/connection.js';
import { parseRecord, rowChangeOf } from '../../libs/cache-guard/src/postgres/relay/record.js';
import { Installation } from '../../libs/cache-guard/src/postgres/schema/installation.js';
import { Layout } from '../../libs/cache-guard/src/postgres/schema/layout.js';
import { StatementReader } from '../../libs/cache-guard/src/postgres/track/statement-reader.js';
import { tagsOfChange } from '../../libs/cache-guard/src/postgres/track/tags.js';
import { Log } from '../../libs/cache-guard/src/support/log.js';
import type { PostgresServer } from '../../tools/postgres/postgres-server.js';

let databases = 0;

/** A new database with the real triggers on it, and a reader of its statements. It needs neither Redis nor Nest. */
export async function trackedDatabase(server: PostgresServer, schema: string, track: true | string[] = true) {
  const name = `tracked${++databases}`;
  const admin = new pg.Client(server.url).on('error', () => undefined);
  await admin.connect();
  await admin.query(`CREATE DATABASE ${name}`);
  const url = server.url.replace(/postgres$/, name);
  const client = new pg.Client(url).on('error', () => undefined);
  await client.connect();
  await client.query(`SET jit = off; SET synchronous_commit = off; ${schema}`);

  const connection = new PostgresConnection(url);
  const layout = new Layout(undefined, { track });
  const installation = new Installation(
    connection,
    layout,
    true,
    new Log({ log: () => undefined, warn: console.warn }),
  );
  await installation.lookUp();
  const failure = await installation.prepare();
  if (failure) throw failure;
  const recordings = (table: string) => installation.recording(table);
  const reader = new StatementReader(connection, recordings);
  const records = layout.names.own('changes');
  const tagsOf = (rows: any[]): string[] =>
    rows.flatMap((row) => rowChangeOf(parseRecord(row)) ?? []).flatMap(tagsOfChange);

  return {
    url,
    client,
    connection,
    recordings,
    reader,
    /** The table of records, as SQL. */
    records,
    /** The tags that rows of that table invalidate. */
    tagsOf,

    /** Sends a statement, and gives its rows and what they depend on. */
    async read(text: string, values?: unknown[]) {
      const { fields, rows } = await client.query(text, values);
      return { rows, ...(await reader.dependenciesOf({ text, values, fields, rows })) } as any;
    },

    /** Commits a change, and gives the tags that it invalidates. */
    async change(sql: string): Promise<string[]> {
      const text = `${sql}; SET CONSTRAINTS ALL IMMEDIATE; DELETE FROM ${records} WHERE xid = pg_current_xact_id() RETURNING *`;
      return tagsOf(((await client.query({ text, rowMode: 'array' })) as any).at(-1).rows);
    },

    async close(): Promise<void> {
      await Promise.all([client.end(), connection.close()]);
      await admin.query(`DROP DATABASE ${name} WITH (FORCE)`);
      await admin.end();
    },
  };
}

export type TrackedDatabase = Awaited<ReturnType<typeof trackedDatabase>>;
