import type { Timer } from '../../support/clock.js';
import { listOf, type Chain, type Chained } from '../../support/collections.js';
import { refusal, type Refusal } from '../../support/errors.js';
import type { ReadRequest } from '../model/request.js';
import { dependenciesOf } from '../model/tags.js';
import type { Policy } from '../policy/policy.js';
import type { CacheState } from '../state.js';
import { LeaseWait } from '../tiers/lease-wait.js';
import { LookupRequest, NO_LOOKUP, type Lookup } from '../tiers/lookups.js';
import type { Claim } from '../tiers/shared-tier.js';
import { draftOf, retain } from '../write/drafts.js';
import { askFilter, saysAbsent, screen, type FilterAnswers } from './bloom-check.js';
import { failed, Loaded, type Fill, type Filtered } from './fill.js';
import { Load } from './load.js';
import type { Store } from './store.js';

/**
 * The second half of a read, from Redis to the loader and back. It runs once for all the callers of an entry.
 *
 * A flight drives the fills of one call: one for a single read, many for a batch. They share a deadline and, as far as
 * they get their leases together, a call of the loader.
 */
export class Flight implements Chained<Flight> {
  previous: Flight | undefined = undefined;
  next: Flight | undefined = undefined;
  /** Set from the first miss on. */
  private deadline: Timer | undefined = undefined;
  /** Made when a fill first has to wait, as most never do. */
  private wait: LeaseWait<Fill> | undefined = undefined;
  /** `run`, and each load that has not ended. */
  private tasks = 1;

  constructor(
    private readonly state: CacheState,
    private readonly store: Store,
    /** The flights that have missed. One whose load runs on past its timeout stays for as long as that holds a slot. */
    private readonly underWay: Chain<Flight>,
    private fills: readonly Fill[],
  ) {}

  /**
   * Ends each fill: with an entry from Redis, with the filter's refusal, or with a load. `extraProbes` of those that
   * the filter refuses load whatever its `probeRate`. Never rejects.
   */
  async run(extraProbes = 0): Promise<void> {
    const { invalidations, leaseWaiters, filters } = this.state;
    let granted = listOf<Fill>();
    try {
      for (let asking = this.fills; asking.length > 0;) {
        // 1. Read Redis, claim the leases and ask the filter, all in one round trip. A hit ends its fill.
        const { position } = invalidations;
        const wakeCount = leaseWaiters.count;
        const isFirstRound = !this.deadline;
        const filtering = isFirstRound ? askFilter(filters, asking) : undefined;
        const finding = this.askRedis(asking);
        const lookups = finding && (await finding);
        for (let index = 0; index < asking.length; index++) asking[index]!.receive(lookups?.[index] ?? NO_LOOKUP);
        if (filtering) this.fills = asking = this.screen(await filtering, lookups?.[0]!.since ?? position, extraProbes);

        // 2. The rest have missed. Those that got their lease, or need none, will load. A number in place of the lease
        //    says how long another instance holds it, or with 0 that the fill must claim it again.
        const again: Fill[] = [];
        for (const fill of asking) {
          if (this.state.isClosed) fill.end(failed(closed()));
          if (fill.ended) continue;
          fill.miss();
          this.deadline ??= this.startDeadline();
          const lease = fill.lookup.reply?.lease;
          if (fill.turn) this.waiting().forTurn(fill, fill.turn);
          else if (typeof lease !== 'number' || fill.alwaysLoads) granted.push(fill);
          else if (lease > 0) this.waiting().forLease(fill, lease, wakeCount);
          else again.push(fill);
        }

        // 3. A batch loads its share in one go, so not while some must ask again. It loads before it waits, or two
        //    batches could wait for each other.
        if (again.length === 0 && granted.length > 0) {
          void this.runLoad(granted.filter(({ ended }) => !ended));
          granted = listOf();
        }
        asking = again.length > 0 || !this.wait ? again : await this.wait.next();
      }
    } catch (error) {
      for (const fill of this.fills) fill.reject(error);
    }
    this.wait?.stop();
    this.endTask();
  }

  /** Gives its callers an error, and tells its loads to stop. */
  abandon(reason: Refusal): void {
    this.deadline?.cancel();
    this.wait?.stop();
    const loads = new Set(this.fills.map(({ load }) => load));
    for (const fill of this.fills) fill.abandon(failed(reason));
    for (const load of loads) load?.abandon(reason);
  }

  /** Called by a load when it has freed its slot. */
  endTask(): void {
    if (--this.tasks > 0 || !this.deadline) return;
    this.deadline.cancel();
    this.underWay.remove(this);
  }

  private askRedis(fills: readonly Fill[]): Promise<Lookup[]> | undefined {
    const { lookups } = this.state;
    const { alwaysLoads, request } = fills[0]!;
    // One that loads in any case asks only for the proof that an outer load needs.
    if (!lookups.isAvailable || (alwaysLoads && !request.parent)) return undefined;
    return lookups.find(fills.map((fill) => this.queryOf(fill)));
  }

  private queryOf(fill: Fill): LookupRequest {
    const { local, shared } = this.state;
    const { cacheKey, policy, parent, isTagged } = fill.request;
    const mayLoad = (fill.kind === 'read' || fill.kind === 'refresh') && !fill.turn;
    const isLikelyMiss = fill.missed || fill.replaces || policy.group.hitStreak < shared!.claimStreak;
    let claim: Claim | undefined;
    if (mayLoad && isLikelyMiss) {
      const replaces = fill.lookup.reply?.entryId ?? fill.replaces?.fillId ?? local.outdated(cacheKey.id)?.fillId;
      claim = { replaces, force: policy.maxWaitMs === 0 || (this.wait?.hasWaitedEnough(fill) ?? false) };
    }
    const use = fill.alwaysLoads ? 'reply' : policy.memory ? 'memory' : 'entry';
    return new LookupRequest(cacheKey, claim, parent?.longestMs ?? 0, isTagged, fill, use);
  }

  /** The fills that the filter lets through. The others are refused, unless the probes under way find rows. */
  private screen(answers: FilterAnswers, since: number, extraProbes: number): readonly Fill[] {
    const refusal: Filtered = { kind: 'filtered', since };
    const { passed, probes, refused, retry } = screen(this.fills, answers, extraProbes);
    for (const fill of probes) fill.refusal = refusal;
    // A scan of missing ids leaves nothing in Redis.
    for (const fill of refused) fill.takeLease()?.release();
    const settle = (granted: number | undefined): void => {
      if (granted === undefined) for (const fill of refused) fill.end(refusal);
      else void new Flight(this.state, this.store, this.underWay, refused).run(granted);
    };
    if (retry) void retry.then(settle);
    else settle(undefined);
    return passed;
  }

  /** One call of the loader for these fills, which it then ends. Never rejects. */
  private async runLoad(fills: readonly Fill[]): Promise<void> {
    if (fills.length === 0) return;
    const { lag, shared } = this.state;
    const { kind, endsAt } = fills[0]!;
    const requests = fills.map(({ request }) => request);
    const isNested = fills.some(({ nested }) => nested);
    const load = new Load(
      this.state,
      requests,
      kind === 'refresh' || kind === 'verify' ? kind : 'read',
      isNested,
      endsAt,
      this,
    );
    this.tasks++;
    for (const fill of fills) fill.load = load;
    try {
      await load.run();
      if (load.ending === 'failure') return this.fail(fills, load);
      const deadlines = lag.isOn && kind !== 'private' ? await this.lagDeadlines(requests, load) : undefined;
      if (load.ended || load.context.wasInterrupted) return;
      const proof = load.collector?.proof;
      let keepMs = 0;
      fills.forEach((fill, index) => {
        const outcome = this.storeResult(fill, load, proof, deadlines?.[index] ?? Infinity);
        if (outcome.kind === 'loaded') keepMs = Math.max(keepMs, outcome.draft?.keepMs ?? 0);
        fill.end(outcome);
      });
      retain(shared, proof, keepMs);
    } catch (error) {
      for (const fill of fills) fill.reject(error);
    } finally {
      load.end();
    }
  }

  private fail(fills: readonly Fill[], { value, abort, context }: Load): void {
    for (const fill of fills) {
      if (!abort) fill.takeLease()?.giveUp();
      fill.end(failed(value, abort, context.isPrivate));
    }
  }

  /** Makes one fill's outcome from the loader's result, and stores it. `deadline` is that of {@link lagDeadlines}. */
  private storeResult(fill: Fill, load: Load, proof: Loaded['proof'], deadline: number): Loaded | Filtered {
    const { lag, clock } = this.state;
    const { request, kind, refusal } = fill;
    const { ending, fence, isStale: stale } = load;
    const value = load.valueFor(request);
    const thrown = ending !== 'value';
    // What a batch's loader throws says nothing about any one id. Of the client errors only a not-found is kept.
    const isKept = !thrown || (ending === 'not-found' && !request.call.batchLoader);
    // A probe that found nothing ends as if it had been refused. A stored 404 would hide the row once it is added.
    if (refusal && !fill.ended && isKept && (thrown || saysAbsent(request, value))) return refusal;

    // A draft, or the reason why there is none.
    let made =
      isKept && kind !== 'private' ? draftOf(this.state, request, value, thrown, load, fill.isShared) : undefined;
    // Only after the draft, which logs what is wrong with the value that made a rerun necessary.
    if (load.wasRerun && typeof made === 'object') made = 'private';
    const draft = typeof made === 'object' ? lag.shorten(made, deadline, request.policy) : undefined;
    const dependencies = draft ?? dependenciesOf(request, thrown ? undefined : value, load.inherited);
    const holds = fence!.holds(fill.cacheKey.key, dependencies);

    let unstorable = typeof made === 'object' ? made.unstorable : made;
    if (draft) unstorable ??= stale ? 'stale' : holds && draft.keepMs > 0 ? undefined : 'invalidated';
    if (unstorable && kind !== 'verify') request.policy.group.uncached.unstorable[unstorable]++;

    // Whoever joined may have asked after the replica had caught up, so they all count as too late.
    const isOverdue = deadline < Infinity && deadline <= clock.now();
    const since = isOverdue ? -1 : fence!.since;
    const notes = draft?.notes ?? load.context.notes;
    const loaded = new Loaded(
      value,
      thrown,
      ending === 'not-found',
      draft,
      notes,
      dependencies,
      proof,
      unstorable,
      stale,
      since,
      holds && !isOverdue,
    );
    if (!fill.alwaysLoads) loaded.entry = this.store.save(fill, loaded, holds);
    return loaded;
  }

  /** When each result must be dropped, as a lagging replica may have given it. */
  private lagDeadlines(requests: readonly ReadRequest[], load: Load): Promise<number[]> {
    const results = requests.map((request) => {
      const value = load.ending === 'value' ? load.valueFor(request) : undefined;
      return [request.cacheKey.key, dependenciesOf(request, value, load.inherited)] as const;
    });
    return this.state.lag.deadlines(results, load.startedAt);
  }

  private startDeadline(): Timer {
    const { clock } = this.state;
    const { endsAt, request } = this.fills[0]!;
    this.underWay.push(this);
    return clock.after(Math.max(0, endsAt - clock.now()), () => {
      const keys = this.fills.filter(({ ended }) => !ended).map(({ cacheKey }) => cacheKey.key);
      if (keys.length > 0) this.abandon(timedOut(request.policy, keys));
    });
  }

  private waiting(): LeaseWait<Fill> {
    const { leaseWaiters, clock } = this.state;
    return (this.wait ??= new LeaseWait(leaseWaiters, clock, this.fills[0]!.request.policy.maxWaitMs));
  }
}

/** Counts a timeout and makes its error. */
export function timedOut({ name, timeoutMs, group }: Policy, keys: string[]): Refusal {
  const error = refusal('TIMEOUT', `A load of "${name}" did not end within its timeout of ${timeoutMs} ms.`);
  group.refused(error, keys);
  return error;
}

/** The error for a load that the app's shutdown cut short. */
export function closed(): Refusal {
  return refusal('CLOSED', 'The cache was closed during the load.');
}
