import type { BloomRegistry } from '../../bloom/bloom-registry.js';
import { Chain } from '../../support/collections.js';
import type { Clock } from '../../support/clock.js';
import type { InvalidationLog } from '../tiers/invalidation-log.js';
import type { LeaseNews } from '../tiers/lease-news.js';
import type { LocalTier } from '../tiers/local-tier.js';
import { NO_LOOKUP, type Lookup, type LookupRequest, type Lookups } from '../tiers/lookups.js';
import { BloomCheck } from './bloom-check.js';
import type { Fill } from './fill.js';
import { Flight } from './flight.js';
import type { LoadRunner } from './load-runner.js';
import { failed } from './outcome.js';
import { closed } from './refusals.js';

/** The second half of a read, from Redis to the loader. It runs once for all the callers of an entry. */
export class Filler {
  private readonly flights = new Chain<Flight>();
  private readonly bloom: BloomCheck;
  private closed = false;

  constructor(
    private readonly local: LocalTier,
    private readonly lookups: Lookups,
    filters: BloomRegistry,
    private readonly runner: LoadRunner,
    private readonly invalidations: InvalidationLog,
    private readonly news: LeaseNews,
    private readonly clock: Clock,
  ) {
    this.bloom = new BloomCheck(filters, (fills, probes) => void this.fill(fills, probes));
  }

  /**
   * Ends each of one call's fills: with an entry from Redis, with the filter's refusal, or with a load. `extraProbes`
   * of those that the filter refuses load whatever its `probeRate`.
   */
  async fill(fills: readonly Fill[], extraProbes = 0): Promise<void> {
    let flight: Flight | undefined;
    try {
      for (let asking = fills; asking.length > 0; asking = await flight.nextToAsk()) {
        // Read Redis, claim the leases and ask the filter, all in one round trip.
        const { position } = this.invalidations;
        const newsCount = this.news.count;
        const filtering = flight ? undefined : this.bloom.ask(asking);
        const finding = this.askRedis(asking, flight);
        const lookups = finding && (await finding);
        asking.forEach((fill, index) => this.receive(fill, lookups?.[index] ?? NO_LOOKUP));
        const since = lookups?.[0]!.since ?? position;
        if (filtering) fills = asking = this.bloom.screen(asking, await filtering, since, extraProbes);
        if (this.closed) for (const fill of asking) fill.end(failed(closed()));
        if (!flight && asking.every(({ ended }) => ended)) return;

        // The rest have missed. Those that got their lease load and store; the others wait for its holder.
        flight ??= new Flight(fills, this.news, this.clock, this.flights);
        const granted = flight.triage(asking, newsCount);
        if (granted.length > 0) flight.loading(this.runner.run(granted));
      }
    } catch (error) {
      for (const fill of fills) fill.reject(error);
    }
    flight?.end();
  }

  /** Ends every flight and load with a refusal. */
  abandonAll(): void {
    const reason = closed();
    while (this.flights.first) this.flights.first.abandon(reason);
    this.runner.abandonAll();
  }

  /** A fill that is still reading Redis will not load either. */
  close(): void {
    this.closed = true;
    this.abandonAll();
  }

  private askRedis(fills: readonly Fill[], flight: Flight | undefined): Promise<Lookup[]> | undefined {
    const { isAlone, request } = fills[0]!;
    if (!this.lookups.isAvailable || (isAlone && !request.parent)) return undefined;
    return this.lookups.find(fills.map((fill) => this.requestOf(fill, flight)));
  }

  private requestOf(fill: Fill, flight: Flight | undefined): LookupRequest {
    const { cacheKey, policy, parent } = fill.request;
    const mayLoad = (fill.kind === 'read' || fill.kind === 'refresh') && !fill.turn;
    const claims = mayLoad && (fill.missed || fill.replaces || this.lookups.isWorthClaiming(policy.group.hitStreak));
    const claim = claims && {
      replaces: fill.lookup.reply?.entryId ?? fill.replaces?.fillId ?? this.local.outdated(cacheKey.id)?.fillId,
      force: policy.maxWaitMs === 0 || (flight?.isOutOfPatience(fill) ?? false),
    };
    return {
      cacheKey,
      claim: claim || undefined,
      pinMs: parent?.longestMs ?? 0,
      tagged: fill.request.isTagged,
      asker: fill,
      use: fill.isAlone ? 'reply' : policy.memory ? 'memory' : 'entry',
    };
  }

  private receive(fill: Fill, lookup: Lookup): void {
    fill.receive(lookup);
    const isHit = fill.isAnsweredBy(lookup.entry, lookup.at);
    if (fill.kind === 'read' && !fill.missed) fill.request.policy.group.noteLookup(isHit);
    if (isHit) fill.end(lookup);
  }
}
