import { CacheGuardError } from '../../../support/errors.js';
import type { Connection } from '../connection.js';
import { installedFunctions, missingTriggers } from './catalog.js';
import type { Layout, Source } from './layout.js';
import { identifier, literal, literals } from './names.js';
import { triggerFunction } from './trigger-function.js';

/** PostgreSQL 13 brought the transaction ids that never wrap around. */
const OLDEST_VERSION = 130_000;

/** The type of each of a table's columns, as its oid. */
export type ColumnTypes = ReadonlyMap<string, number>;

/** One way in which what is installed differs from the options. */
export interface Mismatch {
  readonly text: string;
  /** It concerns only TRUNCATE on a partition. Partitions come and go, so it must not stop start-up. */
  readonly isOptional: boolean;
}

/** The error for a database that the module cannot work with as it is. */
export function unusable(problem: string): CacheGuardError {
  return new CacheGuardError('INVALID_USAGE', `CacheGuardPostgresModule cannot start: ${problem}`);
}

/** Throws unless the server is a primary that is new enough. */
export async function checkServer(connection: Connection): Promise<void> {
  const [server] = await connection.rows<{ version: number; is_replica: boolean }>(
    `SELECT current_setting('server_version_num')::integer AS version, pg_is_in_recovery() AS is_replica`,
  );
  if (server!.version < OLDEST_VERSION) throw unusable('it needs PostgreSQL 13 or later.');
  if (server!.is_replica) throw unusable('"connection" leads to a replica. Give it the primary.');
}

/** Throws if the table or one of its columns is missing. A domain counts as its base type, as it does in a query. */
export async function columnTypesOf(connection: Connection, { relation, columns }: Source): Promise<ColumnTypes> {
  const [table] = await connection.rows<{ kind: string; types: Record<string, number> | null }>(
    `SELECT relkind AS kind, (
       SELECT json_object_agg(attname, coalesce(nullif(typbasetype, 0), atttypid)::bigint)
       FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid
       WHERE attrelid = pg_class.oid AND attnum > 0 AND NOT attisdropped
     ) AS types FROM pg_class WHERE oid = to_regclass(${literal(relation)})`,
  );
  if (!table) throw unusable(`the table ${relation} does not exist. Case counts, and its migration must run first.`);
  if (!'rp'.includes(table.kind)) throw unusable(`${relation} is not a table. For a view, list the tables behind it.`);
  const types = new Map(Object.entries(table.types ?? {}));
  const missing = columns.find((column) => !types.has(column));
  if (missing !== undefined) throw unusable(`the table ${relation} has no column ${identifier(missing)}.`);
  return types;
}

/** Everything that the installation would have to change. */
export async function findMismatches(connection: Connection, layout: Layout): Promise<Mismatch[]> {
  const required = (text: string): Mismatch => ({ text, isOptional: false });
  const functions = await connection.rows<{ proname: string; prosrc: string }>(installedFunctions(layout));
  const mismatches = functions
    .filter(({ proname }) => !layout.sources.some(({ functionName }) => functionName === proname))
    .map(({ proname }) => required(`the trigger function ${proname} is for a table that is not in "tables"`));
  for (const table of functions.length > 0 ? [layout.names.changes, layout.names.horizon] : []) {
    mismatches.push(...(await findMissingTable(connection, table)));
  }
  for (const source of layout.sources) {
    const code = functions.find(({ proname }) => proname === source.functionName)?.prosrc;
    if (code === undefined) {
      mismatches.push(required(`the triggers of ${source.relation} are not installed`));
    } else if (!code.startsWith(triggerFunction(source).signature)) {
      mismatches.push(required(`the triggers of ${source.relation} record other columns, or are of another release`));
    } else {
      mismatches.push(...(await findLostTriggers(connection, source)));
    }
  }
  return mismatches;
}

/** The triggers that a table needs, and that are missing or disabled. */
export async function findLostTriggers(connection: Connection, source: Source): Promise<Mismatch[]> {
  type Missing = { relation: string; event: string; is_disabled: boolean; is_optional: boolean };
  const missingTable = await findMissingTable(connection, source.relation);
  if (missingTable.length > 0) return missingTable;
  return (await connection.rows<Missing>(missingTriggers(source))).map((trigger) => ({
    text: `the ${trigger.event} trigger of ${trigger.relation} is ${trigger.is_disabled ? 'disabled' : 'missing'}`,
    isOptional: trigger.is_optional,
  }));
}

async function findMissingTable(connection: Connection, relation: string): Promise<Mismatch[]> {
  const missing = await connection.rows(`SELECT WHERE to_regclass(${literal(relation)}) IS NULL`);
  return missing.map(() => ({ text: `the table ${relation} does not exist`, isOptional: false }));
}

/** Throws, with the statement that grants them, if the role lacks privileges on the module's own tables. */
export async function checkPrivileges(connection: Connection, { names }: Layout): Promise<void> {
  const [lacking] = await connection.rows<{ role: string }>(
    `SELECT quote_ident(current_user) AS role
     FROM unnest(ARRAY[${literals([names.changes, names.horizon])}]) AS name,
       unnest(ARRAY['SELECT', 'INSERT', 'UPDATE', 'DELETE']) AS privilege
     WHERE NOT has_table_privilege(name, privilege)`,
  );
  if (!lacking) return;
  const grant = `GRANT SELECT, INSERT, UPDATE, DELETE ON ${names.changes}, ${names.horizon} TO ${lacking.role};`;
  throw unusable(`the role ${lacking.role} lacks a privilege (permission denied). Have the owner run:\n${grant}`);
}
