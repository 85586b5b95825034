import type { Cache } from '../../../core/cache.js';
import type { RowsRead } from '../../../core/model/parent-load.js';
import type { DatabaseConnection } from '../../../core/transactions/database-connection.js';
import { DEFAULT_LAG_MS } from '../../../core/tiers/replica-lag.js';
import type { Answer } from '../../databases/statement-listener.js';
import type { Connection } from '../connection.js';
import type { Watcher } from '../watcher.js';
import type { Dependencies } from './plan.js';
import { StatementReader } from './statement-reader.js';
import { tagsOfTable } from './tags.js';

/** The longest that the app's result is held back while the catalog is read. */
const LONGEST_WAIT_MS = 1000;
/** Addresses do not tell databases apart: a pooler, a replica and the primary each have their own. */
const IDENTITY = `SELECT system_identifier || '/' || pg_catalog.current_database() AS identity,
  pg_catalog.pg_is_in_recovery() AS standby FROM pg_catalog.pg_control_system()`;

const untracked = (reason: string): RowsRead => ({ tags: [], untracked: reason });
const ELSEWHERE = untracked('it queries another database');
const UNIDENTIFIED = untracked('PostgreSQL did not say which database it queried');
const OVERDUE = untracked('the catalog could not be read in time');

/** Gives each load the tags of the rows that its statements have read. */
export class Tracker {
  /** Whether each of the app's connections leads to the tracked database. */
  private readonly isTracked = new WeakMap<DatabaseConnection, boolean>();
  /** Their senders have gone on, so their connections may be in other hands. */
  private readonly overdue = new WeakSet<Answer>();
  private identity: string | undefined;

  private constructor(
    private readonly cache: Cache,
    private readonly own: Connection,
    private readonly reader: StatementReader,
  ) {}

  /** Loads the parser, and turns tracking on. */
  static async start(cache: Cache, watcher: Watcher): Promise<Tracker> {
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
    const found = this.reader.dependenciesOf({ text, values, ...answer.result() });
    const rows =
      found instanceof Promise ? found.then((later) => this.rowsOf(later, answer)) : this.rowsOf(found, answer);
    if (!(rows instanceof Promise)) return void load.addRows(rows);
    return new Promise<RowsRead>((resolve) => {
      const timer = setTimeout(() => {
        this.overdue.add(answer);
        resolve(OVERDUE);
      }, LONGEST_WAIT_MS);
      void rows.then(resolve).then(() => clearTimeout(timer));
    }).then((later) => load.addRows(later));
  }

  private rowsOf(found: Dependencies, answer: Answer): RowsRead | Promise<RowsRead> {
    if (found.untracked !== undefined) return untracked(found.untracked);
    const { tags, tables, widened } = found;
    const rows = {
      tags,
      tableTags: () => tables.flatMap(tagsOfTable),
      widened: widened.map(({ table, reason }) => `${table}: ${reason}`),
    };
    // Asking before a transaction's first query would keep it from setting its isolation level.
    if (tables.length === 0) return rows;
    const isTracked = this.isTracked.get(answer.connection);
    if (isTracked !== undefined) return isTracked ? rows : ELSEWHERE;
    return this.identify(answer).then(
      (isSame) => (isSame ? rows : ELSEWHERE),
      () => UNIDENTIFIED,
    );
  }

  /** Asks once for each connection, while its holder waits for a result. */
  private async identify(answer: Answer): Promise<boolean> {
    const { connection, ask } = answer;
    // Ours first. If PostgreSQL refuses the question, it must not be in the app's transaction.
    this.identity ??= (await this.own.rows<{ identity: string }>(IDENTITY))[0]!.identity;
    if (this.overdue.has(answer)) return false;
    const [identity, standby] = await ask!(IDENTITY);
    const isSame = identity === this.identity;
    if (isSame && standby === 't' && this.cache.transactions.lag.expectReplicas()) {
      this.cache.log.info(`A load has read from a replica, so "replicaLag" is ${DEFAULT_LAG_MS} ms.`);
    }
    this.isTracked.set(connection, isSame);
    return isSame;
  }
}
