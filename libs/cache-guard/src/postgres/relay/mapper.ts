import { hash } from 'node:crypto';
import type pg from 'pg';
import { isBloomId } from '../../bloom/bloom-filter.js';
import { CacheGuardError } from '../../support/errors.js';
import type { Log } from '../../support/log.js';
import type { SchemaOptions, ChangedRow, WatchedTable } from '../options.js';
import type { Installation } from '../schema/installation.js';
import type { FoundTable } from '../schema/layout.js';
import { shortHash } from '../schema/names.js';
import { MOST_TRACKED_ROWS } from '../schema/trigger-function.js';
import { ANY_TABLE, tagsOfChange, type RowChange } from '../track/tags.js';
import type { Reader } from './change-log.js';
import { Invalidation } from './invalidation.js';
import {
  parseRecord,
  rowChangeOf,
  SCHEMA_OPERATIONS,
  type ChangeRecord,
  type RawRecord,
  type RecordedRow,
} from './record.js';

/** The most records in a group, and about the most that go to Redis at once. */
export const GROUP_SIZE = 1000;

/** What some records of one transaction ask of this release's cache. */
export interface Group {
  readonly size: number;
  /** By the tables' own options. */
  readonly own: Invalidation;
  readonly tracked: readonly RowChange[];
  readonly isOfSchema: boolean;
  /** Equal on every instance that asks the same for the same records, whatever its release. */
  readonly fingerprint: string;
}

/** Turns records into invalidations, by the options of this release. */
export class RecordMapper {
  /** The parts of the options. A function is told from another by its code. */
  readonly readers: readonly Reader[];
  private readonly tables = new Map<string, RowMapper>();
  private readonly isTracking: boolean;

  constructor(
    private readonly installation: Installation,
    { tables = {}, track }: SchemaOptions,
    parsers: pg.CustomTypesConfig,
    log: Log,
  ) {
    const { named } = installation;
    const reader = (subject: string, options: unknown): Reader => {
      const text = JSON.stringify([subject, options], (_, value) => (typeof value === 'function' ? `${value}` : value));
      return { subject, digest: shortHash(text, 16) };
    };
    const watched = named.filter(({ role }) => role === 'watch');
    for (const found of watched) this.tables.set(found.source, new RowMapper(found, tables[found.name]!, parsers, log));
    this.isTracking = Boolean(track);
    const ignored = named.filter(({ ignore }) => ignore.length > 0).map(({ source, ignore }) => [source, ignore]);
    this.readers = [
      ...watched.map(({ source, name }) => reader(source, tables[name])),
      ...(track ? [reader(ANY_TABLE, [track, ignored])] : []),
    ];
  }

  /** The same groups on every instance, since a transaction's records appear together. It leaves out empty ones. */
  *groupsOf(records: readonly RawRecord[]): Generator<Group> {
    const together = new Map<string, RawRecord[]>();
    for (const record of records) {
      const [xid, source] = record;
      if (source === null) continue;
      const key = `${xid} ${source}`;
      if (!together.get(key)?.push(record)) together.set(key, [record]);
    }
    for (const [key, list] of together) {
      for (let at = 0; at < list.length; at += GROUP_SIZE) {
        const group = this.groupOf(`${key} ${at}`, list.slice(at, at + GROUP_SIZE).map(parseRecord));
        if (!group.own.isEmpty || group.tracked.length > 0) yield group;
      }
    }
  }

  groupOf(name: string, records: readonly ChangeRecord[]): Group {
    const own = new Invalidation();
    const tracked: RowChange[] = [];
    for (const record of records) {
      if (record.source !== ANY_TABLE) this.tables.get(record.source)?.map(record, own);
      else for (const table of this.tables.values()) table.map(record, own);
      if (this.isTracking) tracked.push(...this.trackedChanges(record));
    }
    const kinds = tracked.map(({ kind, changed }) => changed ?? kind);
    const isOfSchema = records.some(({ operation }) => SCHEMA_OPERATIONS.includes(operation));
    const fingerprint = hash('sha256', `${name} ${own} ${JSON.stringify(kinds)}`, 'base64url').slice(0, 11);
    return { size: records.length, own, tracked, isOfSchema, fingerprint };
  }

  private trackedChanges(record: ChangeRecord): RowChange[] {
    const { installation } = this;
    const { source } = record;
    const change = rowChangeOf(record, installation.ignored(source));
    if (!change) return [];
    const unknown = (table: string): RowChange => ({ table, kind: 'unknown' });
    if (source === ANY_TABLE && record.operation !== 'CODE') return [ANY_TABLE, ...installation.sources].map(unknown);
    // A view has no triggers, and may be in any schema.
    if (!installation.tracks(source)) return change.kind === 'unknown' ? [change] : [];
    // A transaction that began before an index was created has recorded its rows without the new key.
    const recorded = change.old ?? change.new;
    const keys = installation.recording(source)?.keys.keys() ?? [];
    return [recorded && [...keys].some((key) => !Object.hasOwn(recorded, key)) ? unknown(source) : change];
  }
}

/** Joins groups into invalidations of a bounded size. Past some thousands of rows, one tag stands for a whole table. */
export class GroupBatch {
  size = 0;
  private fingerprints: string[] = [];
  private invalidation = new Invalidation();
  private readonly rowsByTable = new Map<string, number>();

  add({ size, own, tracked, fingerprint }: Group): void {
    this.size += size;
    this.fingerprints.push(fingerprint);
    this.invalidation.add(own);
    for (const change of tracked) {
      const { table } = change;
      const rows = (this.rowsByTable.get(table) ?? 0) + 1;
      this.rowsByTable.set(table, rows);
      const tags = tagsOfChange(rows > MOST_TRACKED_ROWS ? { table, kind: 'unknown' } : change);
      for (const tag of tags) this.invalidation.tags.add(tag);
    }
  }

  /** All that was added since the last call. */
  take(): { invalidation: Invalidation; fingerprints: string[]; size: number } {
    const { invalidation, fingerprints, size } = this;
    this.invalidation = new Invalidation();
    this.fingerprints = [];
    this.size = 0;
    return { invalidation, fingerprints, size };
  }
}

/** Turns one table's records into its own tags, keys and ids. Where it cannot, it asks for more, never for less. */
class RowMapper {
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
