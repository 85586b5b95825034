import { inputsIn } from '../../inputs/inputs.js';
import type { Clock } from '../../support/clock.js';
import { isRefusal } from '../../support/errors.js';
import type { Fill } from '../load/fill.js';
import type { Loaded, Outcome } from '../load/outcome.js';
import { EntryResult, OwnResult, StandInResult, type CacheResult } from '../model/cache-result.js';
import type { Entry } from '../model/entry.js';
import type { ReadRequest } from '../model/request.js';
import type { LocalTier } from '../tiers/local-tier.js';
import type { Lookups } from '../tiers/lookups.js';
import type { Explainer } from './explainer.js';
import type { NestedReads } from './nested-reads.js';
import type { OutageReloads } from './outage-reloads.js';
import type { Refresher } from './refresher.js';
import type { Requests } from './requests.js';
import type { Singleflight } from './singleflight.js';
import type { StaleFallback } from './stale-fallback.js';
import { SUITS, type Variants } from './variants.js';
import type { Verifier } from './verifier.js';

/** How often a caller loads again after somebody else's error. A source that hangs must not be tried once for each. */
const MOST_RETRIES = { caller: Infinity, unknown: 3, deadline: 1, batch: 2 };

/** Turns a result into what one kind of caller wants, such as the bare value. */
export type Deliver<T> = (result: CacheResult) => T;

/** A result, at once or later. */
type Eventual = CacheResult | Promise<CacheResult>;

/** For a caller that wants the result itself. */
export const asResult: Deliver<CacheResult> = (result) => result;

/** The first half of a read, which each caller goes through under its own policy. `Filler` is the second half. */
export class ReadThrough {
  constructor(
    private readonly local: LocalTier,
    private readonly lookups: Lookups,
    private readonly variants: Variants,
    private readonly requests: Requests,
    private readonly singleflight: Singleflight,
    private readonly refresher: Refresher,
    private readonly verifier: Verifier,
    private readonly reloads: OutageReloads,
    private readonly fallback: StaleFallback,
    private readonly nested: NestedReads,
    private readonly explainer: Explainer,
    private readonly clock: Clock,
  ) {}

  /** Answers at once from L1, or else when the entry's fill has ended. A caller that joins costs one `then`. */
  read<T>(request: ReadRequest, deliver: Deliver<T>, isFirstTry = true): T | Promise<T> {
    const confirming = this.lookups.confirming(request);
    if (confirming) return confirming.then(() => this.read(request, deliver, isFirstTry));
    const entry = this.inMemory(request);
    // Another caller's load is not waited for either, once it has read something that this caller lacks.
    const notes = entry ? entry.notes : this.singleflight.notesSoFar(request);
    const elsewhere = this.turnAway(request, notes, entry);
    if (elsewhere) return delivered(elsewhere, deliver);
    const reloading = entry && isFirstTry && this.local.isInDoubt(entry) && this.reload(request, entry);
    if (reloading) return reloading.then(deliver);
    const held = entry && this.serve(request, entry, this.clock.now(), 'memory');
    if (held && request.parent) this.nested.reportHit(request, entry);
    if (held) return deliver(held);
    if (isFirstTry && this.fallback.isBackingOff(request)) {
      return this.fallback
        .stale(request)
        .then((stale) => (stale ? deliver(stale) : this.read(request, deliver, false)));
    }

    const fill = this.singleflight.join(request, 'read');
    this.explainer.follow(request, fill);
    const outcome = this.singleflight.wait(fill, request);
    const { softTimeoutMs } = request.policy;
    if (softTimeoutMs !== undefined) {
      const result = outcome.then((ended) => this.conclude(request, fill, ended));
      return this.fallback.within(softTimeoutMs, request, result).then(deliver);
    }
    return outcome.then((ended) => delivered(this.conclude(request, fill, ended), deliver));
  }

  /** Loads for this caller alone, within the limits, and stores nothing. */
  readAlone(request: ReadRequest): Promise<CacheResult> {
    const fill = this.singleflight.alone(request, 'private');
    return this.singleflight.wait(fill, request).then((outcome) => this.resultOf(request, fill, outcome));
  }

  /** Loads again an entry that is in doubt. If that fails, is slow or finds no room, what L1 holds then answers. */
  private reload(request: ReadRequest, entry: Entry): Promise<CacheResult> | undefined {
    let fill: Fill | undefined;
    let outcome: Promise<Outcome>;
    const load = async (): Promise<Outcome> => {
      fill = this.singleflight.join(request, 'read');
      this.explainer.follow(request, fill);
      return (outcome = this.singleflight.wait(fill, request));
    };
    return this.reloads.run(request, entry, load)?.then((ended) => {
      if (!fill) return this.read(request, asResult, false);
      if ((ended && ended.kind !== 'failed') || !this.inMemory(request))
        return outcome.then((last) => this.conclude(request, fill!, last));
      if (ended) request.policy.group.logHidden('its value in memory is served', ended.error);
      request.call.markAnswered();
      return this.read(request, asResult, false);
    });
  }

  /** For a caller that joined a load whose outcome it may not have. */
  private readAgainAlone(request: ReadRequest): Promise<CacheResult> {
    this.explainer.notShared(request);
    return this.readAlone(request);
  }

  /** Sends the caller on if an entry or a load is not for it: to its own variant of the key, or to its own loader. */
  private turnAway(request: ReadRequest, notes: unknown, entry: Entry | undefined): Eventual | undefined {
    const { policy, cacheKey, call } = request;
    if (entry?.loadMs) policy.group.noteInputs(inputsIn(notes), false);
    const verdict = this.variants.judge(
      entry ? entry.notesFor(policy.group) : notes,
      request.scope,
      request.call.request,
    );
    if (typeof verdict === 'string') return this.read(this.requests.under(verdict, request), asResult);
    if (verdict === SUITS && !(entry && request.mustLoad(entry))) return undefined;
    this.requests.bypassed(policy, verdict === SUITS ? 'entities' : 'context', cacheKey.key, call.explain);
    return this.readAlone(request);
  }

  /** Decides whether one caller may have a fill's outcome. */
  private conclude(request: ReadRequest, fill: Fill, outcome: Outcome): Eventual {
    if (outcome.kind === 'lookup' || fill.request !== request) {
      const entry = 'entry' in outcome ? outcome.entry : undefined;
      const elsewhere = this.turnAway(request, entry ? entry.notes : fill.notesSoFar, entry);
      if (elsewhere) return elsewhere;
    }
    if (fill.request === request) {
      this.fallback.note(request, outcome);
      return this.resultOf(request, fill, outcome);
    }
    const othersFault = faultOf(request, fill, outcome);
    if (othersFault && request.retries < MOST_RETRIES[othersFault]) return this.read(request.retried(), asResult);
    if (outcome.kind === 'failed' ? !outcome.shareable : othersFault === 'batch') return this.readAgainAlone(request);
    if (outcome.kind === 'failed') return this.resultOf(request, fill, outcome);
    // Whatever it finds or loads now is read after it asked, so it comes too late only once.
    if (this.cameTooLate(request, fill, outcome)) return this.read(request, asResult);
    const isUnprovable = this.nested.isUnprovable(request, fill, outcome);
    if (outcome.kind === 'loaded' && (!outcome.shareable || isUnprovable)) return this.readAgainAlone(request);
    if (outcome.kind === 'filtered' && (!asksSameFilter(request, fill) || isUnprovable))
      return this.read(request, asResult);
    return this.resultOf(request, fill, outcome);
  }

  /**
   * Whether an invalidation came, or may have come, between the reading of the value and the request:
   *
   * 1. A loader reads the row.
   * 2. The row is changed, and a tag that only the result will reveal is invalidated.
   * 3. A caller who knows of that change joins the load. It must not get the old row.
   */
  private cameTooLate(request: ReadRequest, fill: Fill, outcome: Exclude<Outcome, { kind: 'failed' }>): boolean {
    const joinedLater = request.askedAt > outcome.since;
    // An addition to a filter is not announced, and neither, in time for a strict read, is an invalidation.
    if (outcome.kind === 'filtered') return joinedLater;
    if (!request.isStrict || !this.lookups.isAvailable) return joinedLater && !outcome.current;
    const mayHaveReadMemory = outcome.kind === 'loaded' && outcome.proof && !fill.request.isStrict;
    return joinedLater || Boolean(mayHaveReadMemory);
  }

  private resultOf(request: ReadRequest, fill: Fill, outcome: Outcome): Eventual {
    const { policy, parent } = request;
    if (outcome.kind === 'lookup' && !fill.missed) {
      const served = this.serve(request, outcome.entry!, outcome.at, 'redis');
      // The fill followed another policy, which takes a stale value.
      if (!served) return this.read(request, asResult);
      if (parent) this.nested.report(request, fill, outcome);
      return served;
    }
    if (parent) this.nested.report(request, fill, outcome);
    switch (outcome.kind) {
      case 'lookup':
        return new EntryResult('MISS', request.cacheKey.id, outcome.entry!, policy.frozen, this.clock);
      case 'loaded':
        return this.fromLoad(request, fill, outcome);
      case 'filtered':
        return absent(request);
      case 'failed':
        return this.fallback.afterFailure(request, outcome.error);
    }
  }

  /** The entry in L1, if the request's policy would take it as a hit. */
  private inMemory(request: ReadRequest): Entry | undefined {
    if (!request.policy.memory || (request.isStrict && this.lookups.isAvailable)) return undefined;
    const entry = this.local.peek(request.cacheKey.id);
    return entry && this.clock.now() < (request.takesStale ? entry.expiresAt : entry.freshUntil) ? entry : undefined;
  }

  /** The entry as a hit, if the request's policy takes it. The strategies differ only here. */
  private serve(request: ReadRequest, entry: Entry, now: number, tier: 'memory' | 'redis'): CacheResult | undefined {
    const { strategy, frozen, memory, group } = request.policy;
    const isFresh = now < entry.freshUntil;
    if (isFresh) {
      group.counters[tier === 'memory' ? 'memoryHits' : 'redisHits']++;
      if (strategy === 'refresh-ahead') this.refresher.refreshAhead(request, entry);
      if (request.policy.verify > 0) this.verifier.sample(request, entry);
    } else if (request.takesStale && now < entry.expiresAt) {
      group.counters.staleHits++;
      this.refresher.refresh(request, entry);
    } else {
      return undefined;
    }
    if (memory) this.local.countHit(request.cacheKey.id);
    this.explainer.hit(request, entry, tier);
    return new EntryResult(isFresh ? 'HIT' : 'STALE', request.cacheKey.id, entry, frozen, this.clock);
  }

  private fromLoad(request: ReadRequest, fill: Fill, loaded: Loaded): CacheResult {
    const { value, thrown, notFound, entry, notes, stale } = loaded;
    const { frozen } = request.policy;
    const { id } = request.cacheKey;
    if (thrown) {
      const isMissingId = request.call.batchLoader && !fill.request.call.batchLoader && notFound;
      if (isMissingId) return new OwnResult(undefined);
      throw value;
    }
    const needsCopy = entry && (frozen || fill.request !== request);
    if (stale) return new StandInResult(needsCopy ? entry.take(frozen) : value, undefined, notes);
    if (needsCopy) return new EntryResult('MISS', id, entry, frozen, this.clock);
    return new OwnResult(value, entry?.snapshot, notes, id);
  }
}

function delivered<T>(result: Eventual, deliver: Deliver<T>): T | Promise<T> {
  return result instanceof Promise ? result.then(deliver) : deliver(result);
}

/** Why an error may be none of this caller's business: another's signal ended the load, or another id of a batch did. */
function faultOf(
  { call }: ReadRequest,
  { request, load }: Fill,
  outcome: Outcome,
): keyof typeof MOST_RETRIES | undefined {
  if (call === request.call) return undefined;
  if (outcome.kind === 'failed' && outcome.abort) return outcome.abort;
  const threw = outcome.kind === 'failed' ? !isRefusal(outcome.error) : outcome.kind === 'loaded' && outcome.thrown;
  return threw && request.call.batchLoader && load && load.size > 1 ? 'batch' : undefined;
}

/** Two callers of one key who name one filter mean the same id. */
function asksSameFilter({ policy }: ReadRequest, fill: Fill): boolean {
  return policy.bloom?.name === fill.request.policy.bloom!.name;
}

async function absent({ policy, call, args }: ReadRequest): Promise<CacheResult> {
  policy.group.counters.bloomRejections++;
  return new OwnResult(call.batchLoader ? undefined : await policy.bloom!.absent?.(...args));
}
