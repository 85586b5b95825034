import type { Clock } from '../../support/clock.js';
import type { Entry } from '../model/entry.js';
import type { ReadRequest } from '../model/request.js';
import type { InvalidationLog } from '../tiers/invalidation-log.js';
import type { LocalTier } from '../tiers/local-tier.js';
import type { Lookups } from '../tiers/lookups.js';
import type { Explainer } from './explainer.js';
import type { NestedReads } from './nested-reads.js';
import type { OutageReloads } from './outage-reloads.js';
import type { Requests } from './requests.js';
import type { Singleflight } from './singleflight.js';
import { SUITS, type Variants } from './variants.js';

/** Reads without loading: for `get`, and for a stale value. */
export class Peeker {
  constructor(
    private readonly local: LocalTier,
    private readonly lookups: Lookups,
    private readonly variants: Variants,
    private readonly requests: Requests,
    private readonly singleflight: Singleflight,
    private readonly reloads: OutageReloads,
    private readonly nested: NestedReads,
    private readonly invalidations: InvalidationLog,
    private readonly explainer: Explainer,
    private readonly clock: Clock,
  ) {}

  /** The entry, unless it has expired. */
  async peek(request: ReadRequest): Promise<Entry | undefined> {
    const { cacheKey, policy, parent } = request;
    const { counters } = policy.group;
    const confirming = this.lookups.confirming(request);
    if (confirming) await confirming;
    const held = request.isStrict && this.lookups.isAvailable ? undefined : this.local.peek(cacheKey.id);
    const isFresh = held !== undefined && this.clock.now() < held.freshUntil;
    const found = isFresh ? held : ((await this.inRedis(request)) ?? held);
    const verdict = this.variants.judge(found?.notes, request.scope, undefined);
    if (typeof verdict === 'string') return this.peek(this.requests.under(verdict, request));
    const suited = found && verdict === SUITS && !request.mustLoad(found) ? found : undefined;
    const entry =
      suited && this.local.isInDoubt(suited) && this.reloads.withholds(request, suited) ? undefined : suited;
    if (entry && isFresh) {
      counters.memoryHits++;
      this.local.countHit(cacheKey.id);
      if (parent) this.nested.reportHit(request, entry);
      this.explainer.hit(request, entry, 'memory');
      return entry;
    }
    const now = this.clock.now();
    if (!entry || now >= entry.expiresAt) {
      counters.misses++;
      this.explainer.notFound(request, entry);
      return undefined;
    }
    if (now < entry.freshUntil) {
      counters.redisHits++;
    } else {
      counters.staleHits++;
      parent?.markStale();
    }
    this.explainer.hit(request, entry, entry === held ? 'memory' : 'redis');
    return entry;
  }

  /** What Redis holds from now on, fresh or stale. */
  async inRedis(request: ReadRequest): Promise<Entry | undefined> {
    const askedAt = this.invalidations.advance();
    for (;;) {
      const fill = this.singleflight.join(request, 'peek');
      const outcome = await fill.outcome;
      // A lookup that was sent before it asked may have missed a `set` or an invalidation.
      const isOwn = fill.request === request;
      if (outcome.kind !== 'lookup') return undefined;
      if (askedAt > outcome.since || (!isOwn && this.nested.isUnprovable(request, fill, outcome))) continue;
      if (request.parent) this.nested.report(request, fill, outcome);
      return outcome.entry;
    }
  }
}
