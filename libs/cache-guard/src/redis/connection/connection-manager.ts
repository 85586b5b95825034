import type { Connection } from './connection.js';
import type { Address, Connector } from './connector.js';
import { isSetupError } from './errors.js';

/** How long a connection is silent before a second one is tried beside it, and the pause between such trials. */
const TRIAL_MS = 1000;
/** How long the silent connection has to answer once the trial has. After a pause they answer together. */
const GRACE_MS = 200;
/** What is sent to a silent server piles up, so it is given up after this many trials. */
const MOST_TRIALS = 30;

/** What is done with one server's connections. */
interface ConnectionHooks {
  readonly isSubscriber?: boolean;
  /** Makes a new connection fit to serve. */
  prepare(connection: Connection): Promise<void>;
  /** `ready` or `trouble` has changed. */
  changed(): void;
  turnedAway?(connection: Connection, error: unknown): void;
}

/**
 * Keeps one connection to one server.
 *
 * Slow is not dead: a silent connection is replaced only when a new one gets an answer that it does not. In a pause
 * neither does, so the connection and its leases last.
 */
export class ConnectionManager {
  /** The connection that was prepared and has not ended. It may be silent. */
  connection: Connection | undefined;
  /** Whether an attempt to connect has failed since there last was a connection. */
  hasFailed = false;
  private cause: unknown;
  private readonly backoff: Backoff;
  private timer: NodeJS.Timeout | undefined;
  private isConnecting = false;
  private isClosed = false;

  constructor(
    private readonly connector: Connector,
    readonly address: Address | undefined,
    private readonly hooks: ConnectionHooks,
  ) {
    this.backoff = new Backoff(connector.random);
  }

  /** The connection, while it answers. */
  get ready(): Connection | undefined {
    return this.connection?.trouble === undefined ? this.connection : undefined;
  }

  /** Why it is not ready; `undefined` also during the first attempt. */
  get trouble(): unknown {
    return this.connection ? this.connection.trouble : this.cause;
  }

  /** Connects now, unless it is connected or connecting. */
  connect(): void {
    if (this.connection || this.isConnecting || this.isClosed) return;
    clearTimeout(this.timer);
    void this.attempt();
  }

  close(reason: unknown): void {
    this.isClosed = true;
    clearTimeout(this.timer);
    this.connection?.end(reason);
  }

  private async attempt(): Promise<void> {
    const { hooks } = this;
    const listener = { changed: (changed: Connection) => this.follow(changed), turnedAway: hooks.turnedAway };
    let connection: Connection | undefined;
    this.isConnecting = true;
    this.backoff.attempt();
    try {
      connection = await this.connector.connect(this.address, listener, hooks.isSubscriber);
      await hooks.prepare(connection);
      if (connection.trouble || this.isClosed) throw connection.trouble ?? new Error('it is no longer needed');
      this.connection = connection;
    } catch (error) {
      connection?.end(error);
      this.retry(error);
    }
    this.isConnecting = false;
    this.hasFailed = !this.connection;
    if (!this.isClosed) hooks.changed();
  }

  private follow(connection: Connection): void {
    if (connection !== this.connection) return;
    clearTimeout(this.timer);
    if (connection.ended) {
      this.connection = undefined;
      this.backoff.resetIfStable();
      this.retry(connection.trouble);
    } else if (connection.trouble) {
      this.tryAnother(connection, connection.trouble, MOST_TRIALS, TRIAL_MS * connection.allowance);
    }
    if (!this.isClosed) this.hooks.changed();
  }

  private retry(cause: unknown): void {
    this.cause = cause;
    if (!this.isClosed) this.timer = setTimeout(() => this.connect(), this.backoff.delayMs(cause));
  }

  private tryAnother(connection: Connection, silence: unknown, trials: number, delayMs: number): void {
    const trial = async (): Promise<void> => {
      const startedAt = performance.now();
      // A script, since a server that is paused for writes still lets clients log in.
      const answers = await this.connector
        .once(this.address, ({ client }) => client.eval('return 1', 0))
        .catch(() => 0);
      if (connection.trouble !== silence || connection.ended) return;
      if (answers || trials === 1) this.timer = setTimeout(() => connection.end(silence), GRACE_MS);
      else this.tryAnother(connection, silence, trials - 1, Math.max(0, startedAt + TRIAL_MS - performance.now()));
    };
    this.timer = setTimeout(() => void trial(), delayMs);
  }
}

const SHORTEST_MS = 60;
/** With one attempt to connect and a replay, this keeps recovery within the promised 3 s. */
const LONGEST_MS = 1500;
/** A wait prolongs an outage, so it is at most this share of the outage so far. */
const SHARE_OF_OUTAGE = 0.4;

/** Spaces out attempts to reach a server, with jitter so that instances do not come in step. */
export class Backoff {
  private troubleSince = -Infinity;
  private lastAttemptAt = -Infinity;

  constructor(private readonly random: () => number) {}

  /** Notes that an attempt begins. */
  attempt(): void {
    this.lastAttemptAt = performance.now();
  }

  /** Notes that the trouble is over, unless the last attempt was so recent that this could be flapping. */
  resetIfStable(): void {
    if (performance.now() - this.lastAttemptAt > LONGEST_MS) this.troubleSince = -Infinity;
  }

  /** How long to wait before the next attempt. */
  delayMs(cause?: unknown): number {
    const now = performance.now();
    if (this.troubleSince === -Infinity) this.troubleSince = now;
    const grown = Math.max(SHORTEST_MS, SHARE_OF_OUTAGE * (now - this.troubleSince));
    const spacing = (isSetupError(cause) ? LONGEST_MS : Math.min(LONGEST_MS, grown)) * (1 - this.random() / 2);
    // An attempt that hung has done part of the waiting.
    return Math.max(spacing - (now - Math.max(this.lastAttemptAt, this.troubleSince)), 0);
  }
}
