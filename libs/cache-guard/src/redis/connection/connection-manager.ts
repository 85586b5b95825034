import type { Tick } from '../../support/batcher.js';
import { messageOf } from '../../support/errors.js';
import type { Log } from '../../support/log.js';
import type { ClientFactory } from './client-factory.js';
import { Connection, type Timeouts } from './connection.js';

const RETRY_MS = 200;

/** What is done with each new connection. */
interface ConnectionHooks {
  /** Connects it, and learns where the namespace stands. */
  open(connection: Connection): Promise<void>;
  /** Sends what Redis has missed. Changes go out directly meanwhile, but nothing is read yet. */
  catchUp(connection: Connection, afterOutage: boolean): Promise<void>;
  changed(state: 'up' | 'away'): void;
}

/** Keeps a connection open for as long as the app runs, and knows whether Redis is up or away. */
export class ConnectionManager {
  state: 'starting' | 'up' | 'away' = 'starting';
  /** The connection that changes may be sent on. */
  private writable: Connection | undefined;
  private readonly sending = new Set<Promise<unknown>>();
  private current: Connection | undefined;
  private started: Promise<void> | undefined;
  private endStart: (() => void) | undefined;
  private timer: NodeJS.Timeout | undefined;
  private closed = false;

  constructor(
    private readonly clients: ClientFactory,
    private readonly tick: Tick,
    private readonly timeouts: Timeouts,
    private readonly hooks: ConnectionHooks,
    private readonly log: Log,
  ) {}

  /** The connection, while Redis is up. */
  get connection(): Connection | undefined {
    return this.state === 'up' ? this.writable : undefined;
  }

  /** Resolves when Redis is up or known to be away. */
  start(): Promise<void> {
    return (this.started ??= new Promise((resolve) => {
      if (this.closed) return resolve();
      this.endStart = resolve;
      void this.connect();
    }));
  }

  /** Runs `work` if Redis is up. Resolves to `undefined` if it is not, or turns out not to be. */
  use<T>(work: (connection: Connection) => Promise<T>): Promise<T | undefined> {
    if (this.state === 'starting') return this.start().then(() => this.use(work));
    return this.connection ? attempt(this.connection, work) : Promise.resolve(undefined);
  }

  /** Sends changes, also while catching up. If they may not have arrived, `queue` is called before anything reconnects. */
  async send(work: (connection: Connection) => Promise<unknown>, queue: () => void): Promise<boolean> {
    if (this.state === 'starting' && !this.writable) await this.start();
    const sending = this.writable && attempt(this.writable, (connection) => work(connection).then(() => true));
    if (sending) this.sending.add(sending);
    const sent = sending && (await sending);
    if (sending) this.sending.delete(sending);
    if (!sent) queue();
    return sent ?? false;
  }

  /** Resolves when the changes that are being sent have arrived or been queued. */
  async drain(): Promise<void> {
    await Promise.all(this.sending);
  }

  /** Whether a change that is made now would be queued. */
  get isCutOff(): boolean {
    return this.state === 'away' && !this.writable;
  }

  close(): void {
    this.closed = true;
    this.state = 'away';
    this.writable = undefined;
    clearTimeout(this.timer);
    this.current?.end(new Error('the cache was closed'));
    this.endStart?.();
  }

  private async connect(): Promise<void> {
    const connection = (this.current = new Connection(this.clients, this.tick, this.timeouts));
    void connection.ending.then((reason) => this.lose(reason));
    await attempt(connection, async () => {
      await this.hooks.open(connection);
      if (connection.ended) return;
      this.writable = connection;
      await this.hooks.catchUp(connection, this.state === 'away');
      if (!connection.ended) this.becomeUp();
    });
  }

  private lose(reason: unknown): void {
    this.writable = undefined;
    if (this.closed) return;
    this.becomeAway(reason);
    this.timer = setTimeout(() => void this.connect(), RETRY_MS);
  }

  private becomeUp(): void {
    if (this.state === 'away') this.log.info('Redis is back, and the changes made meanwhile have been sent.');
    this.enter('up');
  }

  private becomeAway(reason: unknown): void {
    if (this.state === 'away') return;
    // Redis repeats the arguments of a command that it does not know, and those may be a password.
    const cause = messageOf(reason).split(', with args')[0];
    this.log.warn(`Redis is away (${cause}). Until it returns, L1 and the loaders answer and changes are queued.`);
    this.enter('away');
  }

  private enter(state: 'up' | 'away'): void {
    this.state = state;
    this.endStart?.();
    this.hooks.changed(state);
  }
}

/** Runs `work` on the connection. A failure ends the connection and resolves to `undefined`. */
export async function attempt<T>(
  connection: Connection,
  work: (connection: Connection) => Promise<T>,
): Promise<T | undefined> {
  try {
    return connection.ended ? undefined : await work(connection);
  } catch (error) {
    connection.end(error);
    return undefined;
  }
}
