import { isWatched, namedByTrack, type SchemaOptions } from '../options.js';
import { FIRST_USER_OID, OWN_TABLE, RELATIONS } from './catalog.js';
import { literal, ObjectNames, parseTableName, shortHash } from './names.js';

/** A table that the options name. */
export interface NamedTable {
  /** Its name in the options. */
  readonly name: string;
  /** The same as SQL. */
  readonly relation: string;
  /** `watch` and `ignore` are entries of `tables`: with tags, keys or a filter, and without. */
  readonly role: 'watch' | 'ignore' | 'track' | 'except';
  readonly columns: readonly string[];
  readonly ignore: readonly string[];
}

/** The same, looked up in the database. */
export interface FoundTable extends NamedTable {
  /** `"schema"."table"`, which marks its records. */
  readonly source: string;
  /** Why it cannot be used. */
  readonly problem: string | null;
}

/** What one release needs to have installed. */
export class Layout {
  readonly names: ObjectNames;
  /** Whether the tables on the search path are tracked without being named. */
  readonly tracksAll: boolean;
  /** The same for all options that need the same. */
  readonly digest: string;
  private readonly tables: readonly NamedTable[];

  /** The options must have been checked. */
  constructor(namespace: string | undefined, { tables = {}, track, schema }: SchemaOptions) {
    this.names = new ObjectNames(namespace, schema);
    this.tracksAll = Boolean(track) && !Array.isArray(track);
    const sorted = (names: readonly string[] = []): string[] => [...new Set(names)].sort();
    const named = (
      name: string,
      role: NamedTable['role'],
      columns?: readonly string[],
      ignore?: readonly string[],
    ): NamedTable => ({
      name,
      relation: parseTableName(name)!,
      role,
      columns: sorted(columns),
      ignore: sorted(ignore),
    });
    this.tables = [
      ...sorted(Object.keys(tables)).map((name) => {
        const table = tables[name]!;
        // A migration may list a table's columns and leave out its functions.
        const onlyIgnores = !isWatched(table) && (!table.columns || (track && table.ignore));
        return named(name, onlyIgnores ? 'ignore' : 'watch', table.columns, table.ignore);
      }),
      ...sorted(namedByTrack(track)).map((name) => named(name, this.tracksAll ? 'except' : 'track')),
    ];
    this.digest = shortHash(JSON.stringify([this.tracksAll, this.tables]), 16);
  }

  /** A query for each {@link FoundTable}. For `track`, a partition counts as its root. */
  get found(): string {
    return `SELECT given.*, source, CASE
        WHEN source IS NULL THEN
          format('the table %s does not exist. Case counts, and its migration must run first.', relation)
        WHEN relkind NOT IN ('r', 'p') THEN
          format('%s is not a table. For a view, list the tables behind it.', relation)
        WHEN role <> 'except' AND (relations.oid < ${FIRST_USER_OID} OR relname ~ ${OWN_TABLE}) THEN
          format('%s belongs to PostgreSQL or to this module, and cannot be watched.', relation)
        WHEN count(*) OVER (PARTITION BY source, role IN ('watch', 'ignore')) > 1 AND role IN ('watch', 'ignore') THEN
          format('the table %s is in "tables" twice.', source)
        ELSE (
          SELECT format('the table %s has no column "%s".', relation, wanted) FROM unnest(columns || ignore) AS wanted
          WHERE NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = relations.oid AND attname = wanted AND attnum > 0)
          LIMIT 1
        ) END AS problem
      FROM json_to_recordset(${literal(JSON.stringify(this.tables))})
        AS given (name text, relation text, role text, columns text[], ignore text[])
      LEFT JOIN (${RELATIONS}) AS relations ON relations.oid = coalesce(
        CASE WHEN role IN ('track', 'except') THEN pg_partition_root(to_regclass(relation)) END, to_regclass(relation))`;
  }

  /** A query for the need as it is stored, with every name resolved on the search path. */
  get need(): string {
    return `SELECT jsonb_build_object(
        'watched', coalesce(jsonb_object_agg(source, columns) FILTER (WHERE role = 'watch'), '{}'),
        'ignored', coalesce(jsonb_object_agg(source, ignore) FILTER (WHERE role IN ('watch', 'ignore')), '{}'),
        'tracked', coalesce(jsonb_agg(source) FILTER (WHERE role = 'track'), '[]'),
        'except', coalesce(jsonb_agg(source) FILTER (WHERE role = 'except'), '[]'),
        'tracksAll', ${this.tracksAll}, 'path', current_schemas(false)
      ) FROM (${this.found}) AS found`;
  }
}
