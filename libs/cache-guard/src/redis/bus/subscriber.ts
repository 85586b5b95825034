import { ConnectionManager } from '../connection/connection-manager.js';
import type { Connection } from '../connection/connection.js';
import type { Connector } from '../connection/connector.js';
import { authenticate } from '../connection/credentials.js';
import { unsupported } from '../connection/errors.js';
import { busChannelOf } from '../connection/probe.js';
import type { Router, Shard } from '../connection/router.js';
import type { Namespace } from '../namespace.js';
import type { RedisCredentials } from '../options.js';
import type { Bus } from './bus.js';

/** The connection that listens to the bus. It goes to the head's primary, and ends with the connection to that. */
export class Subscriber {
  private manager: ConnectionManager | undefined;
  private beside: Connection | undefined;
  private hasListened = false;

  constructor(
    private readonly connector: Connector,
    private readonly router: Router,
    private readonly namespace: Namespace,
    private readonly bus: Bus,
    private readonly onChange: () => void,
  ) {}

  /** The connection, while it listens. */
  get ready(): Connection | undefined {
    return this.manager?.ready;
  }

  /** Why it is not ready; `undefined` also during the first attempt. */
  get trouble(): unknown {
    return this.manager?.trouble;
  }

  /** Moves to the head's shard as it is now. */
  follow(head: Shard | undefined): void {
    if (head?.connection === this.beside) return;
    this.beside = head?.connection;
    this.manager?.close(new Error('the bus has moved'));
    const hooks = {
      isSubscriber: true,
      prepare: this.prepare,
      changed: this.onChange,
      turnedAway: this.router.turnedAway,
    };
    this.manager = this.beside && new ConnectionManager(this.connector, head!.address, hooks);
    this.connect();
  }

  /** Connects now, if it is waiting to. */
  connect(): void {
    this.manager?.connect();
  }

  /** In RESP2 it has to stop listening meanwhile. A message that it misses then shows as a gap. */
  async authenticate(credentials: RedisCredentials): Promise<void> {
    const { ready } = this;
    if (ready?.client.mode !== 'subscriber') return void (ready && (await authenticate(ready, credentials)));
    try {
      await ready.opening(ready.client.unsubscribe());
      await authenticate(ready, credentials);
    } finally {
      await this.subscribe(ready).catch((error: unknown) => ready.end(error));
    }
  }

  private readonly prepare = async (connection: Connection): Promise<void> => {
    const { namespace } = this;
    namespace.channel = await busChannelOf(connection, namespace.keys);
    connection.client.on('message', (_channel: string, text: string) => connection.ended || this.bus.receive(text));
    await this.subscribe(connection).catch((error: unknown) => {
      throw this.hasListened ? error : unsupported('SUBSCRIBE', error);
    });
    this.hasListened = true;
  };

  private subscribe(connection: Connection): Promise<unknown> {
    return connection.opening(connection.client.subscribe(this.namespace.channel, this.namespace.ownChannel));
  }
}
