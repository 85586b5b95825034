import type { IncomingMessage } from 'node:http';
import type { Pool, PoolConfig } from 'pg';
import type { BloomId } from '../../bloom/bloom-filter.js';
import type { Duration } from '../../support/duration.js';
import { invalidOption, is, isRecord, parseOptions, rule, rules, type Rules } from '../../support/rules.js';
import { isIdentifier, parseTableName } from './schema/names.js';

/** The recorded columns of a row, each as `pg` would return it from a query. */
// eslint-disable-next-line @typescript-eslint/no-explicit-any -- as in pg's own rows
export type ChangedRow = Record<string, any>;

// Declared as a method, so that an app may give `row` a type of its own.
type RowFunction<Result> = { call(row: ChangedRow): Result }['call'];
type Names = readonly string[] | RowFunction<string | readonly string[]>;

/** What a change to one table invalidates. Functions are called with the old row and with the new. */
export interface WatchedTable {
  /** All that is recorded; no other column leaves the table. */
  columns: readonly string[];
  tags?: Names;
  keys?: Names;
  /** Adds the ids of inserted and updated rows to a Bloom filter. An id of `null` adds nothing. */
  addTo?: { bloom: string; id: RowFunction<BloomId | null> };
}

/** The options of `CacheGuardPostgresModule.register`. */
export interface CacheGuardPostgresOptions {
  /** A URL, pg options, or a pool that the app owns and whose settings are only copied. It must lead to the primary. */
  connection: string | PoolConfig | Pool | undefined;
  /** By name, such as `products` or `shop.Order Items`. Case counts. */
  tables: Readonly<Record<string, WatchedTable>>;
  /** Creates or updates the triggers at start-up. By default start-up only checks them. */
  install?: boolean | string;
  /** An existing schema for the module's own tables and functions. By default the connection's current one. */
  schema?: string;
  /** How often to look for changes. By default `'50ms'`. */
  pollInterval?: Duration;
  /** Whether a request's response waits for its changes. By default every method that is not safe does. */
  mayWrite?: (request: IncomingMessage) => boolean;
}

/** The module's options, once they have been checked. */
export interface ParsedPostgresOptions extends CacheGuardPostgresOptions {
  install?: boolean;
}

const NAME = 'a name of 1 to 63 bytes';
const NAMES = is.either(is.texts, is.function);
const TABLE_RULES = rules({
  columns: rule(`an array of column names, each ${NAME}`, (value) => Array.isArray(value) && value.every(isIdentifier)),
  tags: NAMES,
  keys: NAMES,
  addTo: is.object({ bloom: is.text, id: is.function }, ['bloom', 'id']),
});

/** The rules of the options that decide what is installed. */
export const SCHEMA_RULES: Rules = rules({
  tables: rule('an object with an entry for each table', isRecord),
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

/** Throws for the first table whose name or options are bad. */
export function checkTables(tables: Readonly<Record<string, unknown>> | undefined, where: string): void {
  if (!tables || Object.keys(tables).length === 0) throw invalidOption(where, 'tables', tables, 'it must name a table');
  for (const [name, table] of Object.entries(tables)) {
    if (!parseTableName(name)) {
      throw invalidOption(where, 'tables', name, `a table is named "table" or "schema.table", each part ${NAME}`);
    }
    if (!isRecord(table) || table.columns === undefined) {
      throw invalidOption(where, `tables.${name}`, table, 'it must be an object with columns');
    }
    parseOptions(table, TABLE_RULES, where, `tables.${name}.`);
  }
}

/** Throws for the first option of the module that is bad. */
export function parseModuleOptions(given: CacheGuardPostgresOptions, where: string): ParsedPostgresOptions {
  const options = parseOptions<ParsedPostgresOptions>(given, MODULE_RULES, where);
  if (options.connection === undefined) throw invalidOption(where, 'connection', undefined, 'it is required');
  checkTables(options.tables, where);
  for (const [name, table] of Object.entries(options.tables)) {
    if (!table.tags && !table.keys && !table.addTo) {
      throw invalidOption(where, `tables.${name}`, table, 'without tags, keys or addTo its changes would do nothing');
    }
  }
  return options;
}
