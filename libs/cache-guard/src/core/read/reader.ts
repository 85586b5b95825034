import type { Clock } from '../../support/clock.js';
import { checkListSize } from '../../support/rules.js';
import { callLoader } from '../load/call-loader.js';
import type { LoadScope } from '../load/load-scope.js';
import { LoaderContext } from '../load/loader-context.js';
import { checkedName, type CacheKeys } from '../model/cache-key.js';
import { EntryResult, OwnResult, type CacheResult } from '../model/cache-result.js';
import {
  NO_ARGS,
  type CacheCall,
  type CallOptions,
  type RequestSource,
  type BatchLoader,
  type Loader,
} from '../model/request.js';
import type { Entry } from '../model/entry.js';
import type { Policy } from '../policy/policy.js';
import type { LocalTier } from '../tiers/local-tier.js';
import type { OwnWrites } from '../load/own-writes.js';
import type { CacheAside } from '../write/cache-aside.js';
import type { NestedReads } from './nested-reads.js';
import type { Peeker } from './peeker.js';
import { asResult, type Deliver, type ReadThrough } from './read-through.js';
import type { Refresher } from './refresher.js';
import type { Requests } from './requests.js';
import type { Place, Variants } from './variants.js';
import type { Verifier } from './verifier.js';

/** How many ids of a batch are read and loaded together. Each takes 4 KB meanwhile. */
const ROUND_SIZE = 20_000;

/** Turns calls into read requests: for a value, for a route's result, for a batch and for `get`. */
export class Reader {
  constructor(
    private readonly keys: CacheKeys,
    private readonly local: LocalTier,
    private readonly variants: Variants,
    private readonly readThrough: ReadThrough,
    private readonly peeker: Peeker,
    private readonly refresher: Refresher,
    private readonly verifier: Verifier,
    private readonly nested: NestedReads,
    private readonly scope: LoadScope,
    private readonly requests: Requests,
    private readonly aside: CacheAside,
    private readonly ownWrites: OwnWrites,
    private readonly clock: Clock,
  ) {}

  /** The value. It may throw. */
  value(
    key: string,
    scope: string,
    policy: Policy,
    loader: Loader,
    args: readonly unknown[],
    options?: CallOptions,
  ): Promise<unknown> {
    const hit = this.inMemory(key, scope, this.keys.partitionOf(policy.partition), policy, options?.request);
    if (hit.entry) return Promise.resolve(hit.entry.take(policy.frozen));
    const call = this.requests.call(policy, loader, undefined, args, options);
    return Promise.resolve(this.read(key, hit.scope, call, undefined, take));
  }

  /** The result, at once on an L1 hit. It may throw. */
  result(
    key: string,
    scope: string,
    policy: Policy,
    loader: Loader,
    args: readonly unknown[],
    options: CallOptions,
  ): CacheResult | Promise<CacheResult> {
    const hit = this.inMemory(key, scope, this.keys.partitionOf(policy.partition), policy, options.request);
    if (hit.entry) return new EntryResult('HIT', hit.id, hit.entry, policy.frozen, this.clock);
    return this.read(key, hit.scope, this.requests.call(policy, loader, undefined, args, options), undefined, asResult);
  }

  /** One value for each id. */
  async values(
    ids: readonly unknown[],
    keyOf: (id: never) => string,
    scope: string,
    policy: Policy,
    loader: BatchLoader,
    rest: readonly unknown[],
    options?: CallOptions,
  ): Promise<unknown[]> {
    checkListSize(ids.length, `"${policy.name}"`);
    const keys = ids.map((id) => checkedName(keyOf(id as never), 'getOrLoadMany'));
    const call = this.requests.call(policy, undefined, loader, rest, options);
    if (ids.length === 0) return [];
    if (ids.length <= ROUND_SIZE) return this.round(ids, keys, scope, call);
    call.holdArguments();
    const [wanted, rounds] = [[...ids], [] as unknown[][]];
    for (let from = 0; from < wanted.length; from += ROUND_SIZE) {
      const to = from + ROUND_SIZE;
      rounds.push(await this.round(wanted.slice(from, to), keys.slice(from, to), scope, call));
    }
    return rounds.flat();
  }

  /** Reads ids together, with one call of the loader for those that miss. */
  private async round(ids: readonly unknown[], keys: string[], scope: string, call: CacheCall): Promise<unknown[]> {
    const { policy } = call;
    if (this.requests.bypassOf(policy)) {
      const wanted = [...ids];
      const load = (): Promise<unknown[]> => loadBatchDirectly(call, wanted);
      return this.bypass(keys, wanted, call, load, (values, index) => values[index]);
    }

    const values = new Array<unknown>(ids.length);
    const pending: Promise<unknown>[] = [];
    try {
      keys.forEach((key, index) => {
        const hit = this.inMemory(key, scope, call.partition, policy, call.request);
        if (hit.entry) return void (values[index] = valueIfFound(hit.entry, policy));
        const deliver: Deliver<void> = (result) => void (values[index] = takeIfFound(result));
        const taking = this.read(key, hit.scope, call, ids[index], deliver);
        if (taking) pending.push(taking);
      });
    } finally {
      // Also if one read threw at once, so that the others' errors are not left unhandled.
      if (pending.length > 0) await Promise.all(pending);
    }
    return values;
  }

  /** The value if there is one, without loading. It may throw. */
  get(key: string, policy: Policy): Promise<unknown> {
    return this.peek(key, this.keys.partitionOf(policy.partition), policy, undefined);
  }

  /** A `get` to be run later, in the partition that the caller has now. */
  prepareGet(key: string, policy: Policy): () => Promise<unknown> {
    const call = this.requests.call(policy, undefined, undefined, NO_ARGS);
    return () => this.peek(key, call.partition, policy, call);
  }

  private async peek(
    key: string,
    partition: string | undefined,
    policy: Policy,
    call: CacheCall | undefined,
  ): Promise<unknown> {
    const hit = this.inMemory(key, '', partition, policy, undefined);
    let { entry } = hit;
    if (!entry) {
      call ??= this.requests.call(policy, undefined, undefined, NO_ARGS);
      const written = this.ownWrites.pending();
      if (written) await written;
      const request = this.requests.of(key, hit.scope, call);
      if (this.requests.bypassOf(policy)) await this.bypass([key], NO_ARGS, call, findNothing, findNothing);
      else if (request.cacheKey.cacheable) entry = await this.peeker.peek(request);
      else this.requests.bypassed(policy, 'partition', key);
    }
    const value = entry && valueIfFound(entry, policy);
    if (value === undefined) this.aside.missed(key);
    return value;
  }

  /** A fresh L1 entry that needs nothing but to be counted and handed over. Making a request would double its cost. */
  hit(id: string, policy: Policy): Entry | undefined {
    return count(this.local.hit(id, this.isPlain, policy, true), policy);
  }

  /** The caller's place as far as L1 can tell, with the entry there if that is a plain hit. */
  private inMemory(
    key: string,
    scope: string,
    partition: string | undefined,
    policy: Policy,
    request: RequestSource | undefined,
  ): Place & { entry: Entry | undefined } {
    const variant = this.keys.variantIn(partition, scope, policy.partition);
    if (variant === undefined || !policy.memory) return { scope, id: '', entry: undefined };
    const id = this.keys.id(key, variant);
    const entry = this.local.hit(id, this.isReady, policy);
    if (entry) return { scope, id, entry: count(entry, policy) };
    const place = this.variants.locate(key, { scope, id }, partition, policy, request);
    if (!place) return { scope, id, entry: undefined };
    return {
      scope: place.scope,
      id: place.id,
      entry: count(this.local.hit(place.id, this.isReady, policy, true), policy),
    };
  }

  /** An explained hit needs a request, but eviction must still count the use. */
  private readonly isReady = (entry: Entry, policy: Policy): boolean =>
    !this.requests.explains && !this.ownWrites.arePending && this.isPlain(entry, policy);

  /** Whether a fresh entry needs no more than to be handed over. */
  private readonly isPlain = (entry: Entry, policy: Policy): boolean =>
    this.scope.isTopLevel &&
    (entry.loadMs > 0 || entry.notesFor(policy.group) === entry.notes) &&
    (policy.strategy !== 'refresh-ahead' || this.refresher.hasPlanned(entry)) &&
    (policy.verify === 0 || this.verifier.skips(policy));

  private read<T>(key: string, scope: string, call: CacheCall, id: unknown, deliver: Deliver<T>): T | Promise<T> {
    if (this.requests.bypassOf(call.policy))
      return this.bypass([key], NO_ARGS, call, () => loadDirectly(call), take).then(deliver);
    // A cached route begins its request, so it has written nothing.
    const written = call.isRead ? undefined : this.ownWrites.pending();
    if (!written) return this.readCached(key, scope, call, id, deliver);
    call.holdArguments();
    return written.then(() => this.readCached(key, scope, call, id, deliver));
  }

  private readCached<T>(key: string, scope: string, call: CacheCall, id: unknown, deliver: Deliver<T>): T | Promise<T> {
    const request = this.requests.of(key, scope, call, id);
    if (request.cacheKey.cacheable) return this.readThrough.read(request, deliver);
    this.requests.missedWithoutPartition(request);
    return this.readThrough.readAlone(request).then(deliver);
  }

  /** Reads past the cache. A loader that does so in a transaction of its own still depends on the keys and their tags. */
  private bypass<T>(
    keys: readonly string[],
    ids: readonly unknown[],
    call: CacheCall,
    load: () => Promise<T>,
    valueOf: (loaded: T, index: number) => unknown,
  ): Promise<T> {
    const reason = this.requests.bypassOf(call.policy)!;
    for (const key of keys) this.requests.bypassed(call.policy, reason, key, call.explain);
    if (!this.scope.builder() || reason === 'disabled') return load();
    call.holdArguments();
    // An invalidation reaches every variant of a key, so the plain one stands for them.
    const requests = keys.map((key, index) => this.requests.of(key, '', call, ids[index]));
    return this.nested.reportDirect(requests, load, valueOf);
  }
}

function count(hit: Entry | undefined, policy: Policy): Entry | undefined {
  if (hit) policy.group.counters.memoryHits++;
  return hit;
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
