import type { Clock } from '../../support/clock.js';
import { CacheGuardError } from '../../support/errors.js';
import { boundKey } from '../../values/keys.js';
import { callLoader } from '../load/call-loader.js';
import type { LoadScope } from '../load/load-scope.js';
import { LoaderContext } from '../load/loader-context.js';
import { checkedName, type CacheKeys } from '../model/cache-key.js';
import { EntryResult, OwnResult, type CacheResult } from '../model/cache-result.js';
import { CacheCall, NO_ARGS } from '../model/cache-call.js';
import type { Entry } from '../model/entry.js';
import type { BatchLoader, Loader } from '../model/loader.js';
import { isStrict, ReadRequest } from '../model/read-request.js';
import type { Policy } from '../policy/policy.js';
import type { InvalidationLog } from '../tiers/invalidation-log.js';
import type { LocalTier } from '../tiers/local-tier.js';
import type { NestedReads } from './nested-reads.js';
import type { Peeker } from './peeker.js';
import { asResult, type Deliver, type ReadThrough } from './read-through.js';
import type { Refresher } from './refresher.js';

/** The most ids in one batch. */
const MOST_IDS = 250_000;

/** Turns calls into read requests: for a value, for a route's result, for a batch and for `get`. */
export class Reader {
  constructor(
    private readonly keys: CacheKeys,
    private readonly local: LocalTier,
    private readonly readThrough: ReadThrough,
    private readonly peeker: Peeker,
    private readonly refresher: Refresher,
    private readonly nested: NestedReads,
    private readonly scope: LoadScope,
    private readonly invalidations: InvalidationLog,
    private readonly clock: Clock,
    /** `false` when the cache is disabled or closed. */
    private readonly isCaching: () => boolean,
  ) {}

  /** The value. It may throw. */
  value(key: string, scope: string, policy: Policy, loader: Loader, args: readonly unknown[]): Promise<unknown> {
    const variant = this.keys.variantOf(scope, policy.partition);
    const entry = this.plainHit(key, variant, policy);
    if (entry) return Promise.resolve(entry.take(policy.frozen));
    return Promise.resolve(this.read(key, variant, this.call(policy, loader, undefined, args), undefined, take));
  }

  /** The result, at once on an L1 hit. It may throw. */
  result(
    key: string,
    scope: string,
    policy: Policy,
    loader: Loader,
    args: readonly unknown[],
  ): CacheResult | Promise<CacheResult> {
    const variant = this.keys.variantOf(scope, policy.partition);
    const entry = this.plainHit(key, variant, policy);
    if (entry) return new EntryResult('HIT', entry, policy.frozen, this.clock);
    return this.read(key, variant, this.call(policy, loader, undefined, args), undefined, asResult);
  }

  /** One value for each id. */
  async values(
    ids: readonly unknown[],
    keyOf: (id: never) => string,
    scope: string,
    policy: Policy,
    loader: BatchLoader,
    rest: readonly unknown[],
  ): Promise<unknown[]> {
    if (ids.length > MOST_IDS) {
      const limit = `A batch takes at most ${MOST_IDS} ids, but "${policy.name}" was given ${ids.length}. Split it.`;
      throw new CacheGuardError('INVALID_USAGE', limit);
    }
    const keys = ids.map((id) => checkedName(keyOf(id as never), 'getOrLoadMany'));
    const call = this.call(policy, undefined, loader, rest);
    if (ids.length === 0) return [];
    if (this.isBypassed(policy)) {
      const wanted = [...ids];
      const load = (): Promise<unknown[]> => loadBatchDirectly(call, wanted);
      return this.bypass(keys, wanted, call, load, (values, index) => values[index]);
    }

    const variant = this.keys.variantOf(scope, policy.partition);
    const values = new Array<unknown>(ids.length);
    const pending: Promise<unknown>[] = [];
    try {
      keys.forEach((key, index) => {
        const entry = this.plainHit(key, variant, policy);
        if (entry) return void (values[index] = valueIfFound(entry, policy));
        const taking = this.read(
          key,
          variant,
          call,
          ids[index],
          (result) => void (values[index] = takeIfFound(result)),
        );
        if (taking) pending.push(taking);
      });
    } finally {
      // Also if one read threw at once, so that the others' errors are not left unhandled.
      if (pending.length > 0) await Promise.all(pending);
    }
    return values;
  }

  /** The value if there is one, without loading. */
  async get(key: string, policy: Policy): Promise<unknown> {
    const variant = this.keys.variantOf('', policy.partition);
    let entry = this.plainHit(key, variant, policy);
    if (!entry && variant !== undefined) {
      const call = new CacheCall(policy, undefined, undefined, NO_ARGS);
      if (this.isBypassed(policy)) return this.bypass([key], NO_ARGS, call, findNothing, findNothing);
      entry = await this.peeker.peek(this.request(key, variant, call, undefined));
    }
    return entry && valueIfFound(entry, policy);
  }

  /** A fresh L1 entry that needs nothing but to be counted and handed over. Making a request would double its cost. */
  hit(id: string, policy: Policy): Entry | undefined {
    const isPlain = policy.strategy === 'refresh-ahead' ? this.isPlanned : this.isTopLevel;
    const entry = this.local.hit(id, isPlain);
    if (entry) policy.group.counters.memoryHits++;
    return entry;
  }

  private plainHit(key: string, variant: string | undefined, policy: Policy): Entry | undefined {
    return variant === undefined || !policy.memory ? undefined : this.hit(this.keys.id(key, variant), policy);
  }

  private readonly isTopLevel = (): boolean => this.scope.isTopLevel;
  private readonly isPlanned = (entry: Entry): boolean => this.scope.isTopLevel && this.refresher.hasPlanned(entry);

  private read<T>(
    key: string,
    variant: string | undefined,
    call: CacheCall,
    id: unknown,
    deliver: Deliver<T>,
  ): T | Promise<T> {
    if (this.isBypassed(call.policy))
      return this.bypass([key], NO_ARGS, call, () => loadDirectly(call), take).then(deliver);
    const request = this.request(key, variant, call, id);
    if (variant !== undefined) return this.readThrough.read(request, deliver);
    call.policy.group.counters.misses++;
    return this.readThrough.readAlone(request).then(deliver);
  }

  private call(
    policy: Policy,
    loader: Loader | undefined,
    batchLoader: BatchLoader | undefined,
    args: readonly unknown[],
  ): CacheCall {
    const partition = this.keys.partitionOf(policy.partition);
    return new CacheCall(policy, loader, batchLoader, args, partition && boundKey(partition));
  }

  private request(key: string, variant: string | undefined, call: CacheCall, id: unknown): ReadRequest {
    const { policy } = call;
    const parent = this.scope.parent();
    // A read that must see even what has not been announced counts as later than every fill under way.
    const askedAt =
      isStrict(policy, parent) || policy.bloom ? this.invalidations.advance() : this.invalidations.position;
    return new ReadRequest(this.keys.of(key, variant), call, id, parent, askedAt, this.clock.now());
  }

  /** A transaction sees rows that nobody else may, and holds a connection, so its reads neither share nor queue. */
  private isBypassed({ transactional }: Policy): boolean {
    return !this.isCaching() || (transactional && this.scope.transaction() !== undefined);
  }

  /** Reads past the cache. A loader that does so in a transaction of its own still depends on the keys and their tags. */
  private bypass<T>(
    keys: readonly string[],
    ids: readonly unknown[],
    call: CacheCall,
    load: () => Promise<T>,
    valueOf: (loaded: T, index: number) => unknown,
  ): Promise<T> {
    if (!this.scope.parent() || !this.isCaching()) return load();
    call.holdArguments();
    // An invalidation reaches every variant of a key, so the plain one stands for them.
    const requests = keys.map((key, index) => this.request(key, '', call, ids[index]));
    return this.nested.reportDirect(requests, load, valueOf);
  }
}

async function findNothing(): Promise<undefined> {}

async function loadDirectly(call: CacheCall): Promise<CacheResult> {
  const context = new LoaderContext(false);
  return new OwnResult(await call.loader!(context, call.args), undefined, context.notes);
}

async function loadBatchDirectly(call: CacheCall, ids: readonly unknown[]): Promise<unknown[]> {
  const wanted = ids.map((id) => ({ id }));
  const loaded = (await callLoader(call, wanted, new LoaderContext(false))) as Map<unknown, unknown>;
  return ids.map((id) => loaded.get(id));
}

function take(result: CacheResult): unknown {
  return result.take();
}

function takeIfFound(result: CacheResult): unknown {
  return result instanceof EntryResult && result.isNotFound ? undefined : result.take();
}

function valueIfFound(entry: Entry, { frozen }: Policy): unknown {
  return entry.thrown ? undefined : entry.take(frozen);
}
