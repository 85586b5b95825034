/*
 * Installing and removing. The database keeps each release's need, and has the triggers that serve them all. So
 * releases may be installed, started and rolled back in any order.
 */
import { is, parseOptions, rules } from '../../support/rules.js';
import { checkTables, SCHEMA_RULES, type SchemaOptions } from '../options.js';
import { findSchema, IS_LIVE_INSTANCE, schemaOf, triggerFunctions } from './catalog.js';
import { Layout } from './layout.js';
import { dollarQuoted, literal, type ObjectNames } from './names.js';
import { routinesOf } from './routines.js';

/** The options of `migrationSql`. They must be those that the modules get. */
export interface MigrationOptions extends SchemaOptions {
  /** The `namespace` of `CacheGuardModule`, if it has one. */
  namespace?: string;
}

const RULES = rules({ namespace: is.text }, SCHEMA_RULES);

/** An installation forgets a release that has not run for this long. */
const FORGET_AFTER = `interval '7 days'`;

/** The SQL that installs the triggers or brings them up to date, and the SQL that undoes it. Each is one statement. */
export function migrationSql(options: MigrationOptions): { up: string; down: string } {
  const parsed = parseOptions<MigrationOptions>(options, RULES, 'migrationSql');
  checkTables(parsed, 'migrationSql');
  const layout = new Layout(parsed.namespace, parsed);
  return { up: upSql(layout), down: downSql(layout) };
}

/** All of an installation, in one transaction. */
export function upSql(layout: Layout): string {
  return block(layout.names, `${addNeed(layout, true)}\n  ${installAll(layout.names)}`);
}

/** All of an installation but the triggers, so that each table can have a transaction of its own. */
export function setupSql(layout: Layout): string {
  return block(layout.names, addNeed(layout, false));
}

/** Removes what release 0.2.0 has installed. */
export function dropLegacySql(names: ObjectNames): string {
  const code = `DECLARE item record; home oid := ${schemaOf(literal(names.legacy('changes')))};
BEGIN
  ${dropAll(names.legacyPrefix, ['changes', 'horizon'])}
END `;
  return `DO ${dollarQuoted(code, 'migration')};`;
}

/**
 * Goes back to what other releases need. If none does, or if no migration had installed this one, it removes all. A need
 * whose instances still run is only marked as expired, and goes with a later migration.
 */
function downSql({ names, digest }: Layout): string {
  const { prefix, legacyPrefix } = names;
  return block(
    names,
    `IF home IS NULL THEN RETURN; END IF;
  IF ${findSchema(names, `${prefix}_needs`)} IS NOT NULL THEN
    WITH expired AS (UPDATE ${names.own('needs')} SET at = '-infinity' WHERE digest = '${digest}' RETURNING is_migration)
    SELECT coalesce(bool_or(is_migration), false) INTO was_migration FROM expired;
    IF was_migration AND EXISTS (SELECT FROM ${names.own('needs')} WHERE isfinite(at)) THEN
      DELETE FROM ${names.own('needs')} WHERE NOT isfinite(at)
        AND digest NOT IN (SELECT value ->> 'subject' FROM ${names.own('state')} WHERE ${IS_LIVE_INSTANCE});
      ${installAll(names)}
      RETURN;
    END IF;
  END IF;
  ${dropAll(prefix, ['changes', 'state', 'needs'])}
  IF NOT was_migration THEN
    ${dropAll(legacyPrefix, ['changes', 'horizon'])}
  END IF;`,
  );
}

/** The lock makes instances that start together take turns. */
function block(names: ObjectNames, statements: string): string {
  const tables = [`${names.prefix}_needs`, `${names.prefix}_changes`, `${names.legacyPrefix}_changes`];
  const code = `
#variable_conflict use_column
DECLARE
  home oid;
  item record;
  takes_over boolean;
  was_migration boolean := false;
BEGIN
  PERFORM pg_advisory_xact_lock(hashtext('${names.prefix}'));
  home := coalesce(${tables.map((table) => findSchema(names, table)).join(',\n    ')},
    (SELECT oid FROM pg_namespace WHERE nspname = ${names.schema}));
  ${statements}
END `;
  return `DO ${dollarQuoted(code, 'migration')};`;
}

/** Creates the tables and functions that are missing, and stores what this release needs. */
function addNeed(layout: Layout, isMigration: boolean): string {
  const { names, digest } = layout;
  const { prefix, legacyPrefix } = names;
  const execute = (sql: string): string => `EXECUTE format(${dollarQuoted(sql, 'create')}, home::regnamespace);`;
  const isMissing = (table: string): string => `${findSchema(names, `${prefix}_${table}`)} IS NULL`;
  // Whoever could relay release 0.2.0's records may relay these.
  const grant = (table: string): string => `FOR item IN SELECT DISTINCT grantee FROM pg_class, aclexplode(relacl)
      WHERE relname = '${legacyPrefix}_changes' AND relnamespace = home AND privilege_type = 'DELETE'
    LOOP
      EXECUTE format('GRANT SELECT, INSERT, UPDATE, DELETE ON %s.${prefix}_${table} TO %s', home::regnamespace,
        CASE item.grantee WHEN 0 THEN 'PUBLIC' ELSE item.grantee::regrole::text END);
    END LOOP;`;
  const routines = routinesOf(names).map(({ name, parameters, traits, code }) => {
    // The triggers call this one as their owner, so nobody else's schema may be on its path.
    const path = name === 'expressions' ? 'pg_catalog, pg_temp' : 'pg_catalog, %1$s, pg_temp';
    const create = `CREATE FUNCTION %1$s.${prefix}_${name}(${parameters}) ${traits} LANGUAGE plpgsql
      SET search_path = ${path} AS %2$L; GRANT EXECUTE ON FUNCTION %1$s.${prefix}_${name} TO PUBLIC`;
    return `IF NOT EXISTS (SELECT FROM pg_proc WHERE proname = '${prefix}_${name}' AND pronamespace = home) THEN
    EXECUTE format(${literal(create)}, home::regnamespace, ${dollarQuoted(code, 'function')});
  END IF;`;
  });
  return `FOR item IN SELECT problem FROM (${layout.found}) AS found WHERE problem IS NOT NULL LOOP
    RAISE '%', item.problem;
  END LOOP;
  IF home IS NULL THEN RAISE 'the schema for the tables of nestjs-cache-guard does not exist'; END IF;
  takes_over := ${findSchema(names, `${legacyPrefix}_changes`)} IS NOT NULL
    AND NOT EXISTS (${triggerFunctions(prefix, 'home')});
  IF ${isMissing('changes')} THEN
    -- Under a publication of all tables, rows can be deleted only from a table that has an identity.
    ${execute(`CREATE TABLE %1$s.${prefix}_changes (
      xid xid8 NOT NULL DEFAULT pg_current_xact_id(), source text, operation text NOT NULL,
      changed text[], old_row text[], new_row text[], partition_id oid, recorded_at timestamptz NOT NULL DEFAULT now()
    );
    CREATE INDEX ON %1$s.${prefix}_changes (xid);
    ALTER TABLE %1$s.${prefix}_changes REPLICA IDENTITY FULL`)}
    ${grant('changes')}
  END IF;
  IF ${isMissing('state')} THEN
    ${execute(`CREATE TABLE %1$s.${prefix}_state (
      name text PRIMARY KEY, value jsonb NOT NULL, at timestamptz NOT NULL DEFAULT now()
    )`)}
    ${grant('state')}
    -- With nothing to compare the catalog with, every table counts as changed. But release 0.2.0 has been recording.
    IF takes_over THEN INSERT INTO ${names.own('state')} VALUES ('schema', '{"first": ["", "RULES", ["*"]]}'); END IF;
  END IF;
  IF ${isMissing('needs')} THEN
    -- Only its owner may write it, since it decides which columns are copied.
    ${execute(`CREATE TABLE %1$s.${prefix}_needs (
      digest text, path name[], need jsonb NOT NULL, is_migration boolean NOT NULL, at timestamptz NOT NULL DEFAULT now(),
      PRIMARY KEY (digest, path)
    );
    GRANT SELECT ON %1$s.${prefix}_needs TO PUBLIC`)}
  END IF;
  ${routines.join('\n  ')}
  INSERT INTO ${names.own('needs')} AS needs VALUES ('${digest}', current_schemas(false), (${layout.need}), ${isMigration})
  ON CONFLICT (digest, path) DO UPDATE
  SET need = excluded.need, at = excluded.at, is_migration = needs.is_migration OR excluded.is_migration;
  DELETE FROM ${names.own('state')} WHERE at < now() - ${FORGET_AFTER} AND name ~ '^(running|reader) ';
  -- A release that has no need of its own may rely on any of them.
  DELETE FROM ${names.own('needs')} AS needs WHERE at < now() - ${FORGET_AFTER} AND NOT EXISTS (
    SELECT FROM ${names.own('state')} WHERE name = 'running ' || needs.digest
      OR starts_with(name, 'running ') AND name NOT IN (SELECT 'running ' || digest FROM ${names.own('needs')}));`;
}

function dropAll(prefix: string, tables: string[]): string {
  const list = tables.map((table) => `%1$s.${prefix}_${table}`).join(', ');
  return `FOR item IN SELECT oid FROM pg_proc WHERE starts_with(proname, '${prefix}_') AND pronamespace = home LOOP
    EXECUTE format('DROP FUNCTION %s CASCADE', item.oid::regprocedure);
  END LOOP;
  EXECUTE format('DROP TABLE IF EXISTS ${list}', home::regnamespace);`;
}

function installAll(names: ObjectNames): string {
  return `FOR item IN SELECT source FROM ${names.own('wanted')}(NULL)
    UNION SELECT source FROM (${triggerFunctions(names.prefix, 'home')}) AS functions ORDER BY 1
  LOOP
    PERFORM ${names.own('install')}(item.source);
  END LOOP;
  PERFORM ${names.own('inspect')}(NULL);`;
}
