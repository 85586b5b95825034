import type { Source } from './layout.js';
import { identifier, literal, shortHash } from './names.js';

/** Past this many rows, they count as unknown ones. L1 remembers no more tags than this either. */
export const MOST_ROWS = 100_000;

/** The most rows in one record. */
export const ROWS_PER_RECORD = 1000;

/** A trigger function's code. */
interface TriggerFunction {
  /** A template for SQL's `format`, whose one argument is the table of records. */
  readonly template: string;
  /** The code's first line, which differs whenever the rest does. */
  readonly signature: string;
}

/**
 * Records a statement's rows, or in a row-level trigger one row. A record without rows stands for unknown ones: after
 * TRUNCATE, when a transaction has changed too many, or when a column has gone. Neither that nor the loss of the table
 * of records may fail the app's write. The block that catches errors writes nothing, so it uses up no transaction id.
 */
export function triggerFunction({ relation, columns, functionName }: Source): TriggerFunction {
  const escaped = (sql: string): string => sql.replaceAll('%', '%%');
  const textArray = (items: string[]): string => `ARRAY[${items.join(', ')}]::text[]`;
  // concat gives the text that a query does. A cast would trim a char(n), and add a mask to an inet.
  const text = (value: string): string => `CASE WHEN num_nulls(${value}) = 0 THEN concat(${value}) END`;
  const json = (row: string): string => {
    const values = columns.map((column) => text(`${row}.${identifier(column)}`));
    return `json_object(${textArray(columns.map(literal))}, ${textArray(values)})::text`;
  };
  const rowsOf = (table: string): string => escaped(`SELECT ${json('r')} FROM ${table} r`);
  const oldAndNew = (append: (row: string) => string): string =>
    escaped(`changed := '{}';
      IF TG_OP <> 'INSERT' THEN ${append('OLD')}; END IF;
      IF TG_OP <> 'DELETE' THEN ${append('NEW')}; END IF;`);
  const counter = literal(`cache_guard.${functionName}`);
  const source = escaped(literal(relation));
  const code = `
DECLARE
  total bigint := coalesce(nullif(current_setting(${counter}, true), ''), '0');
  changed text[];
BEGIN
  IF total > ${MOST_ROWS} OR to_regclass(%1$L) IS NULL THEN RETURN NULL; END IF;
  BEGIN
    IF TG_LEVEL = 'ROW' THEN
      total := total + 1;
      ${oldAndNew((row) => `changed := changed || ${json(row)}`)}
    ELSIF TG_OP <> 'TRUNCATE' THEN
      total := total + (SELECT count(*) FROM changed_rows);
      IF total <= ${MOST_ROWS} AND TG_OP = 'UPDATE' THEN
        changed := ARRAY(${rowsOf('changed_rows')} UNION ${rowsOf('old_rows')});
      ELSIF total <= ${MOST_ROWS} THEN
        changed := ARRAY(${rowsOf('changed_rows')});
      END IF;
    END IF;
  EXCEPTION WHEN undefined_column OR program_limit_exceeded THEN
    changed := NULL;
  WHEN datatype_mismatch THEN
    -- A session keeps its plans for OLD and NEW after a column's type has changed. EXECUTE plans anew.
    BEGIN
      ${oldAndNew((row) => `EXECUTE ${literal(`SELECT $2 || ${json('($1)')}`)} INTO changed USING ${row}, changed`)}
    EXCEPTION WHEN undefined_column THEN
      changed := NULL;
    END;
  END;
  IF changed IS NULL OR total > ${MOST_ROWS} THEN
    INSERT INTO %1$s (source, operation, size) VALUES (${source}, TG_OP, 1);
  ELSE
    FOR at IN 1..cardinality(changed) BY ${ROWS_PER_RECORD} LOOP
      INSERT INTO %1$s (source, operation, size, rows)
      VALUES (${source}, TG_OP, least(${ROWS_PER_RECORD}, cardinality(changed) - at + 1),
              '[' || array_to_string(changed[at:at + ${ROWS_PER_RECORD - 1}], ',') || ']');
    END LOOP;
  END IF;
  total := set_config(${counter}, total::text, true);
  RETURN NULL;
END `;
  const signature = `-- nestjs-cache-guard ${shortHash(code)}`;
  return { template: signature + code, signature };
}
