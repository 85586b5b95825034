import { setMaxListeners } from 'node:events';
import { Command, Redis, type Cluster, type RedisOptions } from 'ioredis';
import type { Environment } from '../../core/state.js';
import { Tick } from '../../support/batcher.js';
import { toMs, type Clock, type Timer } from '../../support/clock.js';
import { CacheGuardError, messageOf } from '../../support/errors.js';
import type { Log } from '../../support/log.js';
import { invalidOption } from '../../support/rules.js';
import type { RedisCacheOptions, RedisCredentials } from '../options.js';
import { Connection, type ConnectionListener, type Timeouts } from './connection.js';
import { causeOf, SetupError } from './errors.js';

/** Options that name a Redis. */
export type RedisTarget = RedisCacheOptions & Required<Pick<RedisCacheOptions, 'redis'>>;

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

/** Only a subscriber gains from RESP3, which lets it log in again while it listens. */
const FOR_COMMANDS = { protocol: 2 } as RedisOptions;

/**
 * Opens the cache's own connections from the `redis` option, each to one server, and ends all that are still open when
 * the cache closes. A client that the app owns is only read.
 */
export class Connector {
  readonly tick = new Tick();
  readonly timeouts: Timeouts;
  readonly random: () => number;
  readonly keyPrefix: string;
  readonly database: number;
  readonly isCluster: boolean;
  private readonly template: Redis & Partial<ClusterInternals>;
  private readonly options: RedisOptions;
  private readonly credentials: CredentialSource | undefined;
  private readonly open = new Set<Connection>();
  private attempts = 0;
  private isClosed = false;

  constructor(
    { redis, redisTimeout = 250, credentials }: RedisTarget,
    { clock, log, random }: Environment,
    where: string,
  ) {
    if (typeof redis === 'string') this.template = new Redis(redis, { lazyConnect: true });
    else if (!('duplicate' in redis)) this.template = new Redis({ ...redis, lazyConnect: true });
    else if (typeof redis.isCluster === 'boolean' && 'status' in redis) this.template = redis as Redis;
    else throw invalidOption(where, 'redis', '(hidden)', 'it is a client, but not one of ioredis');
    // The client may come from another copy of ioredis, so `instanceof` would not do.
    const { isCluster, options, resolveStartupNodeHostnames, natMapper } = this.template;
    if (isCluster && !(resolveStartupNodeHostnames && natMapper)) throw unsupported(where, "find a Cluster's nodes");
    // Connections override it, to keep cached values out of traces.
    if (typeof Command.prototype.toWritable !== 'function') throw unsupported(where, 'send its commands');

    const silenceMs = toMs(redisTimeout);
    this.timeouts = { silenceMs, connectMs: Math.max(1000, 2 * silenceMs) };
    this.random = random;
    this.isCluster = isCluster;
    this.options = isCluster ? { ...(options as Cluster['options']).redisOptions } : options;
    this.keyPrefix = String(options.keyPrefix ?? '');
    this.database = isCluster ? 0 : Number(this.options.db ?? 0);
    this.credentials = credentials && new CredentialSource(credentials, clock, log);
  }

  /** Connects and logs in: to the one server, or to a node of the Cluster. */
  async connect(address?: Address, listener?: ConnectionListener, isSubscriber = false): Promise<Connection> {
    const login = await this.credentials?.ask();
    if (this.isClosed) throw new Error('the cache was closed');
    const client = new Redis({ ...this.optionsFor(address), ...(!isSubscriber && FOR_COMMANDS), ...login });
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

  /** The Cluster's start-up nodes. */
  seeds(): Promise<Address[]> {
    return this.template.resolveStartupNodeHostnames!();
  }

  /** Where to reach a node that the Cluster knows under this address. */
  mapped(address: Address): Address {
    return this.template.natMapper!(address);
  }

  close(): void {
    this.isClosed = true;
    this.credentials?.close();
    for (const connection of this.open) connection.end(new Error('the cache was closed'));
  }

  private optionsFor(address: Address | undefined): RedisOptions {
    const { connectMs } = this.timeouts;
    const { sentinels } = this.options;
    const options = { ...this.options, ...address, ...OVERRIDES, db: this.database, connectTimeout: connectMs };
    if (!sentinels) return options;
    // Each attempt begins with another Sentinel, so that a silent one cannot use up them all.
    const first = this.attempts++ % sentinels.length;
    const rotated = [...sentinels.slice(first), ...sentinels.slice(0, first)];
    return { ...options, sentinels: rotated, sentinelCommandTimeout: connectMs / 2 };
  }
}

function unsupported(where: string, task: string): CacheGuardError {
  const cure = 'Use a version that nestjs-cache-guard supports, or upgrade nestjs-cache-guard.';
  return new CacheGuardError(
    'INVALID_USAGE',
    `${where}: the cache cannot ${task} with this version of ioredis. ${cure}`,
  );
}

/** Token providers hand out the same token until about five minutes before it expires. */
const RENEW_MS = 120_000;
const ANSWER_MS = 10_000;
/** Connecting opens several connections one after another, so an answer that took this long is used for all. */
const SLOW_MS = 200;
const REUSE_MS = 1000;

/** Asks the app's `credentials` function: for each connection, and again every few minutes for those that are open. */
class CredentialSource {
  /** Gives the open connections new credentials. */
  logInAgain: ((credentials: RedisCredentials) => Promise<unknown>) | undefined;
  private readonly closing = new AbortController();
  private timer: Timer | undefined;
  private slowAnswer: { given: RedisCredentials | undefined; until: number } | undefined;

  constructor(
    private readonly provide: () => RedisCredentials | Promise<RedisCredentials>,
    private readonly clock: Clock,
    private readonly log: Log,
  ) {
    // Each shard of a Cluster may be asking at once.
    setMaxListeners(0, this.closing.signal);
  }

  /** Without a `username`, the one in the `redis` option stands. */
  async ask(): Promise<RedisCredentials> {
    if (!this.closing.signal.aborted) this.timer ??= this.clock.after(RENEW_MS, () => void this.renew());
    const given = await this.answer().catch((error: unknown) => {
      throw new SetupError(`"credentials" failed: ${messageOf(error)}`);
    });
    const { username, password } = (given ?? {}) as Partial<RedisCredentials>;
    if (typeof password === 'string' && username === undefined) return { password };
    if (typeof password === 'string' && typeof username === 'string') return { username, password };
    throw new SetupError('"credentials" must resolve to { username?, password }, both strings');
  }

  close(): void {
    this.closing.abort();
    this.timer?.cancel();
  }

  /** A failure leaves the connections as they are. */
  private async renew(): Promise<void> {
    this.timer = undefined;
    try {
      await this.logInAgain?.(await this.ask());
    } catch (error) {
      if (!this.closing.signal.aborted) this.log.warn(`The login to Redis was not renewed: ${causeOf(error)}`);
    }
  }

  private async answer(): Promise<RedisCredentials | undefined> {
    const askedAt = performance.now();
    if (this.slowAnswer && askedAt < this.slowAnswer.until) return this.slowAnswer.given;
    const { signal } = this.closing;
    let giveUp!: () => void;
    const late = new Promise<never>((_, reject) => (giveUp = () => reject(new Error(`no answer in ${ANSWER_MS} ms`))));
    const timer = setTimeout(giveUp, ANSWER_MS);
    signal.addEventListener('abort', giveUp);
    try {
      const given = await Promise.race([this.provide(), late]);
      const now = performance.now();
      this.slowAnswer = now - askedAt > SLOW_MS ? { given, until: now + REUSE_MS } : undefined;
      return given;
    } finally {
      clearTimeout(timer);
      signal.removeEventListener('abort', giveUp);
    }
  }
}

/** Logs in again on an open connection. */
export function authenticate(connection: Connection, credentials: RedisCredentials): Promise<unknown> {
  const { client } = connection;
  const { username = client.options.username, password } = credentials;
  return connection.opening(username ? client.auth(username, password) : client.auth(password));
}
