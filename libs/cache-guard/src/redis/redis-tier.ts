import type { BloomStore } from '../bloom/bloom-store.js';
import type { CacheKey } from '../core/model/cache-key.js';
import type { Change } from '../core/model/change.js';
import type { Draft } from '../core/model/entry.js';
import type { VariantInfo } from '../core/model/variant-info.js';
import {
  type KnownCode,
  type Observation,
  type Query,
  type Reply,
  type SharedTier,
  type SharedTierListener,
  type Written,
  Trust,
} from '../core/tiers/shared-tier.js';
import type { Environment } from '../core/cache.js';
import { burstOf, type RateLimit } from '../protection/token-bucket.js';
import type { Tick } from '../support/batcher.js';
import { RedisBloomStore } from './bloom/redis-bloom-store.js';
import type { Connector } from './connection/connector.js';
import type { Script } from './connection/script.js';
import { expiryOf } from './entries/entry-format.js';
import { GENERATION_MS, OBSERVE, RETAIN } from './entries/lease-scripts.js';
import { LagLedger } from './lag-ledger.js';
import { TAKE_TOKEN } from './namespace-scripts.js';
import type { Namespace } from './namespace.js';
import type { RedisCacheOptions } from './options.js';
import { setUp } from './setup.js';
import { newToken } from './keyspace.js';
import { wire, type Parts } from './wiring.js';

/** For an entry with no `ttl`. Nothing would ever remove the records of keys that it is no longer built from. */
const LONGEST_RETENTION_MS = 30 * 24 * 3600 * 1000;
/** A claim is a few more arguments on a single server, and one more command on a sharded one. */
const CLAIM_STREAK = { whole: 1000, sharded: 20 };

/** The shared tier for the `redis` option, or `undefined` without one. It opens nothing yet. */
export function createRedisTier(
  options: RedisCacheOptions,
  environment: Environment,
  where: string,
): SharedTier | undefined {
  if (!options.redis) return undefined;
  const { namespace, connector } = setUp({ ...options, redis: options.redis }, environment, where);
  return new RedisTier(namespace, connector, environment);
}

/** Redis as the shared tier. */
class RedisTier implements SharedTier {
  readonly trust = new Trust();
  readonly tick: Tick;
  private readonly parts: Parts;
  private readonly lag: LagLedger;
  private isClosed = false;

  constructor(
    namespace: Namespace,
    private readonly connector: Connector,
    private readonly environment: Environment,
  ) {
    this.tick = connector.tick;
    this.parts = wire(namespace, connector, this.trust, environment);
    this.lag = new LagLedger(namespace.keys.lag, this.parts.router);
  }

  get code(): KnownCode {
    return this.parts.namespace.code;
  }

  get state(): SharedTier['state'] {
    return this.parts.availability.state;
  }

  get shardsAway(): number {
    return this.state === 'up' ? this.parts.router.shards.filter(({ ready }) => !ready).length : 0;
  }

  get tagOverflows(): number {
    return this.parts.validator.overflows;
  }

  get outboxSize(): number {
    return this.parts.upkeep.outboxSize;
  }

  get isPublishing(): boolean {
    return this.parts.publisher.isPublishing;
  }

  get instances(): number {
    return this.parts.namespace.instances;
  }

  get claimStreak(): number {
    return this.parts.router.isSharded ? CLAIM_STREAK.sharded : CLAIM_STREAK.whole;
  }

  listen(listener: SharedTierListener): void {
    this.parts.bus.listener = listener;
  }

  start(): Promise<void> {
    this.code.start();
    return this.parts.availability.start();
  }

  async close(): Promise<void> {
    const { namespace, router, availability, trustKeeper, upkeep, pulse } = this.parts;
    if (this.isClosed) return;
    this.isClosed = true;
    if (this.state !== 'starting') {
      await upkeep.finish();
      await router.useHead((connection) => connection.send('zrem', [namespace.keys.instances, namespace.instance]));
    }
    pulse.stop();
    trustKeeper.close();
    availability.close();
    this.connector.close();
    const lost = this.outboxSize;
    if (lost > 0) this.environment.log.warn(`Closing while Redis is away: ${lost} queued changes never reached it.`);
  }

  confirm(): Promise<void> {
    return this.parts.trustKeeper.confirm();
  }

  read(queries: readonly Query[]): Promise<readonly (Reply | undefined)[] | undefined> {
    return this.use(() => this.parts.reader.read(queries));
  }

  async *keys(prefix: string): AsyncGenerator<string> {
    yield* (await this.use(async () => this.parts.live.keysFrom(prefix))) ?? [];
  }

  async *variantsOf(key: string): AsyncGenerator<VariantInfo> {
    yield* (await this.use(async () => this.parts.live.variantsOf(key))) ?? [];
  }

  retain(keys: Iterable<string>, ms: number): void {
    const fields = `${expiryOf(ms === Infinity ? LONGEST_RETENTION_MS : ms)}`;
    for (const key of keys) void this.enqueue(RETAIN, this.parts.namespace.keys.generation(key), fields);
  }

  publish(changes: readonly Change[]): Promise<boolean> {
    this.parts.pulse.use();
    return this.parts.publisher.publish(changes);
  }

  observe(key: string, workMs = 0): Promise<Observation | undefined> {
    const { namespace, head } = this.parts;
    return this.use(async () => {
      const [version, generation] = await Promise.all([
        head.fetch(false),
        this.enqueue(OBSERVE, namespace.keys.generation(key), `${newToken()} ${expiryOf(GENERATION_MS + workMs)}`),
      ]);
      return version && typeof generation === 'string' ? { version, generation } : undefined;
    });
  }

  async write(cacheKey: CacheKey, draft: Draft, observation: Observation | undefined, isFill?: true): Promise<Written> {
    const { sets } = this.parts;
    const change = { ...sets.changeFor(cacheKey, draft, observation), isFill };
    const propagated = await this.publish([change]);
    await sets.quiet();
    return { propagated, entryId: change.stored ? change.grant.token : undefined };
  }

  async sync(): Promise<void> {
    await this.use(() => this.parts.availability.check());
  }

  noteLag(names: readonly string[], lagMs: number): void {
    void this.use(() => this.lag.note(names, lagMs));
  }

  lagLeft(names: readonly string[], lagMs: number): Promise<readonly (number | undefined)[] | undefined> {
    return this.use(() => this.lag.read(names, lagMs));
  }

  async takeToken(name: string, limit: RateLimit): Promise<number | undefined> {
    const bucket = this.parts.namespace.keys.bucket(name);
    const waitMs = await this.use(() => this.enqueue(TAKE_TOKEN, bucket, `${limit.perSecond} ${burstOf(limit)}`));
    return waitMs === -1 ? undefined : (waitMs as number | undefined);
  }

  bloomStore(name: string): BloomStore {
    const { namespace, router, availability, pulse, upkeep } = this.parts;
    let store = upkeep.filters.get(name);
    if (!store) {
      store = new RedisBloomStore(router, availability, pulse, namespace.keys.filterKeys(name), this.tick);
      upkeep.filters.set(name, store);
      if (this.state !== 'starting') void store.catchUp();
    }
    return store;
  }

  private use<T>(work: () => Promise<T>): Promise<T | undefined> {
    this.parts.pulse.use();
    return this.parts.availability.use(work);
  }

  private async enqueue(script: Script, key: string, fields: string): Promise<unknown> {
    return this.parts.router.shardOf(key)?.ready?.enqueue(script, { keys: [key], fields });
  }
}
