import type { Cache } from '../../core/cache.js';
import { CLEAR } from '../../core/model/change.js';
import type { RowsRead } from '../../core/model/dependency-collector.js';
import { DEFAULT_LAG_MS } from '../../core/tiers/replica-lag.js';
import type { Answer } from '../../databases/hooks.js';
import type { PostgresConnection } from '../connection.js';
import type { PostgresWatcher } from '../watcher.js';
import type { Dependencies } from './plan.js';
import { StatementReader } from './statement-reader.js';

/** The longest that the app's result is held back while the catalog is read. Giving up early lets a stampede through. */
const LONGEST_WAIT_MS = 3000;
/** The wait leaves the load most of its timeout. */
const SHARE_OF_TIMEOUT = 1 / 3;
/** Addresses do not tell databases apart: a pooler, a replica and the primary each have their own. */
const IDENTITY = `SELECT system_identifier || '/' || pg_catalog.current_database() AS identity,
  pg_catalog.pg_is_in_recovery() AS standby FROM pg_catalog.pg_control_system()`;
const MAY_IDENTIFY = `SELECT pg_catalog.has_function_privilege('pg_catalog.pg_control_system()', 'execute')`;

const untracked = (reason: string): RowsRead => ({ tags: [], untracked: reason });
const ELSEWHERE = untracked('it queries another database');
const UNIDENTIFIED = untracked('PostgreSQL did not say which database it queried');
const UNSHOWN = untracked('its driver does not show the text of a statement, as for a batch');
const OVERDUE = untracked('the catalog could not be read in time');

/** Gives each load the tags of the rows that its statements have read. */
export class Tracker {
  /** Whether each of the app's connections or pools leads to the tracked database. */
  private readonly isTracked = new WeakMap<object, boolean | Promise<boolean>>();
  /** Their senders have gone on, so their connections may be in other hands. */
  private readonly overdue = new WeakSet<Answer>();
  private identity: string | undefined;

  private constructor(
    private readonly cache: Cache,
    private readonly own: PostgresConnection,
    private readonly reader: StatementReader,
  ) {}

  /** Loads the parser, and turns tracking on. */
  static async start(cache: Cache, watcher: PostgresWatcher): Promise<Tracker> {
    const reader = new StatementReader(watcher.connection, (table) => watcher.recording(table));
    await reader.start();
    watcher.schemaChanged.subscribe(() => reader.forget());
    cache.tracking.turnOn();
    return new Tracker(cache, watcher.connection, reader);
  }

  /** Takes in an answer, in its sender's context. A promise says that the sender must wait, as for a new statement. */
  read(answer: Answer): Promise<void> | undefined {
    const load = this.cache.tracking.reader();
    if (!load) return undefined;
    const { text, values } = answer;
    if (text === '') return void load.addRows(UNSHOWN);
    const found = this.reader.dependenciesOf({ text, values, ...answer.result() });
    const rows =
      found instanceof Promise ? found.then((later) => this.rowsOf(later, answer)) : this.rowsOf(found, answer);
    if (!(rows instanceof Promise)) return void load.addRows(rows);
    return new Promise<RowsRead>((resolve) => {
      const timer = setTimeout(
        () => {
          this.overdue.add(answer);
          resolve(OVERDUE);
        },
        this.own.silent.value ? 0 : Math.min(LONGEST_WAIT_MS, load.longestMs * SHARE_OF_TIMEOUT),
      );
      void rows.then(resolve).then(() => clearTimeout(timer));
    }).then((later) => load.addRows(later));
  }

  private rowsOf(found: Dependencies, answer: Answer): RowsRead | Promise<RowsRead> {
    if (found.untracked !== undefined) return untracked(found.untracked);
    const { tags, wideTags, tables, widened } = found;
    const rows = {
      tags,
      wideTags: () => wideTags,
      widened: widened.map(({ table, reason }) => `${table}: ${reason}`),
    };
    // Asking before a transaction's first query would keep it from setting its isolation level.
    if (tables.length === 0) return rows;
    const { route } = answer;
    const isTracked = this.isTracked.get(route) ?? this.identify(answer);
    if (typeof isTracked === 'boolean') return isTracked ? rows : ELSEWHERE;
    this.isTracked.set(route, isTracked);
    return isTracked.then(
      (isSame) => (this.isTracked.set(route, isSame), isSame ? rows : ELSEWHERE),
      () => (this.isTracked.delete(route), UNIDENTIFIED),
    );
  }

  /** Asks the app's connection, while its holder waits for a result. It rejects if that cannot be done. */
  private async identify(answer: Answer): Promise<boolean> {
    const ask = (select: string): Promise<unknown[]> =>
      answer.ask && !this.overdue.has(answer) ? answer.ask(select) : Promise.reject(new Error('It cannot be asked.'));
    // A question that PostgreSQL refuses would fail the app's transaction.
    if (answer.connection.isInTransaction && (await ask(MAY_IDENTIFY))[0] !== 't') throw new Error('It may not ask.');
    const [identity, standby] = await ask(IDENTITY);
    // Ours may have changed too, as after an upgrade or a restore.
    if (identity !== this.identity) this.identity = (await this.own.rows<{ identity: string }>(IDENTITY))[0]!.identity;
    const isSame = identity === this.identity;
    const { lag } = this.cache.transactions;
    if (isSame && standby === 't' && lag.expectReplicas()) {
      // Changes were not noted until now, so the replica may be behind on any row.
      lag.heard([CLEAR]);
      this.cache.log.info(`A load has read from a replica, so "replicaLag" is ${DEFAULT_LAG_MS} ms.`);
    }
    return isSame;
  }
}
