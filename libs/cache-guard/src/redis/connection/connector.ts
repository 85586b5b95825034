import type { RedisOptions } from 'ioredis';
import type { Tick } from '../../support/batcher.js';
import type { RedisCredentials } from '../options.js';
import { Backoff } from './backoff.js';
import type { Address, ClientFactory } from './client-factory.js';
import { Connection, type ConnectionListener, type Timeouts } from './connection.js';
import type { CredentialSource } from './credentials.js';

/** Only a subscriber gains from RESP3, which lets it log in again while it listens. */
const FOR_COMMANDS = { protocol: 2 } as RedisOptions;

/** Opens connections, and ends all that are still open when the cache closes. */
export class Connector {
  private readonly open = new Set<Connection>();
  private isClosed = false;

  constructor(
    readonly clients: ClientFactory,
    private readonly credentials: CredentialSource | undefined,
    readonly tick: Tick,
    readonly timeouts: Timeouts,
    private readonly random: () => number,
  ) {}

  /** Connects and logs in. */
  async connect(
    address: Address | undefined,
    listener?: ConnectionListener,
    isSubscriber = false,
  ): Promise<Connection> {
    const login = await this.credentials?.ask();
    if (this.isClosed) throw new Error('the cache was closed');
    const client = this.clients.create(address, { ...(!isSubscriber && FOR_COMMANDS), ...login });
    const connection = new Connection(client, this.tick, this.timeouts, {
      ...listener,
      changed: () => {
        if (connection.ended) this.open.delete(connection);
        listener?.changed(connection);
      },
    });
    this.open.add(connection);
    // The client reports the real cause as an event, before `connect` rejects with "Connection is closed".
    await connection.opening(client.connect()).catch((error: unknown) => connection.end(error));
    if (connection.ended) throw connection.trouble;
    return connection;
  }

  /** Runs `work` on a connection of its own. */
  async once<T>(address: Address | undefined, work: (connection: Connection) => Promise<T>): Promise<T> {
    const connection = await this.connect(address);
    return connection.opening(work(connection)).finally(() => connection.end(new Error('its work is done')));
  }

  /** Has `logInAgain` called every few minutes, if the app gives `credentials`. */
  keepLoggedIn(logInAgain: (credentials: RedisCredentials) => Promise<unknown>): void {
    if (this.credentials) this.credentials.logInAgain = logInAgain;
  }

  backoff(): Backoff {
    return new Backoff(this.random);
  }

  close(): void {
    this.isClosed = true;
    this.credentials?.close();
    for (const connection of this.open) connection.end(new Error('the cache was closed'));
  }
}
