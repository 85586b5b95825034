import type { IncomingMessage } from 'node:http';
import type { Pool, PoolConfig } from 'pg';
import type { BloomId } from '../bloom/bloom-filter.js';
import type { Duration } from '../support/clock.js';
import { invalidOption, is, isRecord, parseOptions, rule, rules, type Rules } from '../support/rules.js';
import { isIdentifier, parseTableName } from './schema/names.js';

/** The recorded columns of a row, each as `pg` would return it from a query. */
// eslint-disable-next-line @typescript-eslint/no-explicit-any -- as in pg's own rows
export type ChangedRow = Record<string, any>;

// Declared as a method, so that an app may give `row` a type of its own.
type RowFunction<Result> = { call(row: ChangedRow): Result }['call'];
type Names = readonly string[] | RowFunction<string | readonly string[]>;

/** What a change to one table invalidates. Functions are called with the old row and with the new. */
export interface WatchedTable {
  /** The columns that the functions get in `row`. A table that has only `ignore` needs none. */
  columns?: readonly string[];
  /** Columns whose changes alone count for nothing, such as `last_seen`. This holds for `track` too. */
  ignore?: readonly string[];
  tags?: Names;
  keys?: Names;
  /** Adds the ids of inserted and updated rows to a Bloom filter. An id of `null` adds nothing. */
  addTo?: { bloom: string; id: RowFunction<BloomId | null> };
}

/** The options that decide what is installed. */
export interface SchemaOptions {
  /** By name, such as `products` or `shop.Order Items`. Case counts. */
  tables?: Readonly<Record<string, WatchedTable>>;
  /**
   * The tables whose changes invalidate the entries that read them. `true` is every table in the schemas on the
   * connection's search path.
   */
  track?: boolean | string | readonly string[] | { except: readonly string[] };
  /** An existing schema for the module's own tables and functions. By default the connection's current one. */
  schema?: string;
}

/** The options of `CacheGuardPostgresModule.register`. */
export interface CacheGuardPostgresOptions extends SchemaOptions {
  /** A URL, pg options, or a pool that the app owns and whose settings are only copied. It must lead to the primary. */
  connection: string | PoolConfig | Pool | undefined;
  /** Creates the triggers, and keeps them up to date. By default start-up only checks them. */
  install?: boolean | string;
  /** How often to look for changes. By default `'50ms'`. */
  pollInterval?: Duration;
  /** Whether a request's response waits for its changes. By default every method that is not safe does. */
  mayWrite?: (request: IncomingMessage) => boolean;
}

/** The module's options, once they have been checked. */
export interface ParsedPostgresOptions extends CacheGuardPostgresOptions {
  install?: boolean;
  track?: Exclude<SchemaOptions['track'], string>;
}

const NAME = 'a name of 1 to 63 bytes';
const NAMES = is.either(is.texts, is.function);
const COLUMNS = rule(
  `an array of column names, each ${NAME}`,
  (value) => Array.isArray(value) && value.every(isIdentifier),
);
const TABLE_RULES = rules({
  columns: COLUMNS,
  ignore: COLUMNS,
  tags: NAMES,
  keys: NAMES,
  addTo: is.object({ bloom: is.text, id: is.function }, ['bloom', 'id']),
});

/** The rules of the options that decide what is installed. */
export const SCHEMA_RULES: Rules = rules({
  tables: rule('an object with an entry for each table', isRecord),
  track: is.either(is.boolean, is.texts, is.object({ except: is.texts }, ['except'])),
  schema: rule(NAME, isIdentifier),
});

const CONNECTION = {
  expected: 'a URL, pg options or a pg.Pool',
  accepts: (value: unknown): boolean =>
    is.text.accepts(value) || (isRecord(value) && (!('query' in value) || isRecord(value.options))),
  secret: true,
};
const MODULE_RULES = rules(
  { connection: CONNECTION, install: is.boolean, pollInterval: is.positiveDuration, mayWrite: is.function },
  SCHEMA_RULES,
);

/** Whether the table has tags, keys or a filter of its own. */
export function isWatched({ tags, keys, addTo }: WatchedTable): boolean {
  return Boolean(tags || keys || addTo);
}

/** The tables that `track` names: those to track, or those to leave out. */
export function namedByTrack(track: SchemaOptions['track']): readonly string[] {
  if (typeof track !== 'object') return [];
  return 'except' in track ? track.except : track;
}

/** Throws for the first table whose name or options are bad. */
export function checkTables({ tables = {}, track }: SchemaOptions, where: string): void {
  const checkName = (option: string, name: string): void => {
    if (parseTableName(name)) return;
    throw invalidOption(where, option, name, `a table is named "table" or "schema.table", each part ${NAME}`);
  };
  if (!track && Object.keys(tables).length === 0) {
    throw invalidOption(where, 'tables', tables, 'it must name a table, unless "track" is set');
  }
  if (Array.isArray(track) && track.length === 0) throw invalidOption(where, 'track', track, 'it must name a table');
  for (const name of namedByTrack(track)) checkName('track', name);
  for (const [name, table] of Object.entries<WatchedTable>(tables)) {
    checkName('tables', name);
    if (typeof table !== 'object' || !(table?.columns || (table?.ignore && !isWatched(table)))) {
      throw invalidOption(where, `tables.${name}`, table, 'it must be an object with columns, or with only ignore');
    }
    parseOptions(table, TABLE_RULES, where, `tables.${name}.`);
  }
}

/** Throws for the first option of the module that is bad. */
export function parseModuleOptions(given: CacheGuardPostgresOptions, where: string): ParsedPostgresOptions {
  const options = parseOptions<ParsedPostgresOptions>(given, MODULE_RULES, where);
  if (options.connection === undefined) throw invalidOption(where, 'connection', undefined, 'it is required');
  checkTables(options, where);
  for (const [name, table] of Object.entries(options.tables ?? {})) {
    if (!isWatched(table) && !(options.track && table.ignore)) {
      throw invalidOption(where, `tables.${name}`, table, 'without tags, keys or addTo its changes would do nothing');
    }
  }
  return options;
}
