import type { BloomStore } from '../bloom/bloom-store.js';
import type { Environment } from '../core/state.js';
import type { CacheKey } from '../core/model/cache-key.js';
import type { Change } from '../core/model/change.js';
import type { Draft } from '../core/model/entry.js';
import type { VariantInfo } from '../core/model/variant-info.js';
import type {
  KnownCode,
  Observation,
  Query,
  Reply,
  SharedTier,
  SharedTierListener,
  Trust,
  Written,
} from '../core/tiers/shared-tier.js';
import { burstOf, type RateLimit } from '../protection/token-bucket.js';
import type { Tick } from '../support/batcher.js';
import { messageOf } from '../support/errors.js';
import type { Log } from '../support/log.js';
import { RedisBloomStore } from './bloom-store.js';
import type { Connector } from './connection/connector.js';
import { batchScript, forReads, type Script } from './connection/script.js';
import { expiryOf } from './entries/entry-format.js';
import { EntryReader } from './entries/entry-reader.js';
import { GENERATION_MS, OBSERVE } from './entries/lease-scripts.js';
import { Browser, isLive, timesLeft, type Finding, type Page } from './inspection.js';
import { newToken } from './keyspace.js';
import { LagLedger } from './lag-ledger.js';
import { setUp, type Namespace } from './namespace.js';
import type { RedisCacheOptions } from './options.js';
import { Supervisor } from './supervisor.js';

/** A claim is a few more arguments on a single server, and one more command on a sharded one. */
const CLAIM_STREAK = { whole: 1000, sharded: 20 };

/** The common token bucket. Takes a token and replies 0; or the milliseconds until there is one; or -1 if Redis is full. */
const TAKE_TOKEN = forReads(
  batchScript(
    'TakeToken',
    ['key'],
    ['perSecond', 'burst'],
    `
  local perMicro, size = tonumber(perSecond) / 1000000, tonumber(burst)
  local left, at = string.match(try('GET', key) or '', '^1 (%d+%.%d+) (%d+)$')
  local tokens = left and math.min(size, tonumber(left) + math.max(0, now - tonumber(at)) * perMicro) or size
  if tokens < 1 then return math.ceil((1 - tokens) / perMicro / 1000) end
  local state = string.format('1 %.9f %.0f', tokens - 1, now)
  return try('SET', key, state, 'PX', whole(math.ceil(size / perMicro / 1000) + 1000)) and 0 or -1`,
    'local now = micros()',
  ),
);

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

/** Redis as the shared tier. Every call counts as a use, which keeps the {@link Supervisor}'s heartbeats going. */
class RedisTier implements SharedTier {
  readonly trust: Trust;
  readonly code: KnownCode;
  readonly tick: Tick;
  private readonly supervisor: Supervisor;
  private readonly reader: EntryReader;
  private readonly browser: Browser;
  private readonly lag: LagLedger;
  private readonly log: Log;

  constructor(
    private readonly namespace: Namespace,
    connector: Connector,
    environment: Environment,
  ) {
    this.supervisor = new Supervisor(namespace, connector, environment);
    const { router, validator, leases, outbox, trust } = this.supervisor;
    this.trust = trust;
    this.code = namespace.code;
    this.tick = connector.tick;
    this.reader = new EntryReader(namespace, router, validator, leases, outbox);
    this.browser = new Browser(namespace, router, validator, outbox);
    this.lag = new LagLedger(namespace.keys.lag, router);
    this.log = environment.log;
  }

  get state(): SharedTier['state'] {
    return this.supervisor.state;
  }

  get shardsAway(): number {
    return this.state === 'up' ? this.supervisor.router.shards.filter(({ ready }) => !ready).length : 0;
  }

  get tagOverflows(): number {
    return this.reader.tagOverflows;
  }

  get outboxSize(): number {
    return this.supervisor.outboxSize;
  }

  get isPublishing(): boolean {
    return this.supervisor.publisher.isPublishing;
  }

  get instances(): number {
    return this.namespace.instances;
  }

  get claimStreak(): number {
    return this.supervisor.router.isSharded ? CLAIM_STREAK.sharded : CLAIM_STREAK.whole;
  }

  listen(listener: SharedTierListener): void {
    this.supervisor.bus.listener = listener;
  }

  start(): Promise<void> {
    this.code.start();
    return this.supervisor.start();
  }

  close(): Promise<void> {
    return this.supervisor.close();
  }

  confirm(): Promise<void> {
    return this.supervisor.confirm();
  }

  read(queries: readonly Query[]): Promise<readonly (Reply | undefined)[] | undefined> {
    return this.use(() => this.reader.read(queries));
  }

  async *keys(prefix: string): AsyncGenerator<string> {
    for await (const found of this.liveIn(() => this.browser.from(prefix), 'keys')) yield* found.map(({ key }) => key);
  }

  async *variantsOf(key: string): AsyncGenerator<VariantInfo> {
    for await (const found of this.liveIn(() => this.browser.of(key, 'live'), 'inspect')) yield* found.map(infoOf);
  }

  retain(keys: Iterable<string>, ms: number): void {
    this.supervisor.leases.retain(keys, ms);
  }

  publish(changes: readonly Change[]): Promise<boolean> {
    this.trust.isUsed = true;
    return this.supervisor.publisher.publish(changes);
  }

  write(cacheKey: CacheKey, draft: Draft, observation: Observation | undefined, isFill?: true): Promise<Written> {
    this.trust.isUsed = true;
    return this.supervisor.publisher.set(cacheKey, draft, observation, isFill);
  }

  observe(key: string, workMs = 0): Promise<Observation | undefined> {
    return this.use(async () => {
      const [version, generation] = await Promise.all([
        this.supervisor.validator.fetchVersion(false),
        this.enqueue(OBSERVE, this.namespace.keys.generation(key), `${newToken()} ${expiryOf(GENERATION_MS + workMs)}`),
      ]);
      return version && typeof generation === 'string' ? { version, generation } : undefined;
    });
  }

  async sync(): Promise<void> {
    await this.use(() => this.supervisor.bus.beatAnew());
  }

  noteLag(names: readonly string[], lagMs: number): void {
    void this.use(() => this.lag.note(names, lagMs));
  }

  lagLeft(names: readonly string[], lagMs: number): Promise<readonly (number | undefined)[] | undefined> {
    return this.use(() => this.lag.read(names, lagMs));
  }

  async takeToken(name: string, limit: RateLimit): Promise<number | undefined> {
    const bucket = this.namespace.keys.bucket(name);
    const waitMs = await this.use(() => this.enqueue(TAKE_TOKEN, bucket, `${limit.perSecond} ${burstOf(limit)}`));
    return waitMs === -1 ? undefined : (waitMs as number | undefined);
  }

  bloomStore(name: string): BloomStore {
    let store = this.supervisor.filters.get(name);
    if (!store) {
      store = new RedisBloomStore(this.supervisor, this.namespace.keys.filterKeys(name), this.tick);
      this.supervisor.filters.set(name, store);
      if (this.state !== 'starting') void store.catchUp();
    }
    return store;
  }

  private use<T>(work: () => Promise<T>): Promise<T | undefined> {
    this.trust.isUsed = true;
    return this.supervisor.ifUp(work);
  }

  private async enqueue(script: Script, key: string, fields: string): Promise<unknown> {
    return this.supervisor.router.shardOf(key)?.ready?.enqueue(script, { keys: [key], fields });
  }

  /** The entries that a read would serve. Trouble cuts the list short, and is logged. */
  private async *liveIn(browse: () => AsyncIterable<Page>, method: string): AsyncGenerator<Finding[]> {
    try {
      for await (const { entries } of (await this.use(async () => browse())) ?? [])
        yield entries.filter((found) => isLive(found) && this.code.accepts(found.entry!.code));
    } catch (error) {
      this.log.warn(`${method}() has left out part of Redis. ${messageOf(error)}.`);
    }
  }
}

function infoOf({ variant, state, bytes, entry }: Finding): VariantInfo {
  return {
    variant,
    state: state as VariantInfo['state'],
    ageMs: Math.round(entry!.ageMs),
    expiresInMs: Math.round(timesLeft(entry!).expiresInMs),
    tags: [...entry!.tags],
    bytes,
    inMemory: false,
    inRedis: true,
  };
}
