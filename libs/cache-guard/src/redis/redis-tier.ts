import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Address } from '../core/address.js';
import type { Change } from '../core/change.js';
import type { Lease, Observation, Reading, SharedTier, SharedTierListener } from '../core/shared-tier.js';
import type { BloomStore } from '../protection/bloom-store.js';
import { burstOf, type RateLimit } from '../protection/token-bucket.js';
import { toMs } from '../support/duration.js';
import type { Log } from '../support/log.js';
import { invalidOption } from '../support/rules.js';
import { RedisBloomStore } from './redis-bloom-store.js';
import { Bus } from './bus.js';
import { Connector, isCluster } from './connector.js';
import { EntryReader } from './entry-reader.js';
import { Heartbeat } from './heartbeat.js';
import { Keyspace } from './keyspace.js';
import { OBSERVE } from './lease-scripts.js';
import { Leases } from './leases.js';
import { lineageOf } from './lineage.js';
import { attempt, Link } from './link.js';
import { TAKE_TOKEN } from './namespace-scripts.js';
import { Namespace } from './namespace.js';
import type { RedisCacheOptions } from './options.js';
import { Outbox } from './outbox.js';
import { Publisher } from './publisher.js';
import type { Session, Timeouts } from './session.js';
import { newToken } from './tokens.js';

/** The pace of heartbeats and lease renewals. */
const PULSE_MS = 500;

/** The shared tier for the `redis` option, or `undefined` without one. It opens nothing yet. */
export function createRedisTier(options: RedisCacheOptions, log: Log, where: string): SharedTier | undefined {
  const { redis, namespace, redisTimeout = 250 } = options;
  if (!redis) return undefined;
  if (namespace === undefined) {
    throw invalidOption(where, 'namespace', namespace, 'it is required with "redis", to keep apps apart');
  }
  const silenceMs = toMs(redisTimeout);
  const timeouts = { silenceMs, connectMs: Math.max(1000, 2 * silenceMs) };
  const connector = new Connector(redis, timeouts.connectMs, where);
  const keys = new Keyspace(connector.keyPrefix, namespace, connector.database);
  return new RedisTier(connector, new Namespace(keys), timeouts, log);
}

/** Redis as the shared tier: its parts put together, and what each new session goes through. */
class RedisTier implements SharedTier {
  private readonly link: Link;
  private readonly outbox = new Outbox();
  private readonly bus: Bus;
  private readonly heartbeat: Heartbeat;
  private readonly reader: EntryReader;
  private readonly leases: Leases;
  private readonly publisher: Publisher;
  private readonly filters = new Map<string, RedisBloomStore>();
  /** The primaries of the last session; `null` before the first. */
  private lineage: string | undefined | null = null;

  constructor(
    connector: Connector,
    private readonly namespace: Namespace,
    timeouts: Timeouts,
    private readonly log: Log,
  ) {
    this.bus = new Bus(namespace.instance, this.outbox);
    const hooks = {
      open: (session: Session) => this.open(session),
      catchUp: (session: Session, afterOutage: boolean) => this.catchUp(session, afterOutage),
      changed: (state: 'up' | 'away') => this.bus.listener?.connection(state),
    };
    this.link = new Link(connector, timeouts, hooks, log);
    this.heartbeat = new Heartbeat(namespace, this.bus);
    this.reader = new EntryReader(namespace, this.heartbeat);
    this.leases = new Leases(namespace);
    this.publisher = new Publisher(this.link, namespace, this.outbox, this.leases);
  }

  get state(): SharedTier['state'] {
    return this.link.state;
  }

  get outboxSize(): number {
    return [...this.filters.values()].reduce((size, filter) => size + filter.outboxSize, this.outbox.size);
  }

  get instances(): number {
    return this.namespace.instances;
  }

  listen(listener: SharedTierListener): void {
    this.bus.listener = listener;
  }

  start(): Promise<void> {
    return this.link.start();
  }

  async close(): Promise<void> {
    if (this.link.state === 'up') {
      const { keys, instance } = this.namespace;
      // This tick's batches go out first: released leases, and changes that nobody awaited.
      await nextTurn();
      await this.link.use((session) => session.watch(session.client.zrem(keys.instances, instance), keys.instances));
      await this.link.drain();
    }
    this.link.close();
    const lost = this.outboxSize;
    if (lost > 0) this.log.warnOnce('lost', `Closing while Redis is away: ${lost} queued changes never reached it.`);
  }

  read(addresses: readonly Address[]): Promise<readonly Reading[] | undefined> {
    return this.link.use((session) => this.reader.read(session, addresses));
  }

  claim(address: Address, reading: Reading, share: boolean): Promise<Lease | number | undefined> {
    const { session } = this.link;
    return session ? this.leases.claim(session, address, reading, share) : Promise.resolve(undefined);
  }

  publish(changes: readonly Change[]): Promise<boolean> {
    return this.publisher.publish(changes);
  }

  observe(key: string): Promise<Observation | undefined> {
    return this.link.use(async (session) => {
      const item = { key: this.namespace.keys.generation(key), fields: newToken() };
      const [basis, generation] = await Promise.all([this.reader.basis(session), session.enqueue(OBSERVE, item)]);
      return basis && typeof generation === 'string' ? { basis, generation } : undefined;
    });
  }

  replace(address: Address, observation?: Observation): Promise<{ propagated: boolean; lease?: Lease }> {
    return this.publisher.replace(address, observation);
  }

  async takeToken(name: string, limit: RateLimit): Promise<number | undefined> {
    const item = { key: this.namespace.keys.bucket(name), fields: `${limit.perSecond} ${burstOf(limit)}` };
    const waitMs = (await this.link.use((session) => session.enqueue(TAKE_TOKEN, item))) as number | undefined;
    return waitMs === -1 ? undefined : waitMs;
  }

  bloomStore(name: string): BloomStore {
    let store = this.filters.get(name);
    if (!store) this.filters.set(name, (store = new RedisBloomStore(this.link, this.namespace.keys.filterKeys(name))));
    return store;
  }

  private async open(session: Session): Promise<void> {
    const { keys, ownChannel } = this.namespace;
    await session.open(keys.head, [keys.channel, ownChannel], (text) => this.bus.receive(text));
    const lineage = await lineageOf(session);
    if (this.lineage !== null && (lineage === undefined || lineage !== this.lineage)) {
      this.outbox.requeueRecent();
      this.bus.forgetPosition();
      for (const filter of this.filters.values()) filter.distrust();
    }
    this.lineage = lineage;
    await this.heartbeat.beat(session);
    const pulse = setInterval(() => this.pulse(session), PULSE_MS);
    void session.ending.then(() => clearInterval(pulse));
  }

  private async catchUp(session: Session, afterOutage: boolean): Promise<void> {
    const filters = Array.from(this.filters.values(), (filter) => filter.catchUp(session, afterOutage));
    await Promise.all([this.publisher.replay(), ...filters]);
  }

  private pulse(session: Session): void {
    this.leases.renewAll();
    void attempt(session, async () => {
      await this.heartbeat.beat(session);
      // Every primary is asked, so that one whose failover no read has met does not outlast the recent changes.
      if (isCluster(session.client) && (await lineageOf(session)) !== this.lineage) {
        throw new Error('a primary changed');
      }
      this.outbox.age();
    });
  }
}
