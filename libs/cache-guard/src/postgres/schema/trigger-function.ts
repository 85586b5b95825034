import { columnsOf } from './catalog.js';
import { shortHash } from './names.js';

/*
 * How a change is recorded. Each table gets a function that is written for its columns, since that is several times
 * faster than one for any row. The code is written in the database, because a migration cannot know the columns.
 */

/** Past this many rows, they count as unknown ones. L1 remembers no more tags than this either. */
export const MOST_ROWS = 100_000;

/** The same for a table that is only tracked, since each of its rows has several tags. */
export const MOST_TRACKED_ROWS = 5000;

/** The same for a table whose columns have changed since its function was written, which makes each row slow. */
const MOST_SLOW_ROWS = 1000;

/** How the triggers record the values of a key column. */
export type KeyForm = 'plain' | 'hashed';

/** What the installed triggers record of a tracked table. */
export interface Recording {
  /** The columns whose old and new values are in each record. */
  readonly keys: ReadonlyMap<string, KeyForm>;
  /** The columns whose changes are never reported. */
  readonly ignored: ReadonlySet<string>;
}

/** The hexadecimal digits of SHA-256 that stand for a value, which may be long or secret. */
const KEY_DIGITS = 16;

/** What the triggers record for a key column's value, given its canonical text. */
export function keyOf(form: KeyForm, text: string): string {
  return form === 'plain' ? text : shortHash(text, KEY_DIGITS);
}

/** A function of the module in the database. */
export interface Routine {
  readonly name: string;
  readonly parameters: string;
  /** What stands between the parameters and the code. */
  readonly traits: string;
  readonly code: string;
}

/**
 * Writes the expressions that read OLD and NEW, for a table's columns as they are now:
 *
 * - `pins` is always false and costs nothing to run, but fails to parse once a column has been added or has another
 *   type. The regclass in it makes every session parse it again after the table has been altered.
 * - `changed` lists the columns whose bytes differ. A virtual column cannot be read, so it is always listed.
 * - `old_row` and `new_row` list a label and a text for each recorded value.
 * - `settings` is what the function must set, so that those texts do not depend on the writer's session.
 *
 * None of them can call a function that a user wrote, as a cast from a user's type would.
 */
export const EXPRESSIONS: Routine = {
  name: 'expressions',
  parameters: `relation regclass, note jsonb, OUT pins text, OUT changed text, OUT old_row text, OUT new_row text,
    OUT recorded text[], OUT virtuals text[], OUT settings text`,
  traits: 'STABLE',
  code: `
BEGIN
  WITH field AS (
    SELECT *, note -> 'columns' ? name AS is_value, note -> 'keys' ? name AND form IS NOT NULL AS is_key,
      coalesce(base_name IN ('int2', 'int4', 'int8', 'uuid', 'text', 'varchar'), false) AS has_cast,
      coalesce(base_name IN ('int2', 'int4', 'int8', 'uuid', 'bool', 'date', 'timestamp', 'timestamptz'), false) AS is_exact
    FROM (${columnsOf('relation')}) AS columns
  ), side AS (
    SELECT side, attnum, concat_ws(', ',
      CASE WHEN is_value THEN format('%L, %s', base || ':' || name, as_text) END,
      CASE WHEN is_key THEN format('%L, %s', 'key:' || name, CASE WHEN form = 'plain' THEN as_text ELSE format(
        'left(encode(sha256(convert_to(%s, ''UTF8'')), ''hex''), ${KEY_DIGITS})',
        format(CASE base_name WHEN 'numeric' THEN 'trim_scale((%s)::numeric)::text' WHEN 'bpchar' THEN 'rtrim(%s)'
          WHEN 'citext' THEN 'lower(%s COLLATE "default")' ELSE '%s' END, as_text)) END) END) AS pairs
    FROM field, unnest(ARRAY['OLD', 'NEW']) AS side,
      LATERAL (SELECT CASE WHEN NOT is_virtual THEN format('%s.%I', side, name) ELSE (
        SELECT format('(SELECT (%s)::%s FROM (SELECT %s.*) AS r)',
          pg_get_expr(adbin, adrelid), format_type(atttypid, atttypmod), side)
        FROM pg_attrdef WHERE adrelid = relation AND adnum = attnum) END) AS v (value),
      -- concat gives the text that a query does. A cast would trim a char(n), and add a mask to an inet.
      LATERAL (SELECT format(CASE WHEN has_cast THEN '%1$s::text'
        ELSE 'CASE WHEN num_nulls(%1$s) = 0 THEN concat(%1$s) END' END, value)) AS t (as_text)
    WHERE is_value OR is_key
  )
  SELECT
    format('%L::regclass IS NULL AND (ROW(%s)::%s IS NULL%s)', note ->> 'source', string_agg('NULL', ', '), note ->> 'source',
      string_agg(format(' OR ARRAY[NEW.%I] = ''{}''::%s[]', name, format_type(atttypid, NULL)), '' ORDER BY attnum)
        FILTER (WHERE is_value OR is_key OR is_exact OR has_cast)),
    format('array_remove(ARRAY[%s]::text[], NULL)', string_agg(format(CASE
      WHEN is_virtual THEN '%1$L'
      WHEN is_exact THEN 'CASE WHEN OLD.%1$I IS DISTINCT FROM NEW.%1$I THEN %1$L END'
      WHEN has_cast THEN 'CASE WHEN OLD.%1$I IS DISTINCT FROM NEW.%1$I COLLATE "C" THEN %1$L END'
      ELSE 'CASE WHEN record_image_ne(ROW(OLD.%1$I), ROW(NEW.%1$I)) THEN %1$L END' END, name), ', ' ORDER BY attnum)),
    (SELECT format('ARRAY[%s]::text[]', string_agg(pairs, ', ' ORDER BY attnum)) FROM side WHERE side = 'OLD'),
    (SELECT format('ARRAY[%s]::text[]', string_agg(pairs, ', ' ORDER BY attnum)) FROM side WHERE side = 'NEW'),
    coalesce(array_agg(name ORDER BY attnum) FILTER (WHERE is_value OR is_key), '{}'),
    coalesce(array_agg(name ORDER BY attnum) FILTER (WHERE is_virtual), '{}'),
    CASE WHEN bool_or((is_value OR is_key) AND (form IS NULL OR base_name = 'date'))
      THEN 'SET DateStyle = ISO SET IntervalStyle = postgres SET extra_float_digits = 1' ELSE '' END
  INTO pins, changed, old_row, new_row, recorded, virtuals, settings FROM field;
END `,
};

/** The traits of a trigger function. It runs as its owner, so that a writer needs no privilege on the records. */
export const TRIGGER_TRAITS = 'RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp';

/**
 * An expression for the code of a table's trigger function. It reads `note`, `home` (the module's schema), `proname`,
 * `relation` and the results of {@link EXPRESSIONS}.
 *
 * Nothing that goes wrong may fail the app's write. The blocks that catch errors write nothing, so they use up no
 * transaction id. Anyone may attach the function, as creating a partition does, so it checks whose row it has. Each
 * statement on the usual path costs a commit about 1% more CPU, so the rare cases share one test.
 */
export function triggerCode(prefix: string): string {
  const parts = {
    note: 'note',
    noteText: 'quote_literal(note)',
    table: `format('%L::regclass', note ->> 'source')`,
    source: `quote_literal(note ->> 'source')`,
    changes: `home || '.${prefix}_changes'`,
    changesText: `quote_literal(home || '.${prefix}_changes')`,
    expressions: `home || '.${prefix}_expressions'`,
    counter: `quote_literal('cache_guard.' || proname)`,
    most: `CASE WHEN note -> 'isWatched' = 'true' THEN ${MOST_ROWS} ELSE ${MOST_TRACKED_ROWS} END`,
    // The expression of a virtual column can be altered without failing the pins.
    isOutdated: `CASE WHEN recorded && virtuals THEN 'true' ELSE pins END`,
    // An update that changes nothing is a way to invalidate a table's own tags by hand.
    skipNothing: `CASE WHEN note -> 'isWatched' = 'false' OR note -> 'ignored' <> '[]' THEN format(
      'IF changed <@ %L THEN RETURN NULL; END IF;', ARRAY(SELECT jsonb_array_elements_text(note -> 'ignored')) || virtuals) END`,
    settings: 'quote_literal(settings)',
    changed: 'changed',
    oldRow: 'old_row',
    newRow: 'new_row',
    recorded: 'quote_literal(recorded)',
    partition: `CASE WHEN (SELECT relkind FROM pg_class WHERE oid = relation) = 'p' THEN 'TG_RELID' ELSE 'NULL' END`,
  };
  const $ = Object.fromEntries(Object.keys(parts).map((name, index) => [name, `%${index + 1}$s`])) as typeof parts;
  const mayWrite = `(has_table_privilege(${$.changesText}::regclass, 'INSERT')
    AND NOT row_security_active(${$.changesText}::regclass))`;
  const isOther = `TG_RELID <> ${$.table} AND pg_partition_root(TG_RELID) IS DISTINCT FROM ${$.table}`;
  const inherits = `EXISTS (WITH RECURSIVE line (member) AS (
          SELECT TG_RELID UNION SELECT inhparent FROM pg_inherits JOIN line ON inhrelid = member
        ) SELECT FROM line WHERE member = ${$.table})`;
  const template = `-- ${$.note}
DECLARE
  total integer := coalesce(nullif(current_setting(${$.counter}, true), ''), '0')::integer + 1;
  may_write boolean;
  changed text[];
  old_row text[];
  new_row text[];
BEGIN
  IF total > ${$.most} + 1 THEN RETURN NULL; END IF;
  BEGIN
    IF ${$.isOutdated} OR NOT ${mayWrite} OR ${isOther} THEN
      IF ${$.isOutdated} OR NOT ${mayWrite} OR NOT ${inherits} THEN RAISE 'unusual'; END IF;
    END IF;
    IF TG_OP = 'UPDATE' THEN
      changed := ${$.changed};
      ${$.skipNothing}
      old_row := ${$.oldRow};
      IF changed && ${$.recorded} THEN new_row := ${$.newRow}; END IF;
    ELSIF TG_OP = 'INSERT' THEN new_row := ${$.newRow};
    ELSIF TG_OP = 'DELETE' THEN old_row := ${$.oldRow};
    END IF;
  EXCEPTION WHEN OTHERS THEN
    BEGIN
      may_write := ${mayWrite};
      IF NOT may_write THEN RETURN NULL; END IF;
      IF ${isOther} AND NOT ${inherits} THEN RETURN NULL; END IF;
      -- The table has been altered, so the expressions are written anew for this row.
      IF TG_LEVEL = 'ROW' THEN
        IF TG_OP = 'INSERT' THEN OLD := NEW; ELSIF TG_OP = 'DELETE' THEN NEW := OLD; END IF;
        EXECUTE (
          SELECT concat('SELECT ', e.changed, ', ', e.old_row, ', ', e.new_row,
            ' FROM (SELECT ($1).*) AS old, (SELECT ($2).*) AS new WHERE NOT (', e.pins, ')')
          FROM ${$.expressions}(${$.table}, ${$.noteText}::jsonb) AS e WHERE e.settings IN ('', ${$.settings})
        ) INTO STRICT changed, old_row, new_row USING OLD, NEW;
        IF TG_OP = 'UPDATE' THEN ${$.skipNothing} END IF;
        total := greatest(total, least(total + ${$.most} / ${MOST_SLOW_ROWS} - 1, ${$.most}));
      END IF;
    EXCEPTION WHEN OTHERS THEN
      IF may_write IS NULL THEN RETURN NULL; END IF;
      total := ${$.most} + 1;
    END;
  END;
  INSERT INTO ${$.changes} (source, operation, changed, old_row, new_row, partition_id) VALUES (${$.source},
    CASE WHEN set_config(${$.counter}, total::text, true)::integer > ${$.most} THEN 'UNKNOWN' ELSE TG_OP END,
    -- In this role foreign keys are not checked, so a parent may come after its children.
    coalesce(changed, CASE WHEN current_setting('session_replication_role') = 'replica' THEN ${$.recorded}::text[] END),
    old_row, new_row, ${$.partition});
  RETURN NULL;
END `;
  return `format($template$${template}$template$, ${Object.values(parts).join(', ')})`;
}
