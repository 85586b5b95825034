/*
 * The module's functions in the database. They are a stored format: an installation creates those that are missing, and
 * replaces none, so that it never takes away what a later release has put there.
 */
import {
  columnsOf,
  faultyTriggers,
  firstReusableId,
  functionNamed,
  inMs,
  IS_TRACKABLE,
  recordsSince,
  RELATIONS,
  schemaOf,
  SERVER_START,
  tableNamed,
  triggerFunctions,
} from './catalog.js';
import { inspectRoutine } from './schema-changes.js';
import type { ObjectNames } from './names.js';
import { EXPRESSIONS, MOST_ROWS, TRIGGER_TRAITS, triggerCode, type Routine } from './trigger-function.js';

/** The most text that one poll brings. */
const MOST_BYTES = 64 * 1024 * 1024;
/** A backlog of this many records is not searched for its tables. */
const MOST_COUNTED = 1_000_000;
/** The most transactions that are looked for again after a crash. */
export const MOST_CHECKED = 20_000;

/** All of them. They run as their caller, and find the module's tables on a search path of their own. */
export function routinesOf(names: ObjectNames): Routine[] {
  return [EXPRESSIONS, wanted(names), install(names), since(names), inspectRoutine(names)];
}

/** The tables that some release needs, each with the code that serves all of those releases. */
function wanted({ prefix }: ObjectNames): Routine {
  const sorted = (select: string): string => `ARRAY(SELECT DISTINCT name COLLATE "C" FROM ${select} ORDER BY 1)`;
  return {
    name: 'wanted',
    parameters: 'only_source text',
    traits: `RETURNS TABLE (source text, relation oid, proname text, settings text, code text, is_named boolean)
      STABLE SET jit = off`,
    code: `
#variable_conflict use_column
DECLARE
  home text := ${schemaOf(`'${prefix}_needs'`)}::regnamespace;
BEGIN
  RETURN QUERY WITH relations AS (
    ${RELATIONS} AND (only_source IS NULL OR relname = (parse_ident(only_source))[2]::name)
  ), ask (need, source, is_watched, is_named) AS (
    SELECT need, jsonb_object_keys(need -> 'watched'), true, true FROM ${prefix}_needs
    UNION ALL SELECT need, jsonb_array_elements_text(need -> 'tracked'), false, true FROM ${prefix}_needs
    UNION ALL SELECT need, source, false, false FROM ${prefix}_needs JOIN relations
      ON need -> 'tracksAll' = 'true' AND need -> 'path' ? nspname AND NOT need -> 'except' ? source
      WHERE ${IS_TRACKABLE}
  ), asked AS MATERIALIZED (
    SELECT source, bool_or(is_watched) AS is_watched, bool_or(NOT is_watched) AS is_tracked, bool_or(is_named) AS is_named,
      jsonb_agg(coalesce(need -> 'watched' -> source, '[]')) AS columns,
      jsonb_agg(coalesce(need -> 'ignored' -> source, '[]')) AS ignores,
      ${functionNamed(prefix, 'source')} AS proname, ${tableNamed('source')} AS relation
    FROM ask WHERE source = coalesce(only_source, source) GROUP BY source
  ), noted AS MATERIALIZED (
    SELECT source, relation, proname, is_named, jsonb_build_object(
      'source', source, 'isWatched', is_watched, 'isTracked', is_tracked, 'ignored', ignored,
      'columns', ${sorted('jsonb_array_elements(columns) AS list, jsonb_array_elements_text(list) AS name')},
      'keys', ${sorted(`(${columnsOf('relation')}) AS fields
        WHERE is_tracked AND form IS NOT NULL AND name <> ALL (ignored) AND (
          EXISTS (SELECT FROM pg_index WHERE indrelid = relation AND attnum = ANY (indkey[0:indnkeyatts - 1]))
          OR EXISTS (SELECT FROM pg_constraint WHERE conrelid = relation AND contype = 'f' AND attnum = ANY (conkey))
        )`)}) AS note
    FROM asked, LATERAL (
      SELECT ${sorted(`jsonb_array_elements_text(ignores -> 0) AS name
        WHERE NOT EXISTS (SELECT FROM jsonb_array_elements(ignores) AS list WHERE NOT list ? name)`)}
    ) AS by_all (ignored)
  )
  SELECT source, relation, proname, settings, CASE WHEN relation IS NOT NULL THEN ${triggerCode(prefix)} END, is_named
  FROM noted, ${prefix}_expressions(relation, note);
END `,
  };
}

/** Brings one table's function and triggers to what is wanted. It locks no table whose triggers are in place. */
function install({ prefix, legacyPrefix }: ObjectNames): Routine {
  const legacy = `${legacyPrefix}_changes`;
  return {
    name: 'install',
    parameters: 'table_name text',
    traits: 'RETURNS void SET jit = off',
    code: `
DECLARE
  home oid := ${schemaOf(`'${prefix}_needs'`)};
  signature text;
  wanted record;
  present record;
  item record;
BEGIN
  PERFORM pg_advisory_xact_lock(hashtext('${prefix}'));
  SELECT * INTO wanted FROM ${prefix}_wanted(table_name);
  SELECT * INTO present FROM (${triggerFunctions(prefix, 'home', 'table_name')}) AS functions;
  IF wanted.source IS NULL AND present.source IS NOT NULL THEN
    EXECUTE format('DROP FUNCTION %s CASCADE', present.routine::regprocedure);
  END IF;
  IF wanted.relation IS NULL OR NOT (wanted.is_named OR has_table_privilege(wanted.relation, 'TRIGGER')) THEN
    RETURN;
  END IF;
  signature := format('%s.%s()', home::regnamespace, wanted.proname);
  IF wanted.code IS DISTINCT FROM present.prosrc THEN
    EXECUTE format('CREATE OR REPLACE FUNCTION %s ${TRIGGER_TRAITS} %s AS %L',
      signature, wanted.settings, wanted.code);
    EXECUTE format('GRANT EXECUTE ON FUNCTION %s TO PUBLIC', signature);
  END IF;
  FOR item IN ${faultyTriggers('wanted.relation', 'wanted.proname')} ORDER BY is_root DESC LOOP
    IF NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = item.member AND tgname = item.name) THEN
      EXECUTE format('CREATE TRIGGER %I AFTER ' || CASE item.kind WHEN 'all' THEN 'TRUNCATE ON %s'
        ELSE 'INSERT OR UPDATE OR DELETE ON %s FOR EACH ROW' END || ' EXECUTE FUNCTION %s', item.name, item.member, signature);
    END IF;
    IF item.is_owned OR item.fault = 'disabled' THEN
      EXECUTE format('ALTER TABLE %s ENABLE ALWAYS TRIGGER %I', item.member, item.name);
    END IF;
  END LOOP;
  -- Takes over what release 0.2.0 has recorded and not sent. Creating the trigger has waited for every writer.
  IF present.source IS NULL AND to_regclass('${legacy}') IS NOT NULL THEN
    INSERT INTO ${prefix}_changes (source, operation, old_row, new_row)
    SELECT table_name, CASE WHEN operation = 'TRUNCATE' OR operation = 'DELETE' AND rows IS NOT NULL THEN operation
      WHEN rows IS NULL THEN 'UNKNOWN' ELSE 'INSERT' END, pairs, pairs
    FROM ${legacy} LEFT JOIN json_array_elements(rows::json) AS recorded ON true, LATERAL (
      SELECT ARRAY(SELECT unnest(ARRAY[base || ':' || name, recorded ->> name])
        FROM (${columnsOf('wanted.relation')}) AS columns WHERE recorded -> name IS NOT NULL)
    ) AS converted (pairs)
    WHERE sent_at IS NULL AND (source = table_name OR right(table_name, length(source) + 1) = '.' || source)
    LIMIT ${MOST_ROWS + 1};
  END IF;
END `,
  };
}

/**
 * One poll: the records since a snapshot, or if they are too many, their tables and transactions. A function keeps its
 * plans, also behind PgBouncer. The table swells and shrinks faster than its statistics follow, so the plan is fixed.
 */
function since({ prefix }: ObjectNames): Routine {
  const changes = `${prefix}_changes`;
  const records = recordsSince(changes, 'seen', 'unseen');
  return {
    name: 'since',
    parameters: 'seen pg_snapshot, seen_at bigint, seen_server bigint, seen_backend integer',
    traits: `RETURNS text STABLE
      SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan`,
    code: `
DECLARE
  -- Read after the snapshot, so that no record in the snapshot is later.
  at bigint := ${inMs('clock_timestamp()')};
  server bigint := ${SERVER_START};
  -- Records stay for five seconds, so only a reader that is late can have missed any.
  may_have_missed boolean := at NOT BETWEEN seen_at AND seen_at + 4000 OR server <> seen_server;
  -- When one process crashes, the server recovers without a new start time. But no backend outlives that.
  may_have_crashed boolean := server <> seen_server OR pg_backend_pid() <> seen_backend;
  unseen xid8 := pg_snapshot_xmax(seen);
  removed xid8;
  lines text[] := '{}';
  changes integer := 0;
  bytes bigint := 0;
  item record;
  horizon jsonb;
  sources json;
  xids json;
BEGIN
  -- Behind PgBouncer the backend changes all the time. One that was there at the last poll shows that nothing crashed.
  IF may_have_crashed AND NOT may_have_missed THEN
    may_have_crashed := NOT EXISTS (
      SELECT FROM pg_stat_get_activity(pg_backend_pid()) WHERE ${inMs('backend_start')} < seen_at);
  END IF;
  IF may_have_missed OR may_have_crashed THEN
    SELECT value INTO horizon FROM ${prefix}_state WHERE name = 'horizon';
  END IF;
  IF may_have_crashed THEN
    removed := coalesce(horizon ->> 'newest', '0');
    unseen := ${firstReusableId(changes, 'seen', 'seen_at', 'removed')};
  END IF;
  FOR item IN SELECT source,
    json_build_array(xid::text, source, operation, changed, old_row, new_row, partition_id::bigint)::text AS line
    FROM (${records}) AS records
  LOOP
    lines := lines || item.line;
    changes := changes + num_nonnulls(item.source);
    bytes := bytes + octet_length(item.line);
    IF changes > ${MOST_ROWS} OR bytes > ${MOST_BYTES} THEN
      lines := '{}';
      SELECT CASE count(*) WHEN ${MOST_COUNTED} THEN '["*"]' ELSE json_agg(DISTINCT source) END,
        array_to_json((array_agg(DISTINCT xid ORDER BY xid DESC))[:${MOST_CHECKED}]) INTO sources, xids FROM (
        SELECT source, xid FROM (${records}) AS records WHERE operation NOT IN ('SENT', 'SCHEMA') LIMIT ${MOST_COUNTED}
      ) AS counted;
      EXIT;
    END IF;
  END LOOP;
  RETURN concat('[', json_build_array(pg_current_snapshot()::text, at, server, pg_backend_pid(),
      CASE WHEN may_have_missed THEN horizon END, sources, xids, may_have_crashed),
    ',[', array_to_string(lines, ','), ']]');
END `,
  };
}
