import { checkListSize } from '../../support/rules.js';
import type { Singleflight } from '../load/singleflight.js';
import { checkedName } from '../model/cache-key.js';
import { CacheResult, type Deliver } from '../model/cache-result.js';
import type { Entry } from '../model/entry.js';
import { LoadContext } from '../model/parent-load.js';
import {
  CacheCall,
  isStrict,
  NO_ARGS,
  ReadRequest,
  type BatchLoader,
  type CallOptions,
  type Loader,
  type RequestSource,
} from '../model/request.js';
import type { Policy } from '../policy/policy.js';
import type { CacheState } from '../state.js';
import type { ReadThrough } from './read-through.js';
import type { Place } from './variants.js';

/** How many ids of a batch are read and loaded together. Each takes 4 KB meanwhile. */
const ROUND_SIZE = 20_000;
/** How many keys `getMany` reads at once. A read under way takes far more memory than most values. */
const MOST_GETS = 2000;

/** Where every read begins. A plain hit in L1 ends here; any other read becomes a request for {@link ReadThrough}. */
export class Reader {
  constructor(
    private readonly state: CacheState,
    private readonly readThrough: ReadThrough,
    private readonly singleflight: Singleflight,
  ) {}

  /** The cached value, or else the loader's. `scope` names who shares the entry, as a route's user does; `''` is everybody. */
  value(
    name: string,
    scope: string,
    policy: Policy,
    loader: Loader,
    args: readonly unknown[],
    options?: CallOptions,
  ): Promise<unknown> {
    try {
      const key = checkedName(name, policy.name);
      const partition = this.state.keys.partitionOf(policy.partition);
      const place = this.tryPlainHit(key, scope, partition, policy, options?.request);
      if (place.hit) return Promise.resolve(place.hit.take(policy.frozen));
      const call = this.callOf(policy, loader, undefined, args, partition, options);
      return this.read(key, place.scope, call, undefined, options, take);
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /** The same with its status and age, for a route. It is synchronous on a plain hit, and it may throw. */
  result(
    name: string,
    scope: string,
    policy: Policy,
    loader: Loader,
    args: readonly unknown[],
    options: CallOptions,
  ): CacheResult | Promise<CacheResult> {
    const key = checkedName(name, policy.name);
    const partition = this.state.keys.partitionOf(policy.partition);
    const place = this.tryPlainHit(key, scope, partition, policy, options.request);
    if (place.hit) return CacheResult.of(place.hit, 'HIT', place.id, policy, this.state.clock.now());
    const call = this.callOf(policy, loader, undefined, args, partition, options);
    return this.read(key, place.scope, call, undefined, options, (result) => result);
  }

  /** One value for each id. `tags`, `fallback` and `bloom` are given the id and then `rest`. */
  async values(
    ids: readonly unknown[],
    keyOf: (id: never) => string,
    scope: string,
    policy: Policy,
    loader: BatchLoader,
    rest = NO_ARGS,
    options?: CallOptions,
  ): Promise<unknown[]> {
    checkListSize(ids.length, `"${policy.name}"`);
    const keys = ids.map((id) => checkedName(keyOf(id as never), 'getOrLoadMany'));
    const call = this.callOf(policy, undefined, loader, rest, this.state.keys.partitionOf(policy.partition), options);
    if (ids.length > ROUND_SIZE) call.holdArguments();
    const [wanted, rounds] = [[...ids], [] as unknown[][]];
    for (let from = 0, to = ROUND_SIZE; from < wanted.length; from = to, to += ROUND_SIZE) {
      rounds.push(await this.round(wanted.slice(from, to), keys.slice(from, to), scope, call, options));
    }
    return rounds.length === 1 ? rounds[0]! : rounds.flat();
  }

  /** The value if there is one, without loading. */
  async get(key: string, policy: Policy, partition: string | undefined): Promise<unknown> {
    const place = this.tryPlainHit(key, '', partition, policy, undefined);
    let entry = place.hit;
    if (!entry) {
      const call = this.callOf(policy, undefined, undefined, NO_ARGS, partition, undefined);
      const written = this.state.ownWrites.pending();
      if (written) await written;
      const request = this.requestOf(key, place.scope, call);
      if (this.bypassOf(policy)) await this.bypass([key], NO_ARGS, call, async () => []);
      else if (request.isAlone) this.state.bypassed(policy, 'partition', call.explain, key);
      else entry = await this.readThrough.peek(request);
    }
    const value = entry && valueIfFound(entry, policy);
    if (value === undefined) this.state.cacheAside.missed(key);
    return value;
  }

  /** `get` for many keys, all in the partition that the caller has now. */
  async getMany(wanted: readonly { key: string; policy: Policy }[]): Promise<unknown[]> {
    const partitions = wanted.map(({ policy }) => this.state.keys.partitionOf(policy.partition));
    const values: unknown[] = [];
    for (let from = 0; from < wanted.length; from += MOST_GETS) {
      const some = wanted.slice(from, from + MOST_GETS);
      values.push(
        ...(await Promise.all(some.map(({ key, policy }, at) => this.get(key, policy, partitions[from + at])))),
      );
    }
    return values;
  }

  /** The id in L1 that the key has in the caller's partition; `undefined` if the caller lacks a partition. */
  idOf(name: string, policy: Policy): string | undefined {
    const { keys } = this.state;
    const variant = keys.variantOf('', policy.partition);
    return variant === undefined ? undefined : keys.id(checkedName(name, policy.name), variant);
  }

  /** Counts and returns the entry with this id, if it is a plain hit. The caller must know that it suits them. */
  hit(id: string, policy: Policy): Entry | undefined {
    const entry = this.state.local.fresh(id);
    return entry && this.isPlain(entry, policy) ? count(entry, policy) : undefined;
  }

  /** A transaction sees rows that nobody else may, and holds a connection, so its reads neither share nor queue. */
  bypassOf({ transactional }: Policy): 'disabled' | 'transaction' | undefined {
    if (!this.state.isCaching) return 'disabled';
    return transactional && this.state.scope.transaction() !== undefined ? 'transaction' : undefined;
  }

  /** The request of a call that has no arguments. */
  requestFor(key: string, policy: Policy, loader: Loader): ReadRequest {
    const partition = this.state.keys.partitionOf(policy.partition);
    return this.requestOf(key, '', this.callOf(policy, loader, undefined, NO_ARGS, partition, undefined));
  }

  /** The caller's place in L1. A plain hit there is counted and returned with no request, which would double its cost. */
  private tryPlainHit(
    key: string,
    scope: string,
    partition: string | undefined,
    policy: Policy,
    request: RequestSource | undefined,
  ): Place & { hit: Entry | undefined } {
    const { keys, local, explains, ownWrites } = this.state;
    const variant = keys.variantIn(partition, scope, policy.partition);
    if (variant === undefined || !policy.memory) return { scope, id: '', hit: undefined };
    let id = keys.id(key, variant);
    let entry = local.fresh(id);
    if (entry === undefined || entry.notes !== undefined) {
      // The key may have variants. The notes of its first entry, fresh or not, list what sets callers apart.
      const place = this.readThrough.variants.locate(key, { scope, id }, partition, policy, request);
      if (!place) return { scope, id, hit: undefined };
      if (place.id !== id) entry = local.fresh(place.id);
      ({ scope, id } = place);
    }
    const isHit = entry !== undefined && !explains && !ownWrites.arePending && this.isPlain(entry, policy);
    return { scope, id, hit: isHit ? count(entry!, policy) : undefined };
  }

  /** Whether a fresh entry needs no more than to be handed over. */
  private isPlain(entry: Entry, policy: Policy): boolean {
    return (
      // A loader must note what it reads, and a transaction bypasses the cache.
      this.state.scope.isTopLevel &&
      // A value that was written, not loaded, has skipped the checks that its loader makes of the caller.
      (entry.loadMs > 0 || entry.notesFor(policy.group) === entry.notes) &&
      (policy.strategy !== 'refresh-ahead' || this.readThrough.refresher.hasPlanned(entry)) &&
      (policy.verify === 0 || this.readThrough.verifier.skips(policy))
    );
  }

  /** Reads ids together, with one call of the loader for those that miss. */
  private round(
    ids: readonly unknown[],
    keys: readonly string[],
    scope: string,
    call: CacheCall,
    options: CallOptions | undefined,
  ): unknown[] | Promise<unknown[]> {
    const { policy } = call;
    if (this.bypassOf(policy)) {
      return this.bypass(keys, ids, call, async () => {
        const loaded = await call.load(
          new LoadContext(false),
          ids.map((id) => ({ id })),
        );
        return ids.map((id) => (loaded as Map<unknown, unknown>).get(id));
      });
    }
    const values = new Array<unknown>(ids.length);
    const pending: Promise<void>[] = [];
    try {
      keys.forEach((key, index) => {
        const place = this.tryPlainHit(key, scope, call.partition, policy, call.request);
        if (place.hit) return void (values[index] = valueIfFound(place.hit, policy));
        const deliver: Deliver<void> = (result) => void (values[index] = result.isNotFound ? undefined : result.take());
        pending.push(this.read(key, place.scope, call, ids[index], options, deliver));
      });
    } catch (error) {
      // Thrown from here, it would leave the errors of the reads that have begun unhandled.
      pending.push(Promise.reject(error));
    }
    return pending.length === 0 ? values : Promise.all(pending).then(() => values);
  }

  private read<T>(
    key: string,
    scope: string,
    call: CacheCall,
    id: unknown,
    options: CallOptions | undefined,
    deliver: Deliver<T>,
  ): Promise<T> {
    if (this.bypassOf(call.policy)) {
      const context = new LoadContext(false);
      const loading = this.bypass([key], NO_ARGS, call, async () => [await call.loader!(context, call.args)]);
      return loading.then(([value]) => deliver(CacheResult.own(value, context.notes)));
    }
    // A cached route begins its request, so it has written nothing.
    const written = options?.isRead ? undefined : this.state.ownWrites.pending();
    if (!written) return this.readThrough.read(this.requestOf(key, scope, call, id), deliver);
    call.holdArguments();
    return written.then(() => this.readThrough.read(this.requestOf(key, scope, call, id), deliver));
  }

  /** Reads past the cache. A loader that does so in a transaction of its own still depends on the keys and their tags. */
  private bypass(
    keys: readonly string[],
    ids: readonly unknown[],
    call: CacheCall,
    load: () => Promise<unknown[]>,
  ): Promise<unknown[]> {
    const reason = this.bypassOf(call.policy)!;
    for (const key of keys) this.state.bypassed(call.policy, reason, call.explain, key);
    if (!this.state.scope.builder() || reason === 'disabled') return load();
    call.holdArguments();
    // An invalidation reaches every variant of a key, so the plain one stands for them.
    const requests = keys.map((key, index) => this.requestOf(key, '', call, ids[index]));
    return this.singleflight.nested.reportDirect(requests, load);
  }

  private callOf(
    policy: Policy,
    loader: Loader | undefined,
    batchLoader: BatchLoader | undefined,
    args: readonly unknown[],
    partition: string | undefined,
    options: CallOptions | undefined,
  ): CacheCall {
    const explain = options?.explain ?? this.state.explainInLog(policy);
    const mayWrite = policy.transactional && !policy.frozen && !options?.isRead && this.state.scope.unit()?.mayWrite;
    return new CacheCall(policy, loader, batchLoader, args, partition, explain, options?.request, mayWrite);
  }

  /** The request for one of the call's entries. `id` is its id in a batch. */
  private requestOf(key: string, scope: string, call: CacheCall, id?: unknown): ReadRequest {
    const { keys, invalidations, clock } = this.state;
    const { policy, partition } = call;
    const parent = this.state.scope.builder();
    // A read that must see even what has not been announced counts as later than every fill under way.
    const askedAt = isStrict(policy, parent) || policy.bloom ? invalidations.advance() : invalidations.position;
    const cacheKey = keys.ofCaller(key, scope, partition, policy.partition);
    return new ReadRequest(cacheKey, scope, call, id, parent, askedAt, clock.now());
  }
}

function count(hit: Entry, policy: Policy): Entry {
  policy.group.counters.memoryHits++;
  hit.hits++;
  return hit;
}

function take(result: CacheResult): unknown {
  return result.take();
}

function valueIfFound(entry: Entry, { frozen }: Policy): unknown {
  return entry.thrown ? undefined : entry.take(frozen);
}
