import { Redis, type Cluster, type ClusterNode, type RedisOptions } from 'ioredis';
import { invalidOption } from '../../support/rules.js';
import type { RedisCacheOptions } from '../options.js';

/** A connection for commands. */
export type Client = Redis | Cluster;

// A connection serves until its first fault and is then replaced, so ioredis must not queue, resend or reconnect:
// a command that it sent late could undo an invalidation.
const OVERRIDES: RedisOptions = {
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
  role: 'master',
  failoverDetector: true,
};

/** Whether the client is a Cluster. It may come from another copy of ioredis, so `instanceof` would not do. */
export function isCluster(client: Client): client is Cluster {
  return client.isCluster;
}

/** Makes the cache's own connections from the `redis` option. A client that the app owns is only copied. */
export class ClientFactory {
  readonly keyPrefix: string;
  readonly database: number;
  private readonly template: Client;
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
    this.keyPrefix = String(this.template.options.keyPrefix ?? '');
    this.database = isCluster(this.template) ? 0 : Number(this.template.options.db ?? 0);
  }

  get isCluster(): boolean {
    return isCluster(this.template);
  }

  /** A new connection for commands, not yet open. */
  commands(): Client {
    const { template } = this;
    this.attempts++;
    if (!isCluster(template)) return this.copyOf(template);
    const seeds = (template as unknown as { startupNodes: ClusterNode[] }).startupNodes;
    return template.duplicate(this.rotated(seeds), {
      lazyConnect: true,
      keyPrefix: '',
      scaleReads: 'master',
      enableOfflineQueue: false,
      enableReadyCheck: false,
      enableAutoPipelining: false,
      shardedSubscribers: false,
      clusterRetryStrategy: () => null,
      retryDelayOnFailover: 0,
      slotsRefreshTimeout: this.connectMs / 2,
      // A node connects on its first command, which therefore has to queue.
      redisOptions: { ...template.options.redisOptions, ...OVERRIDES, enableOfflineQueue: true },
    });
  }

  /** A new connection to the server of `node`, for the subscriber. */
  subscriber(node: Redis): Redis {
    return this.copyOf(isCluster(this.template) ? node : this.template);
  }

  private copyOf(client: Redis): Redis {
    const { sentinels } = client.options;
    return client.duplicate({
      ...OVERRIDES,
      connectTimeout: this.connectMs,
      ...(sentinels && { sentinels: this.rotated(sentinels), sentinelCommandTimeout: this.connectMs / 2 }),
    });
  }

  /** Each attempt begins with another server, so that a silent one cannot use up them all. */
  private rotated<T>(servers: readonly T[]): T[] {
    const first = (this.attempts - 1) % servers.length;
    return [...servers.slice(first), ...servers.slice(0, first)];
  }
}
