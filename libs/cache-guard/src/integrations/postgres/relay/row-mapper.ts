import type pg from 'pg';
import { isBloomId } from '../../../bloom/bloom-filter.js';
import { CacheGuardError } from '../../../support/errors.js';
import type { Log } from '../../../support/log.js';
import type { ChangedRow, WatchedTable } from '../options.js';
import type { ColumnTypes } from '../schema/inspect.js';
import type { Source } from '../schema/layout.js';
import type { ChangeRecord, RecordedRow } from './change-log.js';
import type { Invalidation } from './invalidation.js';

/** Turns one table's records into invalidations. Where a row cannot be turned, it asks for more, never for less. */
export class RowMapper {
  private readonly parsers: [column: string, parse: (text: string) => unknown][];

  constructor(
    private readonly source: Source,
    private readonly table: WatchedTable,
    types: ColumnTypes,
    parsers: pg.CustomTypesConfig,
    private readonly log: Log,
  ) {
    this.parsers = source.columns.map((column) => [column, parsers.getTypeParser(types.get(column)!, 'text')]);
  }

  map({ operation, rows }: ChangeRecord, into: Invalidation): void {
    if (rows === null) return this.mapUnknown(into, operation);
    const { tags, keys, addTo } = this.table;
    for (const recorded of rows) {
      let parsed: ChangedRow | undefined;
      const row = (): ChangedRow => (parsed ??= this.parse(recorded));
      try {
        for (const tag of namesOf(tags, row)) into.tags.add(tag);
        for (const key of namesOf(keys, row)) into.keys.add(key);
      } catch (error) {
        into.clearAll();
        this.warn('"tags" or "keys"', 'the whole cache is cleared', error);
      }
      if (!addTo || operation === 'DELETE') continue;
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
  mapUnknown(into: Invalidation, operation?: string): void {
    const { tags = [], keys = [], addTo } = this.table;
    if (addTo && operation !== 'TRUNCATE') into.incompleteFilters.add(addTo.bloom);
    if (typeof tags !== 'function' && typeof keys !== 'function') {
      for (const tag of tags) into.tags.add(tag);
      for (const key of keys) into.keys.add(key);
      return;
    }
    into.clearAll();
    const subject = `The whole cache is cleared whenever the changed rows of ${this.source.relation} are not known`;
    const causes = 'a TRUNCATE, a very large change, missed records, or the loss of a recorded column or a trigger';
    this.log.warnOnce(subject, `${subject}, as now. That follows ${causes}.`);
  }

  private parse(recorded: RecordedRow): ChangedRow {
    const entries = this.parsers.map(([column, parse]) => {
      if (!Object.hasOwn(recorded, column)) throw misfit(`it was recorded without the column "${column}".`);
      const text = recorded[column] as string | null;
      return [column, text === null ? null : parse(text)];
    });
    return Object.fromEntries(entries) as ChangedRow;
  }

  private warn(what: string, consequence: string, error: unknown): void {
    const subject = `${what} failed for a row of ${this.source.relation}`;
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
