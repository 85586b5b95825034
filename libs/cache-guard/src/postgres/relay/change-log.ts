import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { PostgresConnection } from '../connection.js';
import { inMs, IS_LIVE_INSTANCE, recordedBy, recordsSince, SERVER_START } from '../schema/catalog.js';
import type { Layout } from '../schema/layout.js';
import { literal } from '../schema/names.js';
import { MOST_CHECKED } from '../schema/routines.js';
import type { RawRecord } from './record.js';

/** Records wait this long for a release that has stopped, or for the instances that have Redis. */
export const WAIT_FOR_READERS = `interval '10 minutes'`;
/** The most records that one statement removes. */
export const MOST_REMOVED = 20_000;
/** The pauses in which a new release waits for the running one to get past its installation. */
const HANDOVER_PAUSES_MS = [50, 100, 200, 400, 800];
/** A crash undoes the last commits first, and commits become visible in nearly that order. This covers the difference. */
const RECENT_MS = 5000;
// The table swells and shrinks faster than its statistics follow, and the planner would then read all of it.
const BY_INDEX = 'SET LOCAL enable_seqscan = off; SET LOCAL jit = off;';

/** How far an instance has read. Transactions commit in any order, so it is a snapshot and not a number. */
export interface LogPosition {
  readonly snapshot: string;
  /** The server's time when the snapshot was taken, in milliseconds. */
  readonly at: number;
  /** The time at which that server started. */
  readonly server: number;
  /** The id of the server's process that took the snapshot. */
  readonly backend: number;
  /** What the last polls that found any change have read, the oldest first. */
  readonly recent: readonly Commits[];
}

/** The ids of the transactions whose changes one poll has read, and the time of that poll. */
interface Commits {
  readonly at: number;
  readonly xids: readonly string[];
}

/** The position before every record that is still there. */
export const BEGINNING: LogPosition = { snapshot: '1:1:', at: 0, server: 0, backend: 0, recent: [] };

/** An expression for the position of the statement that it is in. */
export const POSITION_NOW = `json_build_object('snapshot', pg_current_snapshot()::text,
  'at', ${inMs('statement_timestamp()')}, 'server', ${SERVER_START}, 'backend', pg_backend_pid(), 'recent', '[]'::json)`;

/**
 * Whether the times of a server cannot be compared with a position's, given when that server started. Then a replica
 * has taken over, or a restart has set the clock back.
 */
export function isOnOtherClock(position: LogPosition, server: number): boolean {
  return server !== position.server && server <= position.at;
}

/** What has been committed between two positions. */
export interface PollResult {
  readonly position: LogPosition;
  readonly records: readonly RawRecord[];
  /** The tables whose records were too many to bring, or have been removed. */
  readonly lost: readonly string[];
}

/** One part of the options: a table with its functions, or `track`. Each has a checkpoint of its own. */
export interface Reader {
  /** The table, `*` for `track`, or for an instance the digest of its need. */
  readonly subject: string;
  readonly digest: string;
}

/** Where the relay finds records, and notes how far it has come. */
export interface Feed {
  now(): Promise<LogPosition>;
  since(position: LogPosition): Promise<PollResult>;
  /** Tells the other instances that Redis has the invalidations with these fingerprints. */
  confirm(fingerprints: readonly string[]): Promise<void>;
  /** Notes that Redis has this release's invalidations up to the position. */
  checkpoint(position: LogPosition): Promise<void>;
  /** The position up to which Redis has them, by any instance's checkpoint. */
  resume(): Promise<LogPosition>;
  /** Removes some records that are behind the position. Resolves to whether there may be more. */
  prune(position: LogPosition): Promise<boolean>;
}

/** How far records have been removed. `newest` is the highest transaction id among them, and `latest` the last time. */
interface Horizon {
  readonly snapshot: string;
  readonly newest: number;
  readonly latest: number;
}

/** What the function `since` returns before the records. */
type PollHead = [
  snapshot: string,
  at: number,
  server: number,
  backend: number,
  horizon: Horizon | null,
  tooMany: string[] | null,
  xidsOfTooMany: string[] | null,
  mayHaveCrashed: boolean,
];

/**
 * The table of records. Rows are only added and removed, and are found by their transaction id. So a poll never meets
 * the rows behind it, even while an open snapshot keeps vacuum away. Nothing is claimed or locked while an instance
 * works, so one that dies or freezes holds nobody up.
 */
export class ChangeLog implements Feed {
  private readonly changes: string;
  private readonly state: string;
  /** Two functions with the same code may give different tags, so the records also wait for each running instance. */
  private readonly self: Reader;
  /** This instance has removed every record before this position. */
  private pruned = BEGINNING;

  constructor(
    private readonly connection: PostgresConnection,
    private readonly layout: Layout,
    private readonly readers: readonly Reader[],
  ) {
    this.changes = layout.names.own('changes');
    this.state = layout.names.own('state');
    this.self = { subject: layout.digest, digest: `instance ${randomUUID()}` };
  }

  now(): Promise<LogPosition> {
    return this.connection.json(`SELECT ${POSITION_NOW}`);
  }

  async since(from: LogPosition): Promise<PollResult> {
    const [[snapshot, at, server, backend, horizon, tooMany, xidsOfTooMany, mayHaveCrashed], records] =
      await this.connection.json<[PollHead, RawRecord[]]>(
        `SELECT ${this.layout.names.own('since')}(${literal(from.snapshot)}, ${from.at}, ${from.server}, ${from.backend})`,
      );
    // Entries may hold values that the database no longer has, and no record says which.
    const wentBack = isOnOtherClock(from, server) || (mayHaveCrashed && (await this.hasLostCommit(from)));
    const xids = xidsOfTooMany ?? records.filter(([, source]) => source !== null).map(([xid]) => xid);
    const position = { snapshot, at, server, backend, recent: withCommits(wentBack ? [] : from.recent, at, xids) };
    // Not `lost`, which another instance's checkpoint would excuse. That instance may not have noticed.
    if (wentBack) records.push([`before ${from.at}`, '*', 'ALTER', null, null, null]);
    // A restore may have brought old records back.
    if (server !== this.pruned.server || records.some(([, source]) => source === '*')) this.pruned = BEGINNING;
    const hasGap = from !== BEGINNING && horizon !== null && isBeyond(horizon, from);
    return { position, records, lost: wentBack ? [] : hasGap ? ['*'] : (tooMany ?? []) };
  }

  async confirm(fingerprints: readonly string[]): Promise<void> {
    await this.connection.write(
      `INSERT INTO ${this.changes} (operation, changed) VALUES ('SENT', '{${fingerprints.join()}}')`,
    );
  }

  async checkpoint(position: LogPosition): Promise<void> {
    // No crash keeps a checkpoint and undoes an earlier commit. One id is enough to notice a restore later on.
    const recent = position.recent.slice(-1).map(({ at, xids }) => ({ at, xids: xids.slice(-1) }));
    const rows = [...this.readers, this.self].map(
      ({ subject, digest }) => `('reader ${digest}', ${literal(JSON.stringify({ subject, ...position, recent }))})`,
    );
    // Sorted, so that two instances lock the rows in the same order. A time in the future is from a clock since set back.
    await this.connection.write(
      `INSERT INTO ${this.state} AS state (name, value) VALUES ${rows.sort().join(', ')}
       ON CONFLICT (name) DO UPDATE SET value = excluded.value, at = excluded.at
       WHERE state.value -> 'at' < excluded.value -> 'at' OR state.value -> 'at' > to_jsonb(${inMs('clock_timestamp()')})`,
    );
  }

  /**
   * A new reader goes on from the last release that had its table. Older records may lack one of the new reader's
   * columns, which would clear the cache, so that release gets a moment to send them.
   */
  async resume([pauseMs, ...later] = HANDOVER_PAUSES_MS): Promise<LogPosition> {
    const all = await this.checkpoints(`NOT starts_with(name, 'reader instance ')`);
    const own = this.readers.map(({ digest }) => all.find(({ name }) => name === `reader ${digest}`));
    const positions = this.readers.map(({ subject }, at) => own[at] ?? all.findLast((it) => it.subject === subject));
    const oldest = all.find((checkpoint) => positions.includes(checkpoint));
    if (!oldest) return BEGINNING;
    if (pauseMs === undefined || own.every(Boolean) || !(await this.isHandingOver(oldest))) return oldest;
    await sleep(pauseMs);
    return this.resume(later);
  }

  async prune(position: LogPosition): Promise<boolean> {
    const [slowest = position] = await this.checkpoints(`at > now() - ${WAIT_FOR_READERS}`);
    const upTo = slowest.at < position.at ? slowest : position;
    if (upTo.snapshot === this.pruned.snapshot || upTo.at < this.pruned.at) return false;
    const snapshot = literal(upTo.snapshot);
    // The time spares a record whose transaction id was given out again after a crash.
    const removed = await this.connection.write(
      `${BY_INDEX} SELECT pg_advisory_xact_lock(hashtext(${literal(this.changes)}));
       WITH removed AS (
         DELETE FROM ${this.changes} WHERE ctid = ANY (ARRAY(
           SELECT ctid FROM (${recordsSince(this.changes, `${literal(this.pruned.snapshot)}::pg_snapshot`)}) AS records
           WHERE xid < pg_snapshot_xmax(${snapshot}) AND pg_visible_in_snapshot(xid, ${snapshot}) AND ${recordedBy(upTo.at)}
           LIMIT ${MOST_REMOVED}
         )) RETURNING xid, source, recorded_at
       ), noted AS (
         INSERT INTO ${this.state} AS state (name, value)
         SELECT 'horizon', jsonb_build_object('snapshot', ${snapshot}, 'at', ${upTo.at},
           'newest', max(xid::text::numeric), 'latest', ${inMs('max(recorded_at)')})
         FROM removed WHERE source IS NOT NULL HAVING count(*) > 0
         ON CONFLICT (name) DO UPDATE
         SET value = CASE WHEN state.value -> 'at' > excluded.value -> 'at' THEN state.value ELSE excluded.value END
           || jsonb_build_object('newest', greatest(state.value -> 'newest', excluded.value -> 'newest'),
             'latest', greatest(state.value -> 'latest', excluded.value -> 'latest'))
       ) SELECT FROM removed`,
    );
    if (removed < MOST_REMOVED) this.pruned = upTo;
    return removed === MOST_REMOVED;
  }

  /** Keeps an installation from forgetting what this release needs, and forgets the instances that have died. */
  async noteRunning(): Promise<void> {
    await this.connection.write(
      `DELETE FROM ${this.state} WHERE starts_with(name, 'reader instance ') AND at < now() - ${WAIT_FOR_READERS};
       INSERT INTO ${this.state} (name, value) VALUES ('running ${this.layout.digest}', '{}')
       ON CONFLICT (name) DO UPDATE SET at = excluded.at`,
    );
  }

  /** Lets the records go without waiting for this instance. */
  async leave(): Promise<void> {
    await this.connection.write(`DELETE FROM ${this.state} WHERE name = 'reader ${this.self.digest}'`);
  }

  /** Whether a commit that was read shortly before the position is gone: its records are neither there nor pruned. */
  private async hasLostCommit({ recent, at }: LogPosition): Promise<boolean> {
    const xids = recent.flatMap(({ xids }) => xids).slice(-MOST_CHECKED);
    if (xids.length === 0) return false;
    return this.connection.json(
      `${BY_INDEX} SELECT to_json(EXISTS (
         SELECT FROM unnest(${literal(`{${xids.join()}}`)}::xid8[]) AS commits (id)
         WHERE id >= pg_snapshot_xmax(pg_current_snapshot())
           OR (SELECT xid FROM ${this.changes} WHERE xid = id AND ${recordedBy(at)} LIMIT 1) IS NULL AND NOT EXISTS (
             SELECT FROM ${this.state} WHERE name = 'horizon' AND id <= (value ->> 'newest')::xid8
               AND pg_visible_in_snapshot(id, (value ->> 'snapshot')::pg_snapshot))))`,
    );
  }

  /** Whether an instance runs, and the position is before a change of the schema. */
  private async isHandingOver({ snapshot }: LogPosition): Promise<boolean> {
    const records = recordsSince(this.changes, `${literal(snapshot)}::pg_snapshot`);
    return this.connection.json(
      `${BY_INDEX} SELECT to_json(EXISTS (SELECT FROM ${this.state} WHERE ${IS_LIVE_INSTANCE})
         AND EXISTS (SELECT FROM (${records}) AS records WHERE operation = 'SCHEMA'))`,
    );
  }

  /** The oldest first. */
  private checkpoints(condition: string): Promise<(LogPosition & { name: string; subject: string })[]> {
    return this.connection.rows(
      `SELECT name, position.* FROM (SELECT * FROM ${this.state} WHERE starts_with(name, 'reader ') AND ${condition}) AS r,
         jsonb_to_record(value) AS position (subject text, snapshot text, at bigint, server bigint, backend integer, recent jsonb)
       ORDER BY position.at`,
    );
  }
}

/** Adds a poll's commits, and forgets those from well before them. */
function withCommits(recent: readonly Commits[], at: number, xids: readonly string[]): readonly Commits[] {
  if (xids.length === 0) return recent;
  return [...recent.filter((commits) => Math.abs(at - commits.at) < RECENT_MS), { at, xids: [...new Set(xids)] }];
}

function parseSnapshot(snapshot: string): { next: bigint; running: string[] } {
  const [, next, running] = snapshot.split(':') as [string, string, string];
  return { next: BigInt(next), running: running ? running.split(',') : [] };
}

/** Whether records may have been removed that the position has not seen. */
function isBeyond(horizon: Horizon, position: LogPosition): boolean {
  const [removed, seen] = [parseSnapshot(horizon.snapshot), parseSnapshot(position.snapshot)];
  const newest = BigInt(horizon.newest);
  const mayBeRemoved = (xid: string): boolean =>
    BigInt(xid) <= newest && BigInt(xid) < removed.next && !removed.running.includes(xid);
  // After a crash, only its time may show that a record came later.
  return horizon.latest > position.at || newest >= seen.next || seen.running.some(mayBeRemoved);
}
