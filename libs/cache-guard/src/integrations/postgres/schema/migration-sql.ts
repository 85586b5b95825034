import { is, parseOptions, rules } from '../../../support/rules.js';
import { checkTables, SCHEMA_RULES, type WatchedTable } from '../options.js';
import { installedFunctions, missingTriggers } from './catalog.js';
import { layoutOf, type Layout, type Source } from './layout.js';
import { dollarQuoted, identifier, literal, literals } from './names.js';
import { triggerFunction } from './trigger-function.js';

/** The options of `migrationSql`. They must be those that the modules get. */
export interface MigrationOptions {
  /** The `namespace` of `CacheGuardModule`, if it has one. */
  namespace?: string;
  tables: Readonly<Record<string, WatchedTable>>;
  schema?: string;
}

const RULES = rules({ namespace: is.text }, SCHEMA_RULES);

/** The SQL that installs the triggers or brings them up to date, and the SQL that removes them. Each is one statement. */
export function migrationSql(options: MigrationOptions): { up: string; down: string } {
  const parsed = parseOptions<MigrationOptions>(options, RULES, 'migrationSql');
  checkTables(parsed.tables, 'migrationSql');
  const layout = layoutOf(parsed.namespace, parsed);
  return { up: installSql(layout), down: uninstallSql(layout) };
}

/** Does only what is not done yet, so it locks no table whose triggers are in place. */
export function installSql(layout: Layout): string {
  const { names, sources } = layout;
  return block(
    layout,
    `-- Not to_regclass, whose cache may not know yet what the last holder of the lock has created.
  had_table := EXISTS (SELECT FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
    WHERE relname = ${literal(`${names.prefix}_changes`)} AND nspname = ${names.schema});
  CREATE TABLE IF NOT EXISTS ${names.changes} (
    xid xid8 DEFAULT pg_current_xact_id(),
    id bigint GENERATED ALWAYS AS IDENTITY,
    source text NOT NULL,
    operation text NOT NULL,
    size integer NOT NULL,
    rows text,
    recorded_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    sent_at timestamptz,
    PRIMARY KEY (xid, id),
    UNIQUE (sent_at, id)
  );
  CREATE TABLE IF NOT EXISTS ${names.horizon} (id integer PRIMARY KEY, sent_at timestamptz NOT NULL);
  SELECT format('%s.%I', relnamespace::regnamespace, relname) INTO changes
  FROM pg_class WHERE oid = ${literal(names.changes)}::regclass;
  ${dropFunctionsBut(layout)}
  ${sources.map((source) => installSource(layout, source)).join('\n')}
  DELETE FROM ${names.changes} WHERE source NOT IN (${literals(sources.map(({ relation }) => relation))});`,
  );
}

function uninstallSql({ names }: Layout): string {
  const empty = { names, sources: [] };
  return block(empty, `${dropFunctionsBut(empty)}\n  DROP TABLE IF EXISTS ${names.changes}, ${names.horizon};`);
}

/** The lock makes instances that start together take turns. */
function block({ names }: Layout, statements: string): string {
  const code = `
#variable_conflict use_column
DECLARE
  changes text;
  had_table boolean;
  had_function boolean;
  has_gap boolean;
  item record;
BEGIN
  PERFORM pg_advisory_xact_lock(hashtext(${literal(names.prefix)}));
  ${statements}
END `;
  return `DO ${dollarQuoted(code, 'migration')};`;
}

/** Drops the functions of tables that are not in the layout, and with them their triggers. */
function dropFunctionsBut(layout: Layout): string {
  const kept = literals(layout.sources.map(({ functionName }) => functionName));
  return `FOR item IN ${installedFunctions(layout)} AND proname <> ALL (ARRAY[${kept}]::name[]) LOOP
    EXECUTE format('DROP FUNCTION %s CASCADE', item.oid::regprocedure);
  END LOOP;`;
}

// The function runs as its owner, so that a writer needs no privilege on the records. Hence its fixed search path, and
// only the table's owner may attach it, as creating a partition does.
function installSource({ names }: Layout, source: Source): string {
  const { relation, columns, functionName } = source;
  const signature = `${names.qualified(functionName)}()`;
  const routine = literal(signature);
  return `
  PERFORM ${columns.map((column) => `r.${identifier(column)}`).join(', ')} FROM ${relation} r LIMIT 0;
  had_function := to_regprocedure(${routine}) IS NOT NULL;
  has_gap := NOT had_table;
  EXECUTE format('CREATE OR REPLACE FUNCTION %s RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER
    SET search_path = pg_catalog, pg_temp
    SET DateStyle = ISO SET IntervalStyle = postgres SET extra_float_digits = 1 AS %L',
    ${routine}, format(${dollarQuoted(triggerFunction(source).template, 'function')}, changes));
  REVOKE ALL ON FUNCTION ${signature} FROM PUBLIC;
  EXECUTE format('GRANT EXECUTE ON FUNCTION %s TO %s', ${routine},
    (SELECT relowner::regrole FROM pg_class WHERE oid = ${literal(relation)}::regclass));
  FOR item IN ${missingTriggers(source)} ORDER BY is_root DESC LOOP
    IF NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = item.relation AND tgname = item.name) THEN
      EXECUTE format('CREATE TRIGGER %I AFTER %s ON %s %s EXECUTE FUNCTION %s',
        item.name, item.event, item.relation, item.scope, ${routine});
    END IF;
    -- So that it also fires under session_replication_role = replica, as in bulk loads.
    IF item.is_owned OR item.is_disabled THEN
      EXECUTE format('ALTER TABLE %s ENABLE ALWAYS TRIGGER %I', item.relation, item.name);
    END IF;
    has_gap := has_gap OR NOT item.is_optional;
  END LOOP;
  -- A trigger or the table of records was lost, and changes may have gone unrecorded.
  IF had_function AND has_gap THEN
    INSERT INTO ${names.changes} (source, operation, size) VALUES (${literal(relation)}, 'REPAIR', 1);
  END IF;`;
}
