/*
 * How a schema change or a restore is noticed. Event triggers need a superuser, so the catalog is compared with what it
 * was at the last look, which is kept in the database. Each difference becomes a record like any other:
 *
 *   ALTER    the rows of a table may have changed
 *   RULES    what a statement on the table means may have changed, which concerns only tracked entries
 *   CODE     a function has changed, which concerns only the tracked entries that call one
 *   FIRST    there is nothing to compare with, so the rows of every table may have changed
 *   SCHEMA   something has changed, so instances must read the catalog again
 *
 * The source `*` stands for every table.
 */
import {
  FIRST_USER_OID,
  inMs,
  mayRecord,
  membersOf,
  OWN_TABLE,
  RELATIONS,
  schemaOf,
  SERVER_START,
  triggerFunctions,
} from './catalog.js';
import type { ObjectNames } from './names.js';
import type { Routine } from './trigger-function.js';

const OF_USERS = `oid >= ${FIRST_USER_OID}`;
const lasting = (relation: string): string =>
  `${relation} >= ${FIRST_USER_OID} AND ${relation} NOT IN (SELECT oid FROM pg_class WHERE relpersistence = 't')`;
const inLasting = (schema: string): string =>
  `${OF_USERS} AND ${schema} NOT IN (SELECT oid FROM pg_namespace WHERE starts_with(nspname, 'pg_temp_'))`;

/** The catalogs that are compared, each with the test for what users have created, and not for one session. */
const CATALOGS = Object.entries({
  pg_class: `${OF_USERS} AND relpersistence <> 't'`,
  pg_attribute: `attnum > 0 AND ${lasting('attrelid')}`,
  pg_inherits: 'true',
  pg_index: lasting('indrelid'),
  pg_constraint: lasting('conrelid'),
  pg_trigger: lasting('tgrelid'),
  pg_policy: 'true',
  pg_rewrite: OF_USERS,
  pg_proc: inLasting('pronamespace'),
  pg_operator: OF_USERS,
  pg_cast: OF_USERS,
  pg_type: `${OF_USERS} AND typtype IN ('d', 'e', 'r')`,
  pg_enum: 'true',
  pg_namespace: OF_USERS,
});

/** An expression for the text of what a query finds, in a fixed order. */
const all = (text: string, from: string): string => `ARRAY(SELECT (${text})::text COLLATE "C" FROM ${from} ORDER BY 1)`;

/** A catalog's row has a new `xmin` whenever it is written, even if it was changed and changed back. */
const columns = (relation: string): string =>
  all('attnum, xmin', `pg_attribute WHERE attrelid = ${relation} AND attnum > 0`);

/** An expression for the tables whose columns hold a type, also inside arrays, domains and composite types. */
const tablesWith = (type: string): string => `ARRAY(
  WITH RECURSIVE holder (type) AS (
    SELECT ${type} UNION SELECT coalesce(reltype, objid) FROM holder
    JOIN pg_depend ON refclassid = 'pg_type'::regclass AND refobjid = type
      AND classid IN ('pg_type'::regclass, 'pg_class'::regclass)
    LEFT JOIN pg_class ON classid = 'pg_class'::regclass AND pg_class.oid = objid
  ) SELECT source FROM holder,
    LATERAL (${RELATIONS} AND pg_class.oid = (SELECT typrelid FROM pg_type WHERE oid = type) OFFSET 0) AS tables)`;

/** A query for the items that are compared: a name, a text that changes with it, and what to record when it does. */
function items(prefix: string): string {
  const home = schemaOf(`'${prefix}_changes'`);
  const triggers = (kind: string): string =>
    `pg_trigger WHERE tgrelid = member AND tgfoid = routine AND tgname ~ '_${kind}$'`;
  const security = `relrowsecurity, relforcerowsecurity, ${all('pg_policy', 'pg_policy WHERE polrelid = relations.oid')}`;
  const everyTable = `ARRAY['*']`;
  return `WITH relations AS (
      ${RELATIONS} AND pg_class.oid >= ${FIRST_USER_OID}
    ), functions AS (${triggerFunctions(prefix, home)}
    ), parts AS (
      SELECT * FROM functions, LATERAL (${membersOf('relation')}) AS members JOIN pg_class ON pg_class.oid = member
    ), enums AS MATERIALIZED (SELECT oid, ${tablesWith('pg_type.oid')} AS tables FROM pg_type WHERE typtype = 'e')

    SELECT 'database', database, 'ALTER', ${everyTable}

    UNION ALL SELECT 'rows ' || source, (oid, ${mayRecord(`'${prefix}_changes'`)}, ${security})::text,
      'ALTER', ARRAY[source]
    FROM functions LEFT JOIN pg_class AS relations ON relations.oid = relation

    -- A crash empties an unlogged table.
    UNION ALL SELECT format('part %s %s', member, source), (${columns('member')}, ${all('oid, xmin', triggers('row'))},
      CASE WHEN relpersistence = 'u' THEN date_part('epoch', pg_postmaster_start_time())::bigint END
    )::text, 'ALTER', ARRAY[source] FROM parts

    -- A new partition has no trigger for TRUNCATE. Until it has, a new file may mean one, though VACUUM FULL makes one too.
    UNION ALL SELECT format('file %s %s', member, source), relfilenode::text, 'ALTER',
      ARRAY(SELECT source WHERE NOT EXISTS (SELECT FROM ${triggers('all')} AND tgenabled = 'A'))
    FROM parts WHERE member <> relation
    UNION ALL SELECT 'truncate ' || own.oid, own.xmin::text, 'ALTER', ARRAY[source]
    FROM parts, LATERAL (SELECT oid, xmin FROM ${triggers('all')}) AS own

    UNION ALL SELECT 'table ' || source, (oid, relowner, relispartition, ${columns('relations.oid')},
      (SELECT note - 'columns' FROM (${triggerFunctions(prefix, home, 'relations.source')}) AS own),
      ${all('inhrelid, inhparent', 'pg_inherits WHERE inhrelid = relations.oid')},
      ${security},
      ${all('indexrelid, indisvalid', 'pg_index WHERE indrelid = relations.oid AND indisunique')},
      ${all('oid, xmin', 'pg_constraint WHERE conrelid = relations.oid AND conparentid = 0')}
    )::text, 'RULES', ARRAY[source] || CASE WHEN relispartition THEN
      ARRAY(SELECT root.source FROM (${RELATIONS}) AS root WHERE root.oid = pg_partition_root(relations.oid)) END
    FROM relations WHERE relname !~ ${OWN_TABLE}

    UNION ALL SELECT 'view ' || source, (oid, reloptions,
      ${all('ev_action', 'pg_rewrite WHERE ev_class = relations.oid')})::text, 'ALTER', ARRAY(
        WITH RECURSIVE used (oid) AS (
          SELECT relations.oid UNION SELECT refobjid FROM used JOIN pg_rewrite ON ev_class = used.oid JOIN pg_depend
            ON classid = 'pg_rewrite'::regclass AND objid = pg_rewrite.oid AND refclassid = 'pg_class'::regclass
        ) SELECT base.source FROM used JOIN relations AS base USING (oid))
    FROM relations WHERE relkind = 'v'

    -- A new table may hide one that has the same name further down the search path.
    UNION ALL SELECT 'name ' || relname, array_agg(oid ORDER BY oid)::text, 'RULES', array_agg(source) FROM relations
    WHERE nspname IN (SELECT jsonb_array_elements_text(need -> 'path') FROM ${prefix}_needs) GROUP BY relname

    -- Tracking notes that an entry calls a function only if it can read that function's code.
    UNION ALL SELECT 'function ' || proname, array_agg(pg_proc ORDER BY oid)::text,
      CASE WHEN bool_and(prolang IN (SELECT oid FROM pg_language WHERE lanname IN ('sql', 'plpgsql')))
        THEN 'CODE' ELSE 'RULES' END, ${everyTable}
    FROM pg_proc WHERE ${inLasting('pronamespace')} AND prorettype <> 'trigger'::regtype
      AND NOT starts_with(proname, 'cache_guard') GROUP BY proname
    UNION ALL SELECT 'operator ' || oprname, array_agg(pg_operator ORDER BY oid)::text, 'RULES', ${everyTable}
    FROM pg_operator WHERE ${OF_USERS} GROUP BY oprname
    UNION ALL SELECT 'cast ' || oid, pg_cast::text, 'RULES', ${everyTable} FROM pg_cast WHERE ${OF_USERS}
    UNION ALL SELECT 'type ' || oid, (typname, typnamespace, ${columns('typrelid')})::text, 'RULES',
      coalesce(tables, ${everyTable})
    FROM pg_type LEFT JOIN enums USING (oid) WHERE ${inLasting('typnamespace')}
      AND (typtype IN ('d', 'e', 'r') OR typrelid IN (SELECT oid FROM pg_class WHERE relkind = 'c'))
    UNION ALL SELECT 'label ' || pg_enum.oid, enumlabel::text, 'ALTER', tables
    FROM pg_enum JOIN enums ON enums.oid = enumtypid

    -- These only make instances look again.
    UNION ALL SELECT 'trigger ' || proname, prosrc, 'RULES', '{}' FROM functions
    UNION ALL SELECT 'index ' || indexrelid, '', 'RULES', '{}' FROM pg_index WHERE ${lasting('indrelid')}
    UNION ALL SELECT 'own ' || oid, '', 'RULES', '{}' FROM relations WHERE relname ~ ${OWN_TABLE}`;
}

/**
 * Records what has changed, and returns a version of the catalog. Given the same version again it returns at once. While
 * someone installs or compares, it returns NULL.
 */
export function inspectRoutine({ prefix }: ObjectNames): Routine {
  const versions = CATALOGS.map(
    ([catalog, test]) => `(SELECT (count(*), sum(xmin::text::bigint)) FROM ${catalog} WHERE ${test})`,
  );
  return {
    name: 'inspect',
    parameters: 'last_version text',
    traits: 'RETURNS text SET jit = off SET enable_seqscan = on',
    code: `
DECLARE
  database text;
  timeline text;
  version text;
  earlier jsonb;
  present jsonb;
BEGIN
  BEGIN
    timeline := left(pg_walfile_name(pg_current_wal_lsn()), 8);
  EXCEPTION WHEN OTHERS THEN
    -- Services with a storage of their own may refuse to name a WAL file.
  END;
  -- A backup is restored onto a new timeline, a template into a new database, and a dump into new tables.
  database := (timeline, (SELECT oid FROM pg_database WHERE datname = current_database()), '${prefix}_changes'::regclass::oid);
  version := hashtextextended((database, date_part('epoch', pg_postmaster_start_time()),
    ${versions.join(',\n    ')})::text, 0);
  IF version = last_version THEN RETURN version; END IF;
  IF NOT pg_try_advisory_xact_lock(hashtext('${prefix}')) THEN RETURN NULL; END IF;
  -- The statistics of the records may be those of an empty table, and the planner would then read them all.
  SET LOCAL enable_seqscan = off;
  -- No poll reads this row. It is another one after a restore or a TRUNCATE, and the same after GRANT or VACUUM FULL.
  INSERT INTO ${prefix}_changes (xid, operation) SELECT '0', 'MARK'
  WHERE NOT EXISTS (SELECT FROM ${prefix}_changes WHERE xid = '0');
  database := (database, ${all('xmin', `${prefix}_changes WHERE xid = '0'`)});
  SET LOCAL enable_seqscan = on;
  SELECT value INTO earlier FROM ${prefix}_state WHERE name = 'schema';
  SELECT jsonb_object_agg(name, jsonb_build_array(hashtextextended(text, 0)::text, operation, sources)) INTO present
  FROM (${items(prefix)}) AS items (name, text, operation, sources);
  IF present = earlier THEN RETURN version; END IF;
  IF present -> 'database' IS DISTINCT FROM earlier -> 'database' THEN
    -- Their transaction ids may be those of another server. Every table counts as changed, so no earlier record matters.
    DELETE FROM ${prefix}_state WHERE name = 'horizon' OR starts_with(name, 'reader instance ');
    UPDATE ${prefix}_state SET value = value || jsonb_build_object(
      'snapshot', format('%1$s:%1$s:', pg_snapshot_xmin(pg_current_snapshot())),
      'at', ${inMs('clock_timestamp()')}, 'server', ${SERVER_START}, 'recent', '[]'::jsonb
    ) WHERE starts_with(name, 'reader ');
    SET LOCAL enable_seqscan = off;
    DELETE FROM ${prefix}_changes WHERE xid >= pg_snapshot_xmax(pg_current_snapshot()) AND xid <> pg_current_xact_id();
    SET LOCAL enable_seqscan = on;
  END IF;
  INSERT INTO ${prefix}_changes (source, operation)
  SELECT source, item ->> 1 FROM jsonb_each(earlier) AS items (name, item), jsonb_array_elements_text(item -> 2) AS source
  WHERE item -> 0 IS DISTINCT FROM present -> name -> 0
  -- What is new changes no entry. But a partition may bring rows, and a view or function may have been read and replaced.
  UNION SELECT source, operation FROM jsonb_each(present) AS items (name, item), LATERAL (
    SELECT item -> 2 ->> 0, 'ALTER' WHERE CASE WHEN starts_with(name, 'part ') AND earlier ? ('rows ' || (item -> 2 ->> 0)) THEN (
      SELECT relkind = 'f' OR pg_relation_size(oid) > 0 FROM pg_class WHERE oid = split_part(name, ' ', 2)::oid) END
    UNION ALL SELECT substr(name, length('view ') + 1), 'RULES' WHERE starts_with(name, 'view ')
    UNION ALL SELECT '*', 'CODE' WHERE item ->> 1 = 'CODE'
  ) AS added (source, operation) WHERE NOT earlier ? name
  UNION SELECT '*', CASE WHEN earlier IS NULL THEN 'FIRST' ELSE 'SCHEMA' END;
  INSERT INTO ${prefix}_state (name, value) VALUES ('schema', present)
  ON CONFLICT (name) DO UPDATE SET value = excluded.value, at = excluded.at;
  RETURN version;
END `,
  };
}
