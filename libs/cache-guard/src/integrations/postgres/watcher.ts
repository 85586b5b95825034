import { filter, firstValueFrom, from, race } from 'rxjs';
import type { Cache } from '../../core/cache.js';
import { LONGEST_TIMER_MS } from '../../support/clock.js';
import { toMs } from '../../support/duration.js';
import { CacheGuardError, messageOf } from '../../support/errors.js';
import type { PostgresStats } from '../metrics/stats.js';
import { Connection, isOutage } from './connection.js';
import type { ParsedPostgresOptions } from './options.js';
import { ChangeLog } from './relay/change-log.js';
import { Housekeeper } from './relay/housekeeper.js';
import { Poller } from './relay/poller.js';
import { Relay } from './relay/relay.js';
import { RowMapper } from './relay/row-mapper.js';
import { Status } from './relay/status.js';
import { unusable } from './schema/inspect.js';
import { layoutOf, type Layout } from './schema/layout.js';
import { prepareDatabase } from './schema/prepare.js';

const POLL_MS = 50;
const RETRY_MS = 100;
/** Checking and installing takes several queries, and may take locks. */
const PREPARE_RETRY_MS = 500;

/** Follows the watched tables for as long as the app runs: the module's parts put together. */
export class Watcher {
  private readonly layout: Layout;
  private readonly connection: Connection;
  private readonly log: ChangeLog;
  private readonly status: Status;
  private readonly housekeeper: Housekeeper;
  private readonly poller = new Poller(
    () => this.round(),
    () => this.keepHouse(),
  );
  /** There once the database has been found as the options say. */
  private relay: Relay | undefined;
  private state: 'new' | 'running' | 'closed' = 'new';

  constructor(
    private readonly options: ParsedPostgresOptions,
    namespace: string | undefined,
    private readonly cache: Cache,
  ) {
    this.layout = layoutOf(namespace, options);
    this.connection = new Connection(options.connection!);
    this.log = new ChangeLog(this.connection, this.layout);
    this.status = new Status(cache.log);
    this.housekeeper = new Housekeeper(this.connection, this.layout, this.log, this.status);
  }

  /** Checks the database and works off the backlog. An outage does not stop start-up; anything else does. */
  async start(): Promise<void> {
    this.state = 'running';
    const first = this.poller.next();
    this.poller.start();
    try {
      await first;
      // A backlog takes a while, and what was committed meanwhile may be overdue by now.
      await this.poller.next();
    } catch (error) {
      if (isOutage(error)) return;
      await this.close();
      throw error instanceof CacheGuardError ? error : unusable(`${messageOf(error)}.`);
    }
  }

  sync(): Promise<void> {
    if (this.state !== 'new') return this.poller.next();
    // Start-up waits for the hook that this is called from, so waiting for start-up would never end.
    return Promise.reject(new CacheGuardError('INVALID_USAGE', 'sync() can be called from onApplicationBootstrap on.'));
  }

  /** As `sync`, but it resolves too if PostgreSQL fails or falls silent. */
  async trySync(): Promise<void> {
    const { silent } = this.connection;
    if (!silent.value) await firstValueFrom(race(from(this.sync().catch(() => {})), silent.pipe(filter(Boolean))));
  }

  stats(): PostgresStats {
    return this.status.stats(this.connection.silent.value);
  }

  async close(): Promise<void> {
    if (this.state === 'closed') return;
    this.state = 'closed';
    const stopped = this.poller.stop(new CacheGuardError('CLOSED', 'CacheGuardPostgresModule has been closed.'));
    await Promise.all([stopped, this.connection.close()]);
  }

  private async round(): Promise<void> {
    try {
      await (this.relay ??= await this.prepare()).catchUp();
      this.status.succeeded();
    } catch (error) {
      this.report(error);
      throw error;
    }
  }

  private async prepare(): Promise<Relay> {
    const { connection, layout, options, cache } = this;
    const types = await prepareDatabase(connection, layout, options.install ?? false, cache.log);
    const mappers = layout.sources.map((source): [string, RowMapper] => [
      source.relation,
      new RowMapper(source, options.tables[source.name]!, types.get(source.relation)!, connection.types, cache.log),
    ]);
    return new Relay(this.log, new Map(mappers), cache);
  }

  /** Resolves to the time between rounds. */
  private async keepHouse(): Promise<number> {
    const pollMs = Math.min(toMs(this.options.pollInterval ?? POLL_MS), LONGEST_TIMER_MS);
    if (this.status.isFailing) return Math.max(pollMs, this.relay ? RETRY_MS : PREPARE_RETRY_MS);
    await this.housekeeper.run().catch((error: unknown) => this.report(error));
    return pollMs;
  }

  private report(error: unknown): void {
    if (this.state === 'running') this.status.failed(error);
  }
}
