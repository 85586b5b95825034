import { filter, firstValueFrom, from, race, timer, type Observable } from 'rxjs';
import type { Cache } from '../core/cache.js';
import type { PostgresStats } from '../integrations/metrics.js';
import { LONGEST_TIMER_MS, toMs } from '../support/clock.js';
import { CacheGuardError, messageOf } from '../support/errors.js';
import type { Log } from '../support/log.js';
import { PostgresConnection, isOutage } from './connection.js';
import type { ParsedPostgresOptions } from './options.js';
import { ChangeLog } from './relay/change-log.js';
import { Housekeeper, Relay } from './relay/relay.js';
import { LegacyLog } from './relay/legacy-log.js';
import { RecordMapper } from './relay/mapper.js';
import { Installation, unusable } from './schema/installation.js';
import type { Recording } from './schema/trigger-function.js';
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
export class PostgresWatcher {
  readonly connection: PostgresConnection;
  /** Fires when the schema has changed, before this instance invalidates what the change touches. */
  readonly schemaChanged: Observable<void>;
  private readonly layout: Layout;
  private readonly installation: Installation;
  private readonly status: FeedStatus;
  private readonly poller = new Poller(
    () => this.round(),
    () => this.betweenRounds(),
  );
  /** Set once the database has the triggers that the options need. */
  private relay: Relay | undefined;
  private housekeeper: Housekeeper | undefined;
  private followMigrationAt = 0;
  private state: 'new' | 'running' | 'closed' = 'new';

  constructor(
    private readonly options: ParsedPostgresOptions,
    namespace: string | undefined,
    private readonly cache: Cache,
  ) {
    this.layout = new Layout(namespace, options);
    this.connection = new PostgresConnection(options.connection!);
    this.installation = new Installation(this.connection, this.layout, options.install ?? false, cache.log);
    this.schemaChanged = this.installation.changed;
    this.status = new FeedStatus(cache.log);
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
      if (isCurrent) this.followMigrationAt = performance.now() + MIGRATION_WAIT_MS;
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
    const mapper = new RecordMapper(installation, options, connection.types, cache.log);
    const feed = refusal ? legacy : new ChangeLog(connection, layout, mapper.readers);
    const relay = new Relay(feed, mapper, installation, cache, hasRedis);
    await relay.open();
    if (isOnLegacy) await this.relay!.catchUp();
    this.relay = relay;
    this.housekeeper = new Housekeeper(relay, installation, legacy);
    installation.changed.next();
  }

  /** Resolves to the time between rounds. */
  private async betweenRounds(): Promise<number> {
    const pollMs = Math.min(toMs(this.options.pollInterval ?? POLL_MS), LONGEST_TIMER_MS);
    try {
      if (this.relay && performance.now() >= this.followMigrationAt) await this.followMigration();
      if (!this.status.isFailing) await this.housekeeper!.run();
    } catch (error) {
      if (!this.status.isFailing) this.report(error);
    }
    return this.status.isFailing ? Math.max(pollMs, this.relay ? RETRY_MS : PREPARE_RETRY_MS) : pollMs;
  }

  /** Runs while this release's table of records cannot be read. A migration may have dropped it, or not yet made it. */
  private async followMigration(): Promise<void> {
    this.followMigrationAt = performance.now() + MIGRATION_WAIT_MS;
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

/** Someone who waits for a round. */
interface Waiter {
  resolve(): void;
  reject(error: unknown): void;
}

/**
 * Repeats a round, one at a time, after a pause or as soon as someone asks for one. Rounds run in the async context of
 * `start`. In a caller's, they could land in its transaction, where the cache only promises to invalidate later.
 */
class Poller {
  private waiters: Waiter[] = [];
  private wake: (() => void) | undefined;
  private stoppedBy: Error | undefined;
  private running: Promise<void> | undefined;

  constructor(
    private readonly round: () => Promise<void>,
    /** Runs once a round's waiters have been answered, and resolves to the time from its start to the next one's. */
    private readonly between: () => Promise<number>,
  ) {}

  start(): void {
    this.running ??= this.loop();
  }

  /** Settles as the first round does that begins after this call. */
  next(): Promise<void> {
    if (this.stoppedBy) return Promise.reject(this.stoppedBy);
    this.wake?.();
    return new Promise((resolve, reject) => this.waiters.push({ resolve, reject }));
  }

  /** Rejects those whose round does not succeed any more, and resolves when the one under way has ended. */
  async stop(reason: Error): Promise<void> {
    this.stoppedBy = reason;
    for (const waiter of this.waiters.splice(0)) waiter.reject(reason);
    this.wake?.();
    await this.running;
  }

  private async loop(): Promise<void> {
    while (!this.stoppedBy) {
      const waiters = this.waiters.splice(0);
      const begunAt = performance.now();
      await this.round().then(
        () => waiters.forEach((waiter) => waiter.resolve()),
        (error: unknown) => waiters.forEach((waiter) => waiter.reject(this.stoppedBy ?? error)),
      );
      const pauseMs = begunAt + (await this.between()) - performance.now();
      if (this.waiters.length === 0 && !this.stoppedBy) await this.pause(Math.max(0, pauseMs));
    }
  }

  private pause(ms: number): Promise<void> {
    return new Promise((resolve) => {
      const timer = setTimeout(resolve, ms);
      this.wake = () => {
        clearTimeout(timer);
        resolve();
      };
    });
  }
}

/** Knows whether changes are recorded and can be read, and logs when that changes. */
class FeedStatus {
  private readAt = performance.now();
  private problem: string | undefined;
  private triggersLostAt: number | undefined;

  constructor(private readonly log: Log) {}

  get isFailing(): boolean {
    return this.problem !== undefined;
  }

  succeeded(): void {
    if (this.isFailing) this.log.info('PostgreSQL is back, and the changes made meanwhile are invalidated.');
    this.problem = undefined;
    this.readAt = performance.now();
  }

  failed(error: unknown): void {
    // A refused connection to a name with several addresses has a code and no message.
    const problem = messageOf(error) || String((error as NodeJS.ErrnoException).code);
    if (problem !== this.problem) {
      this.log.warn(`Changes in PostgreSQL cannot be read (${problem}). They are invalidated once they can.`);
    }
    this.problem = problem;
  }

  /** Notes what is wrong with the triggers, if anything. */
  inspected(problems: readonly string[]): void {
    if (problems.length > 0 && this.triggersLostAt === undefined) {
      this.log.warn(
        `Changes in PostgreSQL go unrecorded until the triggers are installed again: ${problems.join('; ')}.`,
      );
    }
    this.triggersLostAt = problems.length > 0 ? (this.triggersLostAt ?? performance.now()) : undefined;
  }

  stats(isSilent: boolean, waiting: { rows: number; since: number } | undefined): PostgresStats {
    const backlog = waiting?.rows ?? 0;
    const lagMs = waiting?.rows ? Math.round(performance.now() - waiting.since) : 0;
    const blindSince = this.triggersLostAt ?? (this.isFailing || isSilent ? this.readAt : undefined);
    if (blindSince === undefined) return { state: 'up', backlog, lagMs };
    return { state: 'away', backlog, lagMs: lagMs + Math.round(performance.now() - blindSince) };
  }
}
