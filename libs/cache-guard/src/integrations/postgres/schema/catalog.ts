import type { Layout, Source } from './layout.js';
import { literal } from './names.js';

/** A query for the namespace's trigger functions: their `oid`, `proname` and `prosrc`. */
export function installedFunctions({ names }: Pick<Layout, 'names'>): string {
  return `SELECT oid, proname, prosrc FROM pg_proc
    WHERE starts_with(proname, ${literal(`${names.prefix}_`)})
      AND pronamespace = coalesce(
        (SELECT relnamespace FROM pg_class WHERE oid = to_regclass(${literal(names.changes)})),
        (SELECT oid FROM pg_namespace WHERE nspname = ${names.schema})
      )`;
}

/**
 * A query for the triggers that a table needs and that are missing or disabled.
 *
 * A statement's triggers fire only on the table that it names. So a plain table gets those, which are cheaper, and one
 * with a parent or children gets a row-level trigger, which PostgreSQL copies to each partition, later ones too.
 */
export function missingTriggers({ relation, functionName }: Source): string {
  return `WITH RECURSIVE tree (member, is_root) AS (
      SELECT ${literal(relation)}::regclass::oid, true
      UNION SELECT inhrelid, false FROM pg_inherits JOIN tree ON inhparent = member
    )
    SELECT member::regclass AS relation, name, event, scope, pg_has_role(relowner, 'USAGE') AS is_owned,
           tgname IS NOT NULL AS is_disabled, NOT is_root AND event = 'TRUNCATE' AS is_optional
    FROM tree JOIN pg_class ON pg_class.oid = member AND relkind IN ('r', 'p')
    CROSS JOIN LATERAL (
      SELECT relkind = 'r' AND NOT EXISTS (SELECT FROM pg_inherits WHERE member IN (inhrelid, inhparent))
    ) AS shape (is_plain)
    JOIN LATERAL (VALUES
      ('${functionName}_insert', 'INSERT', 'REFERENCING NEW TABLE changed_rows', is_plain),
      ('${functionName}_update', 'UPDATE', 'REFERENCING NEW TABLE changed_rows OLD TABLE old_rows', is_plain),
      ('${functionName}_delete', 'DELETE', 'REFERENCING OLD TABLE changed_rows', is_plain),
      ('${functionName}_row', 'INSERT OR UPDATE OR DELETE', 'FOR EACH ROW', NOT is_plain),
      ('${functionName}_truncate', 'TRUNCATE', '', true)
    ) AS wanted (name, event, scope, applies) ON applies
    LEFT JOIN pg_trigger ON tgrelid = member AND tgname = name
    WHERE tgname IS NULL OR tgenabled NOT IN ('O', 'A')`;
}
