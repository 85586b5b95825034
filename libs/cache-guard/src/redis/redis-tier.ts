import { setImmediate as nextTurn } from 'node:timers/promises';
import type { CacheKey } from '../core/model/cache-key.js';
import type { Change } from '../core/model/change.js';
import type { Draft } from '../core/model/entry.js';
import type { Observation, Query, Reply, SharedTier, SharedTierListener, Written } from '../core/tiers/shared-tier.js';
import { Tick } from '../support/batcher.js';
import type { BloomStore } from '../bloom/bloom-store.js';
import { burstOf, type RateLimit } from '../protection/token-bucket.js';
import { toMs } from '../support/duration.js';
import type { Log } from '../support/log.js';
import { invalidOption } from '../support/rules.js';
import { RedisBloomStore } from './bloom/redis-bloom-store.js';
import { Bus } from './bus/bus.js';
import { ClientFactory, isCluster } from './connection/client-factory.js';
import { LONGEST_LIFE_MS } from './entries/entry-format.js';
import { EntryReader } from './entries/entry-reader.js';
import { Heartbeat } from './bus/heartbeat.js';
import { Keyspace } from './keyspace.js';
import { GENERATION_MS, OBSERVE, RETAIN } from './entries/lease-scripts.js';
import { Leases } from './entries/leases.js';
import { replicationIdOf } from './connection/replication-id.js';
import { attempt, ConnectionManager } from './connection/connection-manager.js';
import { TAKE_TOKEN } from './namespace-scripts.js';
import { Namespace } from './namespace.js';
import type { RedisCacheOptions } from './options.js';
import { Outbox } from './bus/outbox.js';
import { SetSender } from './bus/set-sender.js';
import { Publisher } from './bus/publisher.js';
import type { Connection, Timeouts } from './connection/connection.js';
import { newToken } from './tokens.js';

/** The pace of heartbeats and lease renewals. */
const PULSE_MS = 500;
/** In one pulse. More would take the time that a long queue of loads needs to get shorter. */
const MOST_RENEWALS = { single: 20_000, cluster: 1000 };
/** For an entry with no `ttl`. Nothing would ever remove the records of keys that it is no longer built from. */
const LONGEST_RETENTION_MS = 30 * 24 * 3600 * 1000;
/** A claim is one more argument on a single server, and one more command on a Cluster. */
const CLAIM_STREAK = { single: 1000, cluster: 20 };

/** The shared tier for the `redis` option, or `undefined` without one. It opens nothing yet. */
export function createRedisTier(options: RedisCacheOptions, log: Log, where: string): SharedTier | undefined {
  const { redis, namespace, redisTimeout = 250 } = options;
  if (!redis) return undefined;
  if (namespace === undefined) {
    throw invalidOption(where, 'namespace', namespace, 'it is required with "redis", to keep apps apart');
  }
  const silenceMs = toMs(redisTimeout);
  const timeouts = { silenceMs, connectMs: Math.max(1000, 2 * silenceMs) };
  const clients = new ClientFactory(redis, timeouts.connectMs, where);
  const keys = new Keyspace(clients.keyPrefix, namespace, clients.database);
  return new RedisTier(clients, new Namespace(keys), timeouts, log);
}

/** Redis as the shared tier: its parts put together, and what each new connection goes through. */
class RedisTier implements SharedTier {
  readonly tick = new Tick();
  readonly claimStreak: number;
  private readonly connections: ConnectionManager;
  private readonly outbox = new Outbox();
  private readonly bus: Bus;
  private readonly heartbeat: Heartbeat;
  private readonly reader: EntryReader;
  private readonly leases: Leases;
  private readonly sets: SetSender;
  private readonly publisher: Publisher;
  private readonly filters = new Map<string, RedisBloomStore>();
  /** The primaries of the last connection; `null` before the first. */
  private replicationId: string | undefined | null = null;

  constructor(
    clients: ClientFactory,
    private readonly namespace: Namespace,
    timeouts: Timeouts,
    private readonly log: Log,
  ) {
    this.claimStreak = clients.isCluster ? CLAIM_STREAK.cluster : CLAIM_STREAK.single;
    this.bus = new Bus(namespace.instance, this.outbox);
    const hooks = {
      open: (connection: Connection) => this.open(connection),
      catchUp: (connection: Connection, afterOutage: boolean) => this.catchUp(connection, afterOutage),
      changed: (state: 'up' | 'away') => this.bus.listener?.connection(state),
    };
    this.connections = new ConnectionManager(clients, this.tick, timeouts, hooks, log);
    this.heartbeat = new Heartbeat(namespace, this.bus);
    this.leases = new Leases(namespace);
    this.reader = new EntryReader(namespace, this.heartbeat, this.leases);
    this.sets = new SetSender(namespace, this.leases, timeouts.silenceMs);
    this.publisher = new Publisher(this.connections, namespace, this.outbox, this.reader, this.sets, this.tick);
  }

  get state(): SharedTier['state'] {
    return this.connections.state;
  }

  get outboxSize(): number {
    return [...this.filters.values()].reduce((size, filter) => size + filter.outboxSize, this.outbox.size);
  }

  get isPublishing(): boolean {
    return this.publisher.isPublishing;
  }

  get instances(): number {
    return this.namespace.instances;
  }

  listen(listener: SharedTierListener): void {
    this.bus.listener = listener;
  }

  start(): Promise<void> {
    return this.connections.start();
  }

  async close(): Promise<void> {
    if (this.connections.state === 'up') {
      const { keys, instance } = this.namespace;
      // This tick's batches go out first: released leases, and changes that nobody awaited.
      await nextTurn();
      await this.connections.use((connection) =>
        connection.watch(connection.client.zrem(keys.instances, instance), keys.instances),
      );
      await Promise.all([this.connections.drain(), this.leases.drain()]);
    }
    this.connections.close();
    const lost = this.outboxSize;
    if (lost > 0) this.log.warnOnce('lost', `Closing while Redis is away: ${lost} queued changes never reached it.`);
  }

  read(queries: readonly Query[]): Promise<readonly Reply[] | undefined> {
    return this.connections.use((connection) => this.reader.read(connection, queries));
  }

  retain(keys: Iterable<string>, ms: number): void {
    const { connection } = this.connections;
    const fields = `${Math.ceil(ms === Infinity ? LONGEST_RETENTION_MS : Math.min(ms, LONGEST_LIFE_MS))}`;
    for (const key of keys) void connection?.enqueue(RETAIN, { key: this.namespace.keys.generation(key), fields });
  }

  publish(changes: readonly Change[]): Promise<boolean> {
    return this.publisher.publish(changes);
  }

  observe(key: string): Promise<Observation | undefined> {
    return this.connections.use(async (connection) => {
      const item = { key: this.namespace.keys.generation(key), fields: `${newToken()} ${GENERATION_MS}` };
      const [version, generation] = await Promise.all([
        this.reader.version(connection),
        connection.enqueue(OBSERVE, item),
      ]);
      return version && typeof generation === 'string' ? { version, generation } : undefined;
    });
  }

  async write(cacheKey: CacheKey, draft: Draft, observation: Observation | undefined): Promise<Written> {
    const change = this.sets.changeFor(cacheKey, draft, observation);
    const propagated = await this.publisher.publish([change]);
    await this.sets.quiet();
    return { propagated, entryId: change.stored ? change.grant.token : undefined };
  }

  async sync(): Promise<void> {
    await this.connections.use((connection) => this.heartbeat.beatAnew(connection));
  }

  async takeToken(name: string, limit: RateLimit): Promise<number | undefined> {
    const item = { key: this.namespace.keys.bucket(name), fields: `${limit.perSecond} ${burstOf(limit)}` };
    const waitMs = (await this.connections.use((connection) => connection.enqueue(TAKE_TOKEN, item))) as
      number | undefined;
    return waitMs === -1 ? undefined : waitMs;
  }

  bloomStore(name: string): BloomStore {
    let store = this.filters.get(name);
    if (!store)
      this.filters.set(
        name,
        (store = new RedisBloomStore(this.connections, this.namespace.keys.filterKeys(name), this.tick)),
      );
    return store;
  }

  private async open(connection: Connection): Promise<void> {
    const { keys, ownChannel } = this.namespace;
    await this.sets.quiet();
    if (connection.ended) return;
    await connection.open(keys.head, [keys.channel, ownChannel], (text) => this.bus.receive(text));
    const replicationId = await replicationIdOf(connection);
    if (this.replicationId !== null && (replicationId === undefined || replicationId !== this.replicationId)) {
      this.outbox.requeueRecent();
      this.bus.forgetPosition();
      for (const filter of this.filters.values()) filter.distrust();
    }
    this.replicationId = replicationId;
    await this.heartbeat.beat(connection);
    const pulse = setInterval(() => this.pulse(connection), PULSE_MS);
    void connection.ending.then(() => clearInterval(pulse));
  }

  private async catchUp(connection: Connection, afterOutage: boolean): Promise<void> {
    const filters = Array.from(this.filters.values(), (filter) => filter.catchUp(connection, afterOutage));
    await Promise.all([this.publisher.replay(), this.leases.releaseOrphans(connection), ...filters]);
  }

  private pulse(connection: Connection): void {
    this.leases.renew(isCluster(connection.client) ? MOST_RENEWALS.cluster : MOST_RENEWALS.single);
    void attempt(connection, async () => {
      await this.heartbeat.beat(connection);
      // Every primary is asked, so that one whose failover no read has met does not outlast the recent changes.
      if (isCluster(connection.client) && (await replicationIdOf(connection)) !== this.replicationId) {
        throw new Error('a primary changed');
      }
      this.outbox.age();
    });
  }
}
