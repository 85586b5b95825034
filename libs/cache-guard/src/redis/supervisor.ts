import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import type { BloomStore } from '../bloom/bloom-store.js';
import type { Environment } from '../core/state.js';
import type { Change } from '../core/model/change.js';
import { Trust, type SharedTier } from '../core/tiers/shared-tier.js';
import type { Log } from '../support/log.js';
import { untraced } from '../support/untraced.js';
import { Bus } from './bus/bus.js';
import { Checkpoints } from './bus/checkpoints.js';
import { Journal } from './bus/journal.js';
import { Outbox } from './bus/outbox.js';
import { Publisher } from './bus/publisher.js';
import { Replay } from './bus/replay.js';
import type { Connection } from './connection/connection.js';
import type { Connector } from './connection/connector.js';
import { causeOf, isSetupError } from './connection/errors.js';
import { checkHistory } from './connection/probe.js';
import { nameOf, Router, type RouterListener, type Shard } from './connection/router.js';
import { EntryValidator } from './entries/entry-validator.js';
import { Leases } from './entries/leases.js';
import { Sweeper } from './entries/sweeper.js';
import type { Namespace } from './namespace.js';

/** The pace of heartbeats, lease renewals and retries. */
const INTERVAL_MS = 500;
/** Ten seconds, less the interval in which the last use fell. */
const INTERVALS_UNTIL_IDLE = 19;
/** A minute. Servers and load balancers close a connection that is silent for a few. */
const INTERVALS_BETWEEN_IDLE_BEATS = 120;
/** How long L1 is trusted after an interval. A lost message is noticed well within the promised 3 s. */
const TRUST_MS = 2000;
/** In one interval. More would take the time that a long queue of loads needs to get shorter. */
const MOST_RENEWALS = { whole: 20_000, sharded: 1000 };
/** How long `close` waits for a Redis that is away, if there are changes for it. */
const LAST_TRY = { waitMs: 1000, pollMs: 10 };
/** A cause may name a request or a time, and so be new at each attempt. */
const MOST_LOGGED_CAUSES = 5;

/** A Bloom filter in Redis, which queues its own additions during an outage. */
export interface QueuingFilter extends BloomStore {
  readonly outboxSize: number;
  catchUp(): Promise<void>;
}

/** Readers' wait for a sign that L1 can still be trusted. */
interface Confirmation {
  readonly ended: Promise<void>;
  readonly end: () => void;
  timer?: NodeJS.Timeout;
  isOverdue?: true;
}

/**
 * The state of this instance's link to Redis, and all that the tier does by itself.
 *
 * - `starting`: calls wait for the first attempt to connect.
 * - `up`: the head's shard answers, and a heartbeat has come back through the bus. Any other shard may be away.
 * - `away`: calls do not wait, L1 and the loaders answer, and changes go to the outbox.
 *
 * When Redis returns, {@link replaced} finds out what a new primary lacks, and {@link changed} sends that and the outbox.
 */
export class Supervisor implements RouterListener {
  state: SharedTier['state'] = 'starting';
  readonly trust = new Trust();
  readonly filters = new Map<string, QueuingFilter>();
  readonly router: Router;
  readonly bus: Bus;
  readonly validator: EntryValidator;
  readonly leases: Leases;
  readonly outbox: Outbox;
  readonly publisher: Publisher;
  private readonly journal = new Journal();
  private readonly checkpoints: Checkpoints;
  private readonly replay: Replay;
  private readonly outageLog: OutageLog;
  private started: Promise<void> | undefined;
  private endStart: (() => void) | undefined;
  private confirmation: Confirmation | undefined;
  private timer: NodeJS.Timeout | undefined;
  private unusedIntervals = 0;
  private isCheckingShards = false;
  private isClosing = false;
  private isClosed = false;

  constructor(
    private readonly namespace: Namespace,
    private readonly connector: Connector,
    private readonly environment: Environment,
  ) {
    const { journal } = this;
    const router = (this.router = new Router(connector, namespace.keys, this));
    const outbox = (this.outbox = new Outbox(router, environment.random));
    const sweeper = new Sweeper(namespace, router);
    this.bus = new Bus(namespace, connector, router, journal, outbox, sweeper, () => this.update());
    this.validator = new EntryValidator(namespace, router, this.bus);
    this.leases = new Leases(namespace, router);
    this.publisher = new Publisher(this, namespace, connector, journal, sweeper);
    this.checkpoints = new Checkpoints(namespace.keys, router, this.bus, journal, outbox);
    this.replay = new Replay(namespace, router, journal, this.checkpoints, outbox, this.publisher, environment.log);
    this.outageLog = new OutageLog(environment.log);
  }

  /** How many changes, and additions to filters, wait for Redis. */
  get outboxSize(): number {
    return [...this.filters.values()].reduce((size, { outboxSize }) => size + outboxSize, this.outbox.size);
  }

  /** An unused cache leaves Redis alone, since some services bill each command. */
  get isIdle(): boolean {
    return this.unusedIntervals >= INTERVALS_UNTIL_IDLE && !this.trust.isUsed;
  }

  /** Resolves when Redis is up or known to be away. */
  start(): Promise<void> {
    return (this.started ??= new Promise((resolve) => {
      if (this.isClosed) return resolve();
      this.endStart = resolve;
      this.router.connect();
    }));
  }

  /** Runs `work` if Redis is up, and otherwise resolves to `undefined`. */
  ifUp<T>(work: () => Promise<T>): Promise<T | undefined> {
    if (this.state === 'starting') return this.start().then(() => this.ifUp(work));
    return this.state === 'up' ? work() : Promise.resolve(undefined);
  }

  async replaced(shard: Shard, connection: Connection): Promise<void> {
    if (shard === this.router.head) this.bus.forgetPosition();
    await this.replay.prepare(shard, connection);
  }

  changed(): void {
    this.leases.findOrphans();
    this.update();
  }

  /**
   * Resolves when L1 can be trusted again.
   *
   * While heartbeats run, a lost message or link is soon noticed. After a freeze or an idle time it would not be, so
   * Redis is asked first. If Redis refuses connections, that is an outage like any other and L1 serves. If it gives no
   * answer either way, a new connection might have got one, so L1 is emptied.
   */
  confirm(): Promise<void> {
    if (this.confirmation) return this.confirmation.ended;
    let end!: () => void;
    const ended = new Promise<void>((resolve) => (end = resolve));
    const confirmation = (this.confirmation = { ended, end });
    const askedAt = this.environment.clock.now();
    this.limitWait(confirmation);
    if (this.state === 'up') {
      void this.bus.beatAnew().then((isBack) => isBack && this.confirmation === confirmation && this.setTrust(askedAt));
    }
    return ended;
  }

  /** Sends all that is still to be sent, with one last try for a Redis that is away, and disconnects. */
  async close(): Promise<void> {
    if (this.isClosing) return;
    this.isClosing = true;
    if (this.state !== 'starting') await this.sendTheRest();
    this.isClosed = true;
    this.state = 'away';
    clearInterval(this.timer);
    this.setTrust();
    this.bus.close();
    this.router.close();
    this.connector.close();
    this.endStart?.();
    const lost = this.outboxSize;
    if (lost > 0) this.environment.log.warn(`Closing while Redis is away: ${lost} queued changes never reached it.`);
  }

  /** Works the state out anew, after any change to a connection or a heartbeat. */
  private update(): void {
    if (this.isClosed) return;
    const { router, bus } = this;
    bus.followHead();
    const trouble = router.trouble ?? bus.trouble;
    const isKnown = bus.isProven ? router.shards.every((shard) => shard.ready ?? shard.trouble) : trouble;
    if (this.state === 'starting' && !isKnown) return;

    const state = bus.isProven ? 'up' : 'away';
    const hasChanged = state !== this.state;
    this.state = state;
    if (state === 'up') this.outageLog.up(router);
    else this.outageLog.away(trouble);
    this.endStart?.();
    this.timer ??= setInterval(() => untraced(() => this.onInterval()), INTERVAL_MS);
    this.catchUp();
    if (hasChanged) bus.listener?.connection(state);

    if (hasChanged && state === 'away' && !this.isTrusted) {
      // An outage that begins after a silence may be just a connection that was dropped in that silence.
      if (this.confirmation?.isOverdue) return this.emptyL1();
      void this.confirm();
      this.reconnect();
    } else if (hasChanged || (state === 'away' && (router.head?.hasFailed ?? true))) {
      this.setTrust();
    }
  }

  /** Sends what Redis has missed, as far as it can be reached. */
  private catchUp(): void {
    for (const filter of this.filters.values()) void filter.catchUp();
    if (this.state !== 'up') return;
    this.leases.releaseOrphans();
    this.replay.run();
    this.publisher.flush();
    void this.checkpoints.update(false);
  }

  /** Connects whatever waits for its next attempt, now. */
  private reconnect(): void {
    this.router.connect();
    this.bus.connect();
  }

  private onInterval(): void {
    const { trust } = this;
    this.unusedIntervals = trust.isUsed || this.leases.isBusy ? 0 : this.unusedIntervals + 1;
    trust.isUsed = false;
    const isBeatDue = !this.isIdle || this.unusedIntervals % INTERVALS_BETWEEN_IDLE_BEATS === 0;
    if (this.state === 'up' && !this.confirmation) {
      if (this.isIdle) trust.until = -Infinity;
      else if (this.isTrusted) this.setTrust();
      else void this.confirm();
    }
    void this.maintain(isBeatDue);
  }

  /** Renews leases and retries what has failed. With a heartbeat, it also checks each shard and ages the journal. */
  private async maintain(isBeatDue: boolean): Promise<void> {
    const { router, journal, replay } = this;
    this.leases.renew(router.isSharded ? MOST_RENEWALS.sharded : MOST_RENEWALS.whole);
    this.catchUp();
    if (this.state !== 'up') return;
    const beating = isBeatDue && this.bus.beat();
    if (this.isCheckingShards) return;
    journal.age(INTERVAL_MS, router.isWhole);
    if (!isBeatDue) return;

    this.isCheckingShards = true;
    // A Cluster node may be demoted and promoted again with its connections open.
    const check = (shard: Shard): Promise<unknown> =>
      Promise.all([replay.raiseOwnWatermark(shard), shard.address && shard.ready && checkHistory(shard.ready)]);
    await Promise.all([beating, this.checkpoints.update(true), ...router.shards.map(check)]);
    this.isCheckingShards = false;
    const isForAwayShard = (change: Change): boolean => !router.shardOfChange(change)?.ready;
    if (this.state === 'up') journal.forget(router.isWhole ? undefined : isForAwayShard);
  }

  private get isTrusted(): boolean {
    return this.environment.clock.now() < this.trust.until;
  }

  /** Trusts L1 for a while from `from`, or for as long as Redis is away, and lets waiting readers go on. */
  private setTrust(from = this.environment.clock.now()): void {
    this.trust.isAway = this.state !== 'up';
    this.trust.until = this.trust.isAway ? -Infinity : from + TRUST_MS;
    clearTimeout(this.confirmation?.timer);
    this.confirmation?.end();
    this.confirmation = undefined;
  }

  /** While Redis still counts as up, the readers would wait for it a second time, so the heartbeat gets to fail first. */
  private limitWait(confirmation: Confirmation): void {
    const timeOut = (): void => {
      if (this.confirmation !== confirmation) return;
      if (confirmation.isOverdue || this.state !== 'up') return this.emptyL1();
      confirmation.isOverdue = true;
      this.limitWait(confirmation);
    };
    // Replies that came while the event loop was blocked are read before it gives up.
    confirmation.timer = setTimeout(() => setImmediate(timeOut), this.connector.timeouts.silenceMs);
  }

  private emptyL1(): void {
    this.namespace.forgetVersion();
    this.bus.listener?.distrust();
    this.setTrust();
  }

  private async sendTheRest(): Promise<void> {
    const { namespace, router, publisher, replay } = this;
    replay.hurry();
    // This tick's batches go out first: released leases, and changes that nobody awaited.
    await nextTurn();
    await publisher.drain();
    if (this.outboxSize > 0) this.reconnect();
    for (const end = performance.now() + LAST_TRY.waitMs; this.outboxSize > 0 && performance.now() < end;) {
      this.catchUp();
      await Promise.all([publisher.drain(), sleep(LAST_TRY.pollMs)]);
    }
    await Promise.all([
      this.leases.drain(),
      this.state === 'up' && this.checkpoints.update(true),
      ...router.shards.map((shard) => replay.raiseOwnWatermark(shard)),
    ]);
    await router.useHead((connection) => connection.send('zrem', [namespace.keys.instances, namespace.instance]));
  }
}

/** Logs one line when an outage begins and one when it ends, and between them only a cause that somebody must mend. */
class OutageLog {
  /** The causes that were logged in this outage. */
  private readonly causes = new Set<string>();
  private lacksShard = false;

  constructor(private readonly log: Log) {}

  away(trouble: unknown): void {
    const cause = trouble === undefined ? "the namespace's primary has changed" : causeOf(trouble);
    if (this.causes.size === 0) {
      this.log.warn(`Redis is away (${cause}). Until it returns, L1 and the loaders answer and changes are queued.`);
      this.causes.add(cause);
    } else if (isSetupError(trouble) && !this.causes.has(cause) && this.causes.size < MOST_LOGGED_CAUSES) {
      this.log.warn(`Redis is still away (${cause}).`);
      this.causes.add(cause);
    }
  }

  up({ shards, isWhole }: Router): void {
    if (this.causes.size > 0) this.log.info('Redis is back, and gets the changes that were made meanwhile.');
    this.causes.clear();
    const troubled = shards.find((shard) => shard.trouble);
    if (troubled && !this.lacksShard) {
      const what = `The Redis shard ${nameOf(troubled.address!)} is away (${causeOf(troubled.trouble)})`;
      this.log.warn(`${what}. Until it returns, L1 and the loaders answer for its keys.`);
    } else if (isWhole && this.lacksShard) {
      this.log.info('Every Redis shard is back.');
    }
    this.lacksShard = troubled !== undefined || (this.lacksShard && !isWhole);
  }
}
