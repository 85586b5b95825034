import { filter, firstValueFrom, from, race, timer, type Observable } from 'rxjs';
import type { Cache } from '../core/cache.js';
import { LONGEST_TIMER_MS, toMs } from '../support/clock.js';
import { CacheGuardError, messageOf } from '../support/errors.js';
import type { PostgresStats } from '../integrations/metrics.js';
import { Connection, isOutage } from './connection.js';
import type { ParsedPostgresOptions } from './options.js';
import { ChangeLog } from './relay/change-log.js';
import { Housekeeper } from './relay/housekeeper.js';
import { LegacyLog } from './relay/legacy-log.js';
import { Mapper } from './relay/mapper.js';
import { Poller } from './relay/poller.js';
import { Relay } from './relay/relay.js';
import { Status } from './relay/status.js';
import { Installation, unusable } from './schema/installation.js';
import type { Recording } from './schema/keys.js';
import { Layout } from './schema/layout.js';

const POLL_MS = 50;
const RETRY_MS = 100;
/** Closing waits no longer for PostgreSQL. */
const LEAVE_MS = 250;
/** Checking and installing takes several queries, and may take locks. */
const PREPARE_RETRY_MS = 500;
/** How often to see whether a migration has run, and how long to leave one that has dropped our tables to finish. */
const MIGRATION_WAIT_MS = 2000;

/** Follows the watched tables for as long as the app runs: the module's parts put together. */
export class Watcher {
  readonly connection: Connection;
  /** Fires when the schema has changed, before this instance invalidates what the change touches. */
  readonly schemaChanged: Observable<void>;
  private readonly layout: Layout;
  private readonly installation: Installation;
  private readonly status: Status;
  private readonly poller = new Poller(
    () => this.round(),
    () => this.keepHouse(),
  );
  /** There once the database has been found as the options say. */
  private relay: Relay | undefined;
  private housekeeper: Housekeeper | undefined;
  private waitsUntil = 0;
  private state: 'new' | 'running' | 'closed' = 'new';

  constructor(
    private readonly options: ParsedPostgresOptions,
    namespace: string | undefined,
    private readonly cache: Cache,
  ) {
    this.layout = new Layout(namespace, options);
    this.connection = new Connection(options.connection!);
    this.installation = new Installation(this.connection, this.layout, options.install ?? false, cache.log);
    this.schemaChanged = this.installation.changed;
    this.status = new Status(cache.log);
  }

  /** What the triggers record of `"schema"."table"`; `undefined` unless it is tracked and every change is recorded. */
  recording(table: string): Recording | undefined {
    return this.relay && this.installation.recording(table);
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
    return this.status.stats(this.connection.silent.value, this.relay?.backlog);
  }

  async close(): Promise<void> {
    if (this.state === 'closed') return;
    this.state = 'closed';
    const stopped = this.poller.stop(new CacheGuardError('CLOSED', 'CacheGuardPostgresModule has been closed.'));
    await firstValueFrom(race(from(this.leave().catch(() => {})), timer(LEAVE_MS)));
    await Promise.all([stopped, this.connection.close()]);
  }

  /** Tells the next instance where to go on. */
  private async leave(): Promise<void> {
    if (!(this.relay?.feed instanceof ChangeLog)) return;
    await this.relay.checkpoint();
    await this.relay.feed.leave();
  }

  private async round(): Promise<void> {
    try {
      if (!this.relay) await this.prepare();
      const caughtUp = this.cache.ownWrites.beginCatchUp();
      await this.relay!.catchUp();
      caughtUp();
      const isCurrent = this.relay!.feed instanceof ChangeLog;
      this.status.inspected(isCurrent ? this.installation.problems : []);
      if (isCurrent) this.waitsUntil = performance.now() + MIGRATION_WAIT_MS;
      this.status.succeeded();
    } catch (error) {
      this.report(error);
      throw error;
    }
  }

  /** Sets up the relay: on this release's triggers, or while they are not installed, on those of release 0.2.0. */
  private async prepare(): Promise<void> {
    const { connection, layout, installation, options, cache } = this;
    const hasRedis = cache.stats().redis !== 'none';
    const isOnLegacy = this.relay?.feed instanceof LegacyLog;
    await installation.lookUp();
    const refusal = await installation.prepare();
    const legacy = new LegacyLog(connection, layout.names, installation.named, hasRedis);
    if (refusal) {
      if (options.track || !installation.hasLegacy || !(await legacy.serves())) throw refusal;
      if (isOnLegacy) return;
      cache.log.warn('The triggers are those of release 0.2.0, which miss schema changes. Run migrationSql() again.');
    }
    const mapper = new Mapper(installation, options, connection.types, cache.log);
    const feed = refusal ? legacy : new ChangeLog(connection, layout, mapper.readers);
    const relay = new Relay(feed, mapper, installation, cache, hasRedis);
    await relay.open();
    if (isOnLegacy) await this.relay!.catchUp();
    this.relay = relay;
    this.housekeeper = new Housekeeper(relay, installation, legacy);
    installation.changed.next();
  }

  /** Resolves to the time between rounds. */
  private async keepHouse(): Promise<number> {
    const pollMs = Math.min(toMs(this.options.pollInterval ?? POLL_MS), LONGEST_TIMER_MS);
    try {
      if (this.relay && performance.now() >= this.waitsUntil) await this.followMigration();
      if (!this.status.isFailing) await this.housekeeper!.run();
    } catch (error) {
      if (!this.status.isFailing) this.report(error);
    }
    return this.status.isFailing ? Math.max(pollMs, this.relay ? RETRY_MS : PREPARE_RETRY_MS) : pollMs;
  }

  /** For as long as this release's table of records cannot be read, it may be missing. */
  private async followMigration(): Promise<void> {
    this.waitsUntil = performance.now() + MIGRATION_WAIT_MS;
    if (this.relay!.feed instanceof LegacyLog) return this.prepare();
    const { installation } = this;
    await installation.repair();
    const hadLog = installation.hasLog;
    await installation.refresh();
    if (installation.hasLog) return;
    try {
      // A migration has been rolled back before this release has.
      if (installation.hasLegacy && !this.options.install) await this.prepare();
    } finally {
      if (hadLog) await this.relay!.invalidateAll();
    }
  }

  private report(error: unknown): void {
    if (this.state === 'running') this.status.failed(error);
  }
}
