import type { RowChange } from '../track/tags.js';

/** A row of the table of records, as a poll brings it. A receipt has no source. */
export type RawRecord = [
  xid: string,
  source: string | null,
  operation: string,
  changed: string[] | null,
  oldRow: Pairs | null,
  newRow: Pairs | null,
  partition?: number | null,
];

/** A label and a text for each value, in turn. A label is `key:name`, or the oid of the column's type and `:name`. */
export type Pairs = (string | null)[];

/** What is recorded of one version of a row. */
export interface RecordedRow {
  /** The key columns, for tracking. */
  readonly keys: Record<string, string | null>;
  /** The `columns` of every release. */
  readonly values: ReadonlyMap<string, { type: number; text: string | null }>;
}

/** One change. Only an INSERT, an UPDATE or a DELETE has rows. */
export interface ChangeRecord {
  readonly xid: string;
  /** `"schema"."table"`, or `*` for every table. */
  readonly source: string;
  readonly operation: string;
  readonly changed: readonly string[];
  readonly old: RecordedRow | undefined;
  /** The same object as `old` if no recorded column has changed. */
  readonly new: RecordedRow | undefined;
}

/** The operations that stand for a change of the schema. */
export const SCHEMA_OPERATIONS: readonly string[] = ['ALTER', 'RULES', 'CODE', 'FIRST', 'SCHEMA'];

const KINDS: Readonly<Record<string, RowChange['kind']>> = { INSERT: 'insert', UPDATE: 'update', DELETE: 'delete' };

/** Reads a record that is not a receipt. */
export function parseRecord([xid, source, operation, changed, oldRow, newRow]: RawRecord): ChangeRecord {
  const old = operation === 'UPDATE' || operation === 'DELETE' ? parseRow(oldRow!) : undefined;
  const hasNew = operation === 'UPDATE' || operation === 'INSERT';
  const now = hasNew ? (newRow ? parseRow(newRow) : old) : undefined;
  return { xid, source: source!, operation, changed: changed ?? [], old, new: now };
}

/** A record for which nothing is known but its table. */
export function unknownRows(source: string): ChangeRecord {
  return parseRecord(['0', source, 'UNKNOWN', null, null, null]);
}

/** The record as tracking takes it; `undefined` if it changes nothing that counts. */
export function rowChangeOf(record: ChangeRecord, ignored: readonly string[] = []): RowChange | undefined {
  const { source: table, operation } = record;
  const kind = KINDS[operation];
  if (kind === undefined) return operation === 'SCHEMA' ? undefined : { table, kind: 'unknown' };
  const unchecked = record.changed.length > 0 ? record.changed : undefined;
  if (kind !== 'update') return { table, kind, old: record.old?.keys, new: record.new?.keys, changed: unchecked };
  const changed = record.changed.filter((column) => !ignored.includes(column));
  return changed.length > 0 ? { table, kind, old: record.old!.keys, new: record.new!.keys, changed } : undefined;
}

function parseRow(pairs: Pairs): RecordedRow {
  const keys: [string, string | null][] = [];
  const values = new Map<string, { type: number; text: string | null }>();
  for (let at = 0; at < pairs.length; at += 2) {
    const [label, text] = [pairs[at]!, pairs[at + 1] as string | null];
    const name = label.slice(label.indexOf(':') + 1);
    if (label.startsWith('key:')) keys.push([name, text]);
    else values.set(name, { type: parseInt(label, 10), text });
  }
  return { keys: Object.fromEntries(keys), values };
}
