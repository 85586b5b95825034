import type pg from 'pg';
import { isBloomId } from '../../bloom/bloom-filter.js';
import { CacheGuardError } from '../../support/errors.js';
import type { Log } from '../../support/log.js';
import type { ChangedRow, WatchedTable } from '../options.js';
import type { FoundTable } from '../schema/layout.js';
import type { Invalidation } from './invalidation.js';
import { SCHEMA_OPERATIONS, type ChangeRecord, type RecordedRow } from './record.js';

/** Turns one table's records into its own tags, keys and ids. Where it cannot, it asks for more, never for less. */
export class RowMapper {
  constructor(
    private readonly found: FoundTable,
    private readonly table: WatchedTable,
    private readonly parsers: pg.CustomTypesConfig,
    private readonly log: Log,
  ) {}

  map(record: ChangeRecord, into: Invalidation): void {
    const { operation, changed } = record;
    const { ignore } = this.found;
    if (operation === 'RULES' || operation === 'CODE' || operation === 'SCHEMA') return;
    if (!record.old && !record.new) return this.mapUnknown(operation, into);
    if (operation === 'UPDATE' && ignore.length > 0 && changed.every((column) => ignore.includes(column))) return;
    const { tags, keys, addTo } = this.table;
    for (const recorded of new Set([record.old, record.new])) {
      if (!recorded) continue;
      let parsed: ChangedRow | undefined;
      const row = (): ChangedRow => (parsed ??= this.parse(recorded));
      try {
        for (const tag of namesOf(tags, row)) into.tags.add(tag);
        for (const key of namesOf(keys, row)) into.keys.add(key);
      } catch (error) {
        into.clearAll();
        this.warn('"tags" or "keys"', 'the whole cache is cleared', error);
      }
      if (!addTo || recorded !== record.new) continue;
      try {
        const id = addTo.id(row());
        if (isBloomId(id)) into.addId(addTo.bloom, String(id));
        else if (id !== null) throw misfit(`the id is of type ${typeof id}. Is its column in "columns"?`);
      } catch (error) {
        into.incompleteFilters.add(addTo.bloom);
        this.warn('"addTo.id"', 'the Bloom filter is rebuilt', error);
      }
    }
  }

  /** For changes whose rows are not known. Only names that depend on the row cost the whole cache. */
  private mapUnknown(operation: string, into: Invalidation): void {
    const { tags = [], keys = [], addTo } = this.table;
    if (addTo && operation !== 'TRUNCATE') into.incompleteFilters.add(addTo.bloom);
    if (typeof tags !== 'function' && typeof keys !== 'function') {
      for (const tag of tags) into.tags.add(tag);
      for (const key of keys) into.keys.add(key);
      return;
    }
    into.clearAll();
    const { source } = this.found;
    if (SCHEMA_OPERATIONS.includes(operation)) {
      return this.log.info(`The whole cache is cleared, since ${source} has been altered, restored or newly watched.`);
    }
    const subject = `The whole cache is cleared whenever the changed rows of ${source} are not known`;
    this.log.warnOnce(subject, `${subject}, as now. That follows a TRUNCATE, a very large change or missed records.`);
  }

  private parse({ values }: RecordedRow): ChangedRow {
    const entries = this.found.columns.map((column) => {
      const value = values.get(column);
      if (!value) throw misfit(`it was recorded without the column "${column}".`);
      return [column, value.text === null ? null : this.parsers.getTypeParser(value.type, 'text')(value.text)];
    });
    return Object.fromEntries(entries) as ChangedRow;
  }

  private warn(what: string, consequence: string, error: unknown): void {
    const subject = `${what} failed for a row of ${this.found.source}`;
    this.log.warnOnce(subject, `${subject}. Whenever that happens, ${consequence}. The cause: ${causeOf(error)}`);
  }
}

function namesOf(option: WatchedTable['tags'] = [], row: () => ChangedRow): readonly string[] {
  const names = [typeof option === 'function' ? option(row()) : option].flat();
  if (names.every((name) => typeof name === 'string')) return names;
  throw misfit('the function must return a string or an array of strings.');
}

function misfit(message: string): CacheGuardError {
  return new CacheGuardError('INVALID_USAGE', message);
}

/** The message of an app's error may quote the row, so the log gets its class and the place that threw it. */
function causeOf(error: unknown): string {
  if (error instanceof CacheGuardError) return error.message;
  const { name = 'an error', stack = '' } = Object(error) as Partial<Error>;
  return `${name} ${/^ +(at .*)/m.exec(stack)?.[1] ?? 'with no stack'}`;
}
