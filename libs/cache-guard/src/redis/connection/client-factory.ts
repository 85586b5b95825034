import { Redis, type Cluster, type RedisOptions } from 'ioredis';
import { CacheGuardError } from '../../support/errors.js';
import { invalidOption } from '../../support/rules.js';
import type { RedisCacheOptions } from '../options.js';
import { DiscreetCommand } from './command.js';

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
