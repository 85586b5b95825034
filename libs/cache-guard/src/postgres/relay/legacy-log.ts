/*
 * Release 0.2.0 has triggers and a table of records of its own. They are left in place, so that its instances keep
 * working and can restart. An installation copies the records that were not sent yet; after that they are only removed.
 */
import type { PostgresConnection } from '../connection.js';
import { columnsOf, firstReusableId, recordedBy, recordsSince } from '../schema/catalog.js';
import type { FoundTable } from '../schema/layout.js';
import { literal, literals, shortHash, type ObjectNames } from '../schema/names.js';
import { MOST_ROWS } from '../schema/trigger-function.js';
import { BEGINNING, isOnOtherClock, MOST_REMOVED, POSITION_NOW, WAIT_FOR_READERS } from './change-log.js';
import type { Feed, LogPosition, PollResult } from './change-log.js';
import type { RawRecord } from './record.js';

/** The bits of `tgtype` for INSERT, DELETE, UPDATE and TRUNCATE. */
const EVERY_EVENT = 60;

/**
 * That table as a feed, for an app that has been upgraded before its migration has run. It has no place for receipts,
 * so every instance sends every change.
 */
export class LegacyLog implements Feed {
  private readonly changes: string;
  private readonly horizon: string;
  /** By the name that marks their records. */
  private readonly tables: ReadonlyMap<string, FoundTable>;

  constructor(
    private readonly connection: PostgresConnection,
    private readonly names: ObjectNames,
    named: readonly FoundTable[],
    private readonly hasRedis: boolean,
  ) {
    this.changes = names.legacy('changes');
    this.horizon = names.legacy('horizon');
    const watched = named.filter(({ role }) => role === 'watch');
    this.tables = new Map(watched.map((table) => [table.relation, table]));
  }

  /** Whether its triggers record the `columns` of every table. */
  async serves(): Promise<boolean> {
    const checks = Array.from(
      this.tables,
      ([relation, { columns }]) => `(SELECT bit_or(tgtype) & ${EVERY_EVENT} = ${EVERY_EVENT}
        FROM pg_trigger JOIN pg_proc ON pg_proc.oid = tgfoid
        WHERE tgrelid = to_regclass(${literal(relation)}) AND tgenabled IN ('O', 'A')
          AND proname = '${this.names.legacyPrefix}_${shortHash(relation)}'
          ${columns.map((column) => `AND strpos(prosrc, ${literal(literal(column))}) > 0`).join(' ')})`,
    );
    return (await this.connection.rows(`SELECT WHERE ${checks.join(' AND ')}`)).length > 0;
  }

  now(): Promise<LogPosition> {
    return this.connection.json(`SELECT ${POSITION_NOW}`);
  }

  async since(from: LogPosition): Promise<PollResult> {
    type Found = [xid: string, source: string, operation: string, rows: Record<string, string | null>[] | null];
    type Reply = {
      position: LogPosition;
      hasGap: boolean;
      sources: string[];
      found: Found[] | null;
      types: Types | null;
    };
    type Types = Record<string, Record<string, number>>;
    const seen = `${literal(from.snapshot)}::pg_snapshot`;
    const next = `(SELECT ${firstReusableId(this.changes, seen, from.at)})`;
    const [reply] = await this.connection.rows<Reply>(
      `WITH records AS (
         SELECT * FROM (${recordsSince(this.changes, seen, next)}) AS records
         WHERE source IN (${literals([...this.tables.keys()])}) AND (${from !== BEGINNING} OR sent_at IS NULL)
         LIMIT ${MOST_ROWS + 1}
       ) SELECT ${POSITION_NOW} AS position, ARRAY(SELECT DISTINCT source FROM records) AS sources,
         (SELECT count(*) > ${MOST_ROWS} FROM records) OR ${from !== BEGINNING} AND EXISTS (
           SELECT FROM ${this.horizon} WHERE id = 1 AND sent_at >= to_timestamp(${from.at / 1000})) AS "hasGap",
         (SELECT json_agg(json_build_array(xid::text, source, operation, rows::json)) FROM records
          WHERE (SELECT sum(size) FROM records) <= ${MOST_ROWS}) AS found,
         (SELECT json_object_agg(source, (
            SELECT json_object_agg(name, base::bigint) FROM (${columnsOf('to_regclass(source)')}) AS columns))
          FROM (SELECT DISTINCT source FROM records) AS sources) AS types`,
    );
    const { position, hasGap, sources, found, types } = reply!;
    const sourceOf = (name: string): string => this.tables.get(name)!.source;
    const records = (found ?? []).flatMap(([xid, name, operation, rows]): RawRecord[] => {
      if (!rows) return [[xid, sourceOf(name), operation === 'TRUNCATE' ? operation : 'UNKNOWN', null, null, null]];
      // It does not say which of an update's rows are the old ones.
      return rows.map((row) => {
        const pairs = Object.entries(row).flatMap(([column, text]) => [`${types![name]?.[column]}:${column}`, text]);
        return [xid, sourceOf(name), operation === 'DELETE' ? operation : 'INSERT', null, pairs, pairs];
      });
    });
    if (hasGap || isOnOtherClock(from, position.server)) return { position, records, lost: ['*'] };
    return { position, records, lost: found ? [] : sources.map(sourceOf) };
  }

  async confirm(): Promise<void> {}

  async checkpoint(): Promise<void> {}

  async resume(): Promise<LogPosition> {
    return BEGINNING;
  }

  /** `sources` are the tables whose changes reach Redis without these records. Those of others wait for release 0.2.0. */
  async prune({ snapshot, at }: LogPosition, sources: readonly string[] = []): Promise<boolean> {
    const names = [
      ...this.tables.keys(),
      ...sources.flatMap((source) => [source, source.replace(/^"([^"]|"")*"\./, '')]),
    ];
    const removed = await this.connection.write(
      `WITH removed AS (
         DELETE FROM ${this.changes} WHERE ctid = ANY (ARRAY(
           SELECT ctid FROM ${this.changes}
           WHERE pg_visible_in_snapshot(xid, ${literal(snapshot)}) AND ${recordedBy(at)} AND (recorded_at < now() - ${WAIT_FOR_READERS}
             OR source = ANY (ARRAY[${literals(names)}]::text[]) AND (${this.hasRedis} OR sent_at IS NOT NULL))
           LIMIT ${MOST_REMOVED} FOR UPDATE SKIP LOCKED
         )) RETURNING id
       ), noted AS (
         INSERT INTO ${this.horizon} AS horizon SELECT 1, to_timestamp(${at / 1000}) FROM removed LIMIT 1
         ON CONFLICT (id) DO UPDATE SET sent_at = greatest(horizon.sent_at, excluded.sent_at)
       ) SELECT FROM removed`,
    );
    return removed === MOST_REMOVED;
  }
}
