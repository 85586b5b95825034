import { inputsIn } from '../../inputs/inputs.js';
import { isRefusal } from '../../support/errors.js';
import type { Failed, Fill, Loaded, Outcome } from '../load/fill.js';
import type { Singleflight } from '../load/singleflight.js';
import { CacheResult, type Deliver } from '../model/cache-result.js';
import type { Entry } from '../model/entry.js';
import type { ReadRequest } from '../model/request.js';
import type { CacheState } from '../state.js';
import type { Invalidator } from '../write/invalidator.js';
import { describe, explainMiss } from './explain.js';
import { OutageReloads } from './outage-reloads.js';
import { Refresher } from './refresher.js';
import { StaleFallback } from './stale-fallback.js';
import { Variants } from './variants.js';
import { Verifier } from './verifier.js';

/** How often a caller loads again after somebody else's error. A source that hangs must not be tried once for each. */
const MOST_RETRIES = { caller: Infinity, unknown: 3, deadline: 1, batch: 2 };

/** The first half of a read, which each caller goes through under its own policy. A `Flight` is the second half. */
export class ReadThrough {
  readonly variants: Variants;
  readonly refresher: Refresher;
  readonly verifier: Verifier;
  readonly fallback: StaleFallback;
  private readonly reloads: OutageReloads;

  constructor(
    private readonly state: CacheState,
    private readonly singleflight: Singleflight,
    invalidator: Invalidator,
  ) {
    this.variants = new Variants(state);
    this.refresher = new Refresher(state, singleflight);
    this.verifier = new Verifier(state, singleflight, invalidator);
    this.fallback = new StaleFallback(state, singleflight, this.variants);
    this.reloads = new OutageReloads(state, singleflight);
  }

  /**
   * One caller's read, from L1 to its answer. It begins again if what it finds is not for this caller.
   *
   * It is not async, so it may throw as well as reject. An async function would add half to the memory of each caller
   * that waits, and a stampede has thousands.
   */
  read<T>(request: ReadRequest, deliver: Deliver<T>): Promise<T> {
    const { state, singleflight, fallback } = this;
    if (!request.cacheKey.cacheable) countMissWithoutPartition(state, request);
    // A caller that can share nothing runs its own loader. Steps 2 and 6 send such callers back here.
    if (request.isAlone) return this.waitFor(singleflight.start(request, 'private'), request, deliver);

    // 1. After a freeze or an idle time, wait for the invalidations that went unheard. They count as older than
    //    this request, so that it gets no value which they have outdated.
    const confirming = state.lookups.confirming(request);
    if (confirming) {
      return confirming.then(() => {
        request.askedAt = state.invalidations.position;
        return this.read(request, deliver);
      });
    }

    // 2. The entry in L1, or else the load under way, may have read something in which this caller differs.
    const held = state.lookups.inMemory(request);
    const now = held ? state.clock.now() : 0;
    const entry = held && request.takes(held, now) ? held : undefined;
    const redirected = this.redirect(request, entry, singleflight.underWay(request.cacheKey.id));
    if (redirected) return this.read(redirected, deliver);

    // 3. L1 answers. But while Redis is away, an old entry is loaded again if its source has room.
    const reloading = entry && request.isFirstTry ? this.reloads.start(request, entry) : undefined;
    if (reloading) {
      request.isFirstTry = false;
      return reloading.then((fill) => (fill ? this.waitFor(fill, request, deliver) : this.read(request, deliver)));
    }
    if (entry) {
      if (request.parent) singleflight.nested.reportHit(request, entry);
      return Promise.resolve(deliver(this.serve(request, entry, now, 'memory')));
    }

    // 4. While the entry's loads keep failing, its stale value answers without another.
    if (request.isFirstTry && fallback.isBackingOff(request)) {
      request.isFirstTry = false;
      return fallback.inPlaceOfLoad(request).then((stale) => (stale ? deliver(stale) : this.read(request, deliver)));
    }

    // 5. Join the entry's fill, or start one. It asks Redis, and loads if it must.
    const fill = singleflight.join(request, 'read');
    explainMiss(state, request, fill);
    return this.waitFor(fill, request, deliver);
  }

  /** The rest of the read, once the fill has ended or a stale value has taken its place. */
  private waitFor<T>(fill: Fill, request: ReadRequest, deliver: Deliver<T>): Promise<T> {
    return this.fallback.orStale(this.singleflight.wait(fill, request), fill, request).then((outcome) => {
      if (outcome instanceof CacheResult) return deliver(outcome);

      // 6. The outcome may be another caller's alone, or too old for this one.
      const again = request.isAlone ? undefined : this.recheck(request, fill, outcome);
      if (again) return this.read(again, deliver);

      // 7. Answer.
      if (request.parent) this.singleflight.nested.report(request, fill, outcome);
      if (outcome.kind === 'failed') return this.fallback.afterFailure(request, outcome.error).then(deliver);
      if (outcome.kind === 'filtered') return absent(request).then(deliver);
      if (outcome.kind === 'loaded') return deliver(this.fromLoad(request, fill, outcome));
      // Redis had the entry: at once, or after a wait for another instance's load.
      if (!fill.missed) return deliver(this.serve(request, outcome.entry!, outcome.at, 'redis'));
      return deliver(CacheResult.of(outcome.entry!, 'MISS', request.cacheKey.id, request.policy, outcome.at));
    });
  }

  /** The read of `get`: the entry, unless it has expired. It never loads. */
  async peek(request: ReadRequest): Promise<Entry | undefined> {
    const { lookups, clock } = this.state;
    const { cacheKey, policy, parent, call } = request;
    for (let confirming; (confirming = lookups.confirming(request));) await confirming;
    const held = lookups.inMemory(request);
    const isFreshInMemory = held !== undefined && clock.now() < held.freshUntil;
    let entry = isFreshInMemory ? held : ((await this.singleflight.peek(request)) ?? held);

    const own = this.variants.select(request, entry?.notes);
    if (own && own !== request) return this.peek(own);
    if (entry && (!own || request.mustLoad(entry) || this.reloads.withholds(request, entry))) entry = undefined;

    const now = clock.now();
    if (!entry || (!isFreshInMemory && now >= entry.expiresAt)) {
      policy.group.counters.misses++;
      call.explain?.({ fwd: entry ? 'stale' : 'miss', detail: entry ? 'expired' : 'absent', key: cacheKey.key });
      return undefined;
    }
    const counter = isFreshInMemory ? 'memoryHits' : now < entry.freshUntil ? 'redisHits' : 'staleHits';
    policy.group.counters[counter]++;
    if (counter === 'staleHits') this.singleflight.nested.reportStale(request, entry);
    if (isFreshInMemory) entry.hits++;
    if (isFreshInMemory && parent) this.singleflight.nested.reportHit(request, entry);
    call.explain?.({ tier: entry === held ? 'memory' : 'redis', ...describe(entry, now), key: cacheKey.key });
    return entry;
  }

  /**
   * What the caller must ask instead, if the entry, or without one the fill's load, is not for them: its own variant
   * of the key, or its own loader.
   */
  private redirect(request: ReadRequest, entry: Entry | undefined, fill: Fill | undefined): ReadRequest | undefined {
    if (!entry && !fill) return undefined;
    const { policy, cacheKey, call } = request;
    if (entry?.notes && entry.loadMs > 0) policy.group.noteInputs(inputsIn(entry.notes), false);
    const own = this.variants.select(request, entry ? entry.notesFor(policy.group) : fill!.notesSoFar);
    if (own && own !== request) return own;
    if (own && !(entry && request.mustLoad(entry))) return undefined;
    this.state.bypassed(policy, own ? 'entities' : 'context', call.explain, cacheKey.key);
    request.isAlone = true;
    return request;
  }

  /** What the caller must ask next, if it may not have the fill's outcome. */
  private recheck(request: ReadRequest, fill: Fill, outcome: Outcome): ReadRequest | undefined {
    const isOwn = fill.request === request;
    const redirected = outcome.kind === 'lookup' || !isOwn ? this.redirect(request, outcome.entry, fill) : undefined;
    if (redirected || isOwn) return redirected;

    const othersFault = faultOf(request, fill, outcome);
    if (othersFault && request.retries < MOST_RETRIES[othersFault]) {
      request.retries++;
      return request;
    }
    if (outcome.kind === 'failed') return outcome.isPrivate ? alone(request) : undefined;
    if (othersFault === 'batch') return alone(request);

    // Whatever it finds or loads now is read after it asked, so it comes too late only once.
    if (this.cameTooLate(request, fill, outcome)) return request;
    const isUnprovable = this.singleflight.nested.isUnprovable(request, fill, outcome);
    switch (outcome.kind) {
      case 'loaded':
        if (fill.load!.context.isPrivate || isUnprovable) return alone(request);
        return outcome.thrown || outcome.entry ? undefined : alone(request);
      case 'filtered':
        // Two callers of one key who name one filter mean the same id.
        return isUnprovable || request.policy.bloom?.name !== fill.request.policy.bloom!.name ? request : undefined;
      case 'lookup':
        // The fill may have followed another policy, which takes a stale value.
        return fill.missed || request.takes(outcome.entry!, outcome.at) ? undefined : request;
    }
  }

  /**
   * Whether an invalidation came, or may have come, between the reading of the value and the request:
   *
   * 1. A loader reads the row.
   * 2. The row is changed, and a tag that only the result will reveal is invalidated.
   * 3. A caller who knows of that change joins the load. It must not get the old row.
   */
  private cameTooLate(request: ReadRequest, fill: Fill, outcome: Exclude<Outcome, Failed>): boolean {
    const joinedLater = request.askedAt > outcome.since;
    // An addition to a filter is not announced, and neither, in time for a strict read, is an invalidation.
    if (outcome.kind === 'filtered') return joinedLater;
    if (!request.isStrict || !this.state.lookups.isAvailable) return joinedLater && !outcome.current;
    const mayHaveReadMemory = outcome.kind === 'loaded' && outcome.proof && !fill.request.isStrict;
    return joinedLater || Boolean(mayHaveReadMemory);
  }

  /** An entry that the request takes, as a hit. The strategies differ only here. */
  private serve(request: ReadRequest, entry: Entry, now: number, tier: 'memory' | 'redis'): CacheResult {
    const { policy, cacheKey, call } = request;
    const isFresh = now < entry.freshUntil;
    policy.group.counters[!isFresh ? 'staleHits' : tier === 'memory' ? 'memoryHits' : 'redisHits']++;
    entry.hits++;
    if (!isFresh) this.refresher.refresh(request, entry);
    else if (policy.strategy === 'refresh-ahead') this.refresher.refreshAhead(request, entry);
    if (isFresh && policy.verify > 0) this.verifier.sample(request, entry);
    call.explain?.({ tier, ...describe(entry, now), key: cacheKey.key });
    return CacheResult.of(entry, isFresh ? 'HIT' : 'STALE', cacheKey.id, policy, now);
  }

  /** The caller whose loader ran gets the very value, and the others a copy each. */
  private fromLoad(request: ReadRequest, fill: Fill, loaded: Loaded): CacheResult {
    const { value, thrown, notFound, entry, notes, stale } = loaded;
    const { policy, cacheKey, call } = request;
    if (thrown) {
      const isMissingId = call.batchLoader && !fill.request.call.batchLoader && notFound;
      if (isMissingId) return CacheResult.own(undefined);
      throw value;
    }
    const needsCopy = entry && (policy.frozen || fill.request !== request);
    if (stale) return CacheResult.standIn(needsCopy ? entry.take(policy.frozen) : value, notes);
    if (needsCopy) return CacheResult.of(entry, 'MISS', cacheKey.id, policy, entry.bornAt);
    return CacheResult.own(value, notes, entry?.snapshot, cacheKey.id);
  }
}

/** Counts and explains a load for a caller that needs a partition and has none. */
export function countMissWithoutPartition(state: CacheState, { policy, cacheKey, call }: ReadRequest): void {
  policy.group.counters.misses++;
  state.bypassed(policy, 'partition', call.explain, cacheKey.key);
}

/** For a caller that joined a load whose outcome it may not have. */
function alone(request: ReadRequest): ReadRequest {
  request.call.explain?.({ fwd: 'miss', detail: 'not-shared', stored: false, key: request.cacheKey.key });
  request.isAlone = true;
  return request;
}

/** Why an error may be none of this caller's business: another's signal ended the load, or another id of a batch did. */
function faultOf({ call }: ReadRequest, fill: Fill, outcome: Outcome): keyof typeof MOST_RETRIES | undefined {
  if (call === fill.request.call) return undefined;
  if (outcome.kind === 'failed' && outcome.abort) return outcome.abort;
  const threw = outcome.kind === 'failed' ? !isRefusal(outcome.error) : outcome.kind === 'loaded' && outcome.thrown;
  return threw && fill.load && fill.load.size > 1 ? 'batch' : undefined;
}

async function absent({ policy, call, args }: ReadRequest): Promise<CacheResult> {
  policy.group.counters.bloomRejections++;
  return CacheResult.own(call.batchLoader ? undefined : await policy.bloom!.absent?.(...args));
}
