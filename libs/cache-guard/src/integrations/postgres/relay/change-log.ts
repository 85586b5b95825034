import type { Connection } from '../connection.js';
import type { Layout } from '../schema/layout.js';
import { literal, literals } from '../schema/names.js';
import { MOST_ROWS } from '../schema/trigger-function.js';

/** Sent records stay this long, for the instances that do not hear Redis. */
const RETENTION = `interval '5 seconds'`;
/** The most records that one statement marks or removes. */
const MOST_AT_ONCE = 5000;

/** How far an instance has read. Transactions commit in any order, so it is a snapshot and not a number. */
export interface Position {
  readonly snapshot: string;
  /** The server's time just before the snapshot was taken. */
  readonly at: string;
}

/** The snapshot in which no transaction has committed. */
export const NOTHING_SEEN = '1:1:';

/** A record without its rows. */
export type Header = [xid: string, id: string, size: number, isSent: boolean, source: string];

/** The records that were wanted, at one moment. */
export interface Scan extends Position {
  /** If there are more than `MOST_ROWS`, some are left out. */
  readonly headers: Header[];
  /** Whether anything at all has been committed since the position, whoever sent it. */
  readonly hasNews: boolean;
  /** Whether records may have been removed that the position has not seen. */
  readonly hasGap: boolean;
}

/** A row's recorded columns, each as text. */
export type RecordedRow = Record<string, string | null>;

/** Rows that one statement changed. */
export interface ChangeRecord {
  readonly source: string;
  readonly operation: string;
  readonly isSent: boolean;
  /** `null` if they are not known. */
  readonly rows: RecordedRow[] | null;
}

/**
 * The table of records. Nothing is claimed or locked while an instance works, so one that dies or freezes holds nobody
 * up. At worst two instances send the same invalidation. Records of tables that only others watch are left to them.
 */
export class ChangeLog {
  private readonly changes: string;
  private readonly horizon: string;
  private readonly isWatched: string;

  constructor(
    private readonly connection: Connection,
    { names, sources }: Layout,
  ) {
    ({ changes: this.changes, horizon: this.horizon } = names);
    this.isWatched = `source IN (${literals(sources.map(({ relation }) => relation))})`;
  }

  /** Lists the records that Redis does not have, or else those that were committed after `since`. */
  async scan(wanted: 'unsent' | 'unseen', since: Position): Promise<Scan> {
    const [, firstUnassigned, running] = since.snapshot.split(':') as [string, string, string];
    const where = (condition: string): string => `SELECT * FROM ${this.changes} WHERE ${condition}`;
    // With OR, the planner may walk the whole index.
    const unseen = `${where(`xid >= ${literal(firstUnassigned)}`)}
      UNION ALL ${where(`xid = ANY (${literal(`{${running}}`)})`)}`;
    const [scan] = await this.connection.rows<Scan>(
      `SELECT pg_current_snapshot() AS snapshot, statement_timestamp() AS at,
         ARRAY(SELECT json_build_array(xid::text, id::text, size, sent_at IS NOT NULL, source)
               FROM (${wanted === 'unsent' ? where('sent_at IS NULL') : unseen}) AS records
               WHERE ${this.isWatched} LIMIT ${MOST_ROWS + 1}) AS headers,
         EXISTS (${unseen}) AS "hasNews",
         EXISTS (SELECT FROM ${this.horizon} WHERE id = 1 AND sent_at >= ${literal(since.at)}) AS "hasGap"`,
    );
    return scan!;
  }

  /** The records, but for those that have been removed since the scan. */
  read(headers: readonly Header[]): Promise<ChangeRecord[]> {
    return this.connection.rows(
      `SELECT source, operation, sent_at IS NOT NULL AS "isSent", rows::json FROM ${this.changes}
       JOIN unnest(${arrayOf(headers, 0)}::xid8[], ${arrayOf(headers, 1)}::bigint[]) AS wanted (xid, id) USING (xid, id)`,
    );
  }

  /** Notes that Redis has the records' invalidations. */
  async markSent(headers: readonly Header[]): Promise<void> {
    await this.mark(`id = ANY (${arrayOf(headers, 1)})`);
  }

  /** The same for all that the scan could see. A record from a restored dump may have a transaction id from the future. */
  async markAllSent({ snapshot }: Scan): Promise<void> {
    const seen = `(pg_visible_in_snapshot(xid, ${literal(snapshot)}) OR xid >= pg_snapshot_xmax(pg_current_snapshot()))`;
    while ((await this.mark(`${seen} AND ${this.isWatched}`)) === MOST_AT_ONCE);
  }

  /** Removes some records that were sent a while ago. Resolves to whether there may be more. */
  async prune(): Promise<boolean> {
    const removed = await this.connection.count(
      `WITH removed AS (
         DELETE FROM ${this.changes} WHERE ${this.some(`sent_at < now() - ${RETENTION}`)} RETURNING sent_at
       ), noted AS (
         INSERT INTO ${this.horizon} AS horizon SELECT 1, max(sent_at) FROM removed HAVING count(*) > 0
         ON CONFLICT (id) DO UPDATE SET sent_at = greatest(horizon.sent_at, excluded.sent_at)
       ) SELECT FROM removed`,
    );
    return removed === MOST_AT_ONCE;
  }

  /** How many rows wait for Redis, in the oldest `MOST_ROWS` records, and for how long they have. */
  async measure(): Promise<{ backlog: number; lagMs: number }> {
    const [figures] = await this.connection.rows<{ backlog: number; lagMs: number }>(
      `SELECT coalesce(sum(size), 0) AS backlog,
              greatest(0, round(1000 * extract(epoch FROM clock_timestamp() - min(recorded_at)))) AS "lagMs"
       FROM (SELECT size, recorded_at FROM ${this.changes} WHERE sent_at IS NULL
             ORDER BY sent_at, id LIMIT ${MOST_ROWS}) AS unsent`,
    );
    return figures!;
  }

  private mark(condition: string): Promise<number> {
    const wanted = this.some(`sent_at IS NULL AND ${condition}`);
    return this.connection.count(`UPDATE ${this.changes} SET sent_at = clock_timestamp() WHERE ${wanted}`);
  }

  /** Skips what another instance is marking or removing, so that two never wait for each other. */
  private some(condition: string): string {
    return `ctid = ANY (ARRAY(
      SELECT ctid FROM ${this.changes} WHERE ${condition} LIMIT ${MOST_AT_ONCE} FOR UPDATE SKIP LOCKED
    ))`;
  }
}

/** One field of each header, as an array in SQL. */
function arrayOf(headers: readonly Header[], field: 0 | 1): string {
  return literal(`{${headers.map((header) => header[field]).join()}}`);
}
