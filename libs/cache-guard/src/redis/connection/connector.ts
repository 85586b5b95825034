import { type RedisOptions, Redis, type Cluster } from 'ioredis';
import type { Tick } from '../../support/batcher.js';
import { CacheGuardError } from '../../support/errors.js';
import { invalidOption } from '../../support/rules.js';
import type { RedisCredentials, RedisCacheOptions } from '../options.js';
import { Connection, type ConnectionListener, type Timeouts, DiscreetCommand } from './connection.js';
import type { CredentialSource } from './credentials.js';
import { isSetupError } from './errors.js';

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

/** Where a Cluster node is. A start-up node may bring options of its own, such as a password from its URL. */
export type Address = RedisOptions & { host: string; port: number };

/** The two private methods through which a Cluster client applies its `dnsLookup`, `useSRVRecords` and `natMap`. */
interface ClusterInternals {
  resolveStartupNodeHostnames(): Promise<Address[]>;
  natMapper(address: Address): Address;
}

// A connection serves until its first fault and is then replaced, so ioredis must not queue, resend or reconnect:
// a command that it sent late could undo an invalidation.
const OVERRIDES = {
  lazyConnect: true,
  keyPrefix: '',
  enableOfflineQueue: false,
  enableReadyCheck: false,
  enableAutoPipelining: false,
  autoResendUnfulfilledCommands: false,
  autoResubscribe: false,
  maxRetriesPerRequest: 0,
  retryStrategy: () => null,
  sentinelRetryStrategy: () => null,
  reconnectOnError: null,
  commandTimeout: undefined,
  socketTimeout: undefined,
  disconnectTimeout: 0,
  stringNumbers: false,
  replyMapping: 'legacy',
  maintNotifications: 'disabled',
  disableClientInfo: true,
  readOnly: false,
  role: 'master',
  failoverDetector: true,
} as RedisOptions;

/** Makes the cache's own clients from the `redis` option, each for one server. A client that the app owns is only read. */
export class ClientFactory {
  readonly keyPrefix: string;
  readonly database: number;
  readonly isCluster: boolean;
  private readonly template: Redis | Cluster;
  private readonly options: RedisOptions;
  private attempts = 0;

  constructor(
    redis: NonNullable<RedisCacheOptions['redis']>,
    private readonly connectMs: number,
    where: string,
  ) {
    if (typeof redis === 'string') this.template = new Redis(redis, { lazyConnect: true });
    else if (!('duplicate' in redis)) this.template = new Redis({ ...redis, lazyConnect: true });
    else if (typeof redis.isCluster === 'boolean' && 'status' in redis) this.template = redis;
    else throw invalidOption(where, 'redis', '(hidden)', 'it is a client, but not one of ioredis');
    // The client may come from another copy of ioredis, so `instanceof` would not do.
    this.isCluster = this.template.isCluster;
    const { resolveStartupNodeHostnames, natMapper } = this.template as Partial<ClusterInternals>;
    if (this.isCluster && !(resolveStartupNodeHostnames && natMapper))
      throw unsupported(where, "find a Cluster's nodes");
    if (!DiscreetCommand.sendsAllArguments()) throw unsupported(where, 'send its commands');
    this.options = this.isCluster ? { ...(this.template as Cluster).options.redisOptions } : this.template.options;
    this.keyPrefix = String(this.template.options.keyPrefix ?? '');
    this.database = this.isCluster ? 0 : Number(this.options.db ?? 0);
  }

  /** A new client, not yet connected: for the one server, or for a node of the Cluster. */
  create(address?: Address, more?: RedisOptions): Redis {
    const { sentinels } = this.options;
    return new Redis({
      ...this.options,
      ...address,
      ...OVERRIDES,
      db: this.database,
      connectTimeout: this.connectMs,
      ...(sentinels && { sentinels: this.rotated(sentinels), sentinelCommandTimeout: this.connectMs / 2 }),
      ...more,
    });
  }

  /** The Cluster's start-up nodes. */
  seeds(): Promise<Address[]> {
    return (this.template as unknown as ClusterInternals).resolveStartupNodeHostnames();
  }

  /** Where to reach a node that the Cluster knows under this address. */
  mapped(address: Address): Address {
    return (this.template as unknown as ClusterInternals).natMapper(address);
  }

  /** Each attempt begins with another Sentinel, so that a silent one cannot use up them all. */
  private rotated<T>(servers: readonly T[]): T[] {
    const first = this.attempts++ % servers.length;
    return [...servers.slice(first), ...servers.slice(0, first)];
  }
}

function unsupported(where: string, task: string): CacheGuardError {
  const cure = 'Use a version that nestjs-cache-guard supports, or upgrade nestjs-cache-guard.';
  return new CacheGuardError(
    'INVALID_USAGE',
    `${where}: the cache cannot ${task} with this version of ioredis. ${cure}`,
  );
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
