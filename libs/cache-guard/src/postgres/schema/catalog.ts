/* Pieces of SQL that read the catalog. None of them takes a lock on a table. */
import type { ObjectNames } from './names.js';

/** Everything that a user has created has an oid from here on. */
export const FIRST_USER_OID = 16_384;

/** A pattern for the names of the tables that any namespace or release of this module has. */
export const OWN_TABLE = `'^cache_guard2?_.*_(changes|state|needs|horizon)$'`;

/** Whether a row of the module's state is the checkpoint of a running instance, which renews it every minute. */
export const IS_LIVE_INSTANCE = `starts_with(name, 'reader instance ') AND at > now() - interval '2 minutes'`;

/** A query for the tables and views that are not temporary. `source` is `"schema"."table"`. */
export const RELATIONS = `SELECT pg_class.*, nspname,
    format('"%s"."%s"', replace(nspname, '"', '""'), replace(relname, '"', '""')) AS source
  FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
  WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND relpersistence <> 't'`;

/** Whether `track: true` takes in a row of `relations`. A partition goes with its root, and an extension's table is left. */
export const IS_TRACKABLE = `relkind IN ('r', 'p') AND relations.oid >= ${FIRST_USER_OID} AND NOT relispartition
  AND relname !~ ${OWN_TABLE} AND NOT EXISTS (
    SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = relations.oid AND deptype = 'e')`;

/** A query for a table and its partitions or children at any depth, each a `member`. */
export function membersOf(relation: string): string {
  return `WITH RECURSIVE tree (member) AS (
      SELECT ${relation}::oid UNION SELECT inhrelid FROM pg_inherits JOIN tree ON inhparent = member
    ) SELECT member FROM tree`;
}

/**
 * A query for a table's columns. `base` is the type behind any domains. `form` is how the column is recorded as a key,
 * and NULL for a type whose equal values may differ in their text.
 */
export function columnsOf(relation: string): string {
  return `SELECT attname::text AS name, attnum, atttypid, atttypmod, attgenerated = 'v' AS is_virtual,
      base.oid AS base, base_name, CASE
        WHEN attgenerated = 'v' THEN NULL
        WHEN base_name IN ('int2', 'int4', 'int8', 'bool') THEN 'plain'
        WHEN base_name IN ('numeric', 'text', 'varchar', 'bpchar', 'citext', 'uuid', 'date') OR typtype = 'e' THEN 'hashed'
      END AS form
    FROM pg_attribute, LATERAL (
      WITH RECURSIVE chain (type) AS (
        SELECT atttypid UNION ALL SELECT typbasetype FROM pg_type JOIN chain ON oid = type WHERE typtype = 'd'
      ) SELECT oid, typtype, CASE WHEN oid < ${FIRST_USER_OID} OR typname = 'citext' THEN typname END AS base_name
      FROM pg_type JOIN chain ON oid = type WHERE typtype <> 'd'
    ) AS base
    WHERE attrelid = ${relation} AND attnum > 0 AND NOT attisdropped`;
}

/** An expression for the oid of the table that a source names. Unlike `to_regclass`, it needs no privilege. */
export function tableNamed(source: string): string {
  return `(SELECT oid FROM pg_class WHERE relname = (parse_ident(${source}))[2]::name AND relkind IN ('r', 'p')
    AND relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = (parse_ident(${source}))[1]::name))`;
}

/** An expression for the name of a source's trigger function. Its triggers' names begin with it. */
export function functionNamed(prefix: string, source: string): string {
  return `'${prefix}_' || left(encode(sha256(convert_to(${source}, 'UTF8')), 'hex'), 12)`;
}

/** A query for the trigger functions, one to a table. A function's first line is its `note`: what it records. */
export function triggerFunctions(prefix: string, schema: string, source?: string): string {
  const isNamed = source
    ? `proname = (${functionNamed(prefix, source)})::name`
    : `proname ~ '^${prefix}_[0-9a-f]{12}$'`;
  return `SELECT pg_proc.oid AS routine, proname, proowner, prosrc, note, note ->> 'source' AS source,
      ${tableNamed(`note ->> 'source'`)} AS relation
    FROM (SELECT * FROM pg_proc WHERE ${isNamed} AND pronamespace = ${schema} OFFSET 0) AS pg_proc,
      LATERAL (SELECT substr(split_part(prosrc, chr(10), 1), 4)::jsonb OFFSET 0) AS first_line (note)`;
}

/** Whether a row of {@link triggerFunctions} may write the table of records. One that may not records nothing. */
export function mayRecord(changes: string): string {
  return `has_table_privilege(proowner, to_regclass(${changes}), 'INSERT')
    AND has_schema_privilege(proowner, ${schemaOf(changes)}, 'USAGE') AND NOT EXISTS (
      SELECT FROM pg_class AS log, pg_roles WHERE log.oid = to_regclass(${changes}) AND pg_roles.oid = proowner
        AND log.relrowsecurity AND NOT (rolsuper OR rolbypassrls)
        AND (log.relforcerowsecurity OR NOT pg_has_role(proowner, log.relowner, 'USAGE')))`;
}

/** An expression for the oid of the schema that has a table of the module. */
export function schemaOf(table: string): string {
  return `(SELECT relnamespace FROM pg_class WHERE oid = to_regclass(${table}))`;
}

/** An expression for the same, which does not rely on a cache that may be older than the lock just taken. */
export function findSchema(names: ObjectNames, table: string): string {
  return `(SELECT relnamespace FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
    WHERE relname = '${table}' AND nspname = ANY (${names.path}) ORDER BY array_position(${names.path}, nspname) LIMIT 1)`;
}

/**
 * A query for the triggers of a table that are not as they should be. PostgreSQL copies the row trigger to every
 * partition, but not the one for TRUNCATE. A `weak` one does not fire under `session_replication_role = replica`.
 */
export function faultyTriggers(relation: string, functionName: string): string {
  return `SELECT member::regclass AS member, member = ${relation} AS is_root, kind, ${functionName} || '_' || kind AS name,
      pg_has_role(relowner, 'USAGE') AS is_owned,
      CASE WHEN tgenabled IS NULL THEN 'missing' WHEN tgenabled = 'O' THEN 'weak' ELSE 'disabled' END AS fault
    FROM (${membersOf(relation)}) AS members JOIN pg_class ON pg_class.oid = member AND relkind IN ('r', 'p')
    CROSS JOIN unnest(ARRAY['row', 'all']) AS kind
    LEFT JOIN pg_trigger ON tgrelid = member AND tgname = (${functionName} || '_' || kind)::name
    WHERE tgenabled IS DISTINCT FROM 'A'`;
}

/** An expression for a time in milliseconds. It is rounded up, so that what came before the time is before the result. */
export function inMs(time: string): string {
  return `ceil(1000 * date_part('epoch', ${time}))::bigint`;
}

/** An expression for the time at which the server started. */
export const SERVER_START = inMs('pg_postmaster_start_time()');

/** Whether a record was made by that time in milliseconds. */
export function recordedBy(ms: string | number): string {
  return `recorded_at <= to_timestamp(${ms} / 1000.0)`;
}

/**
 * A query for the records of the transactions that have ended since a snapshot. It touches no others. Every transaction
 * from the id `next` on counts as unseen.
 */
export function recordsSince(table: string, snapshot: string, next = `pg_snapshot_xmax(${snapshot})`): string {
  // With OR, the planner may walk the whole index.
  return `SELECT ctid, * FROM ${table} WHERE xid = ANY (ARRAY(
      SELECT running FROM pg_snapshot_xip(${snapshot}) AS running
      WHERE running < ${next} AND pg_visible_in_snapshot(running, pg_current_snapshot())
    )) UNION ALL SELECT ctid, * FROM ${table} WHERE xid >= ${next} AND xid < pg_snapshot_xmax(pg_current_snapshot())`;
}

/**
 * An expression for the `next` of {@link recordsSince}, if the server may have crashed since the snapshot was taken at
 * `ms`. It then gives out again the ids that had not reached its disk, which the snapshot takes for seen. Those are all
 * above the id of any record from before the crash, and above `removed`, the id of such a record that is gone. If the
 * clock has been set back, no record can be dated, so all are read again.
 */
export function firstReusableId(table: string, snapshot: string, ms: string | number, removed = `'0'::xid8`): string {
  return `least(pg_snapshot_xmax(${snapshot}), (coalesce((
      SELECT xid FROM ${table} WHERE xid > ${removed} AND xid < pg_snapshot_xmax(${snapshot})
        AND xid < pg_snapshot_xmax(pg_current_snapshot()) AND ${recordedBy(ms)}
        AND (SELECT ${inMs('clock_timestamp()')} >= ${ms}) ORDER BY xid DESC LIMIT 1
    ), ${removed})::text::numeric + 1)::text::xid8)`;
}
