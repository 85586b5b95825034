import type { Clock } from '../../support/clock.js';
import { isRefusal } from '../../support/errors.js';
import type { Fill } from '../load/fill.js';
import type { Outcome } from '../load/outcome.js';
import type { Entry } from '../model/entry.js';
import type { ReadRequest } from '../model/request.js';
import { trackingOf } from '../model/tracked-tags.js';
import type { Explanation } from '../telemetry/explanation.js';
import type { LocalTier } from '../tiers/local-tier.js';
import type { Lookup } from '../tiers/lookups.js';

/** Tells a call how it went, under the `explain` option. For any other call its methods do nothing. */
export class Explainer {
  constructor(
    private readonly local: LocalTier,
    private readonly hasRedis: boolean,
    private readonly clock: Clock,
  ) {}

  hit({ call, cacheKey }: ReadRequest, entry: Entry, tier: 'memory' | 'redis'): void {
    call.explain?.({ tier, ...this.about(entry), key: cacheKey.key });
  }

  /** A `get` that found nothing to return. */
  notFound({ call, cacheKey }: ReadRequest, entry: Entry | undefined): void {
    call.explain?.({ fwd: entry ? 'stale' : 'miss', detail: entry ? 'expired' : 'absent', key: cacheKey.key });
  }

  /** A call that joined another's load, and then had to load for itself. */
  notShared({ call, cacheKey }: ReadRequest): void {
    call.explain?.({ fwd: 'miss', detail: 'not-shared', stored: false, key: cacheKey.key });
  }

  /** A stale value that answers in place of a load. */
  standIn({ call, cacheKey }: ReadRequest, entry: Entry): void {
    call.explain?.({ fwd: 'stale', detail: 'stale-if-error', ...this.about(entry), key: cacheKey.key });
  }

  /** Explains the fill's outcome when it comes, unless that is a hit. Call it before the fill can have changed L1. */
  follow(request: ReadRequest, fill: Fill): void {
    const { call, cacheKey } = request;
    if (!call.explain) return;
    const held = this.local.outdated(cacheKey.id)?.why;
    const explain = (outcome: Outcome): void => {
      if (outcome.kind === 'lookup' && !fill.missed) return;
      const detail = this.causeOf(fill.lookup, held);
      const miss = { fwd: detail === 'expired' ? 'stale' : 'miss', detail, key: cacheKey.key } as const;
      call.explain!({ ...miss, collapsed: fill.request !== request, ...this.endOf(fill, outcome) });
    };
    // The caller is told of a misuse by its own read.
    fill.outcome.then(explain, () => undefined);
  }

  private causeOf({ reply, entry }: Lookup, held: string | undefined): string {
    if (!reply && this.hasRedis) return 'redis-away';
    if (entry && this.clock.now() >= entry.freshUntil) return 'expired';
    if (!entry && reply?.entryId) return reply.stored ? 'unreadable' : 'invalidated';
    return held ?? 'absent';
  }

  private endOf({ request, lookup }: Fill, outcome: Outcome): Explanation {
    switch (outcome.kind) {
      case 'lookup':
        return { detail: 'loaded-elsewhere', fwd: 'miss', collapsed: true, ...this.about(outcome.entry!) };
      case 'filtered':
        return { detail: 'bloom-filter' };
      case 'failed':
        return {
          detail: isRefusal(outcome.error) ? outcome.error.code.toLowerCase().replace('_', '-') : 'load-failed',
        };
      case 'loaded': {
        const { entry, unstorable, dependencies } = outcome;
        const hasTier = request.policy.memory || lookup.reply !== undefined;
        const stored = entry !== undefined && !unstorable && hasTier;
        return { stored, unstorable, ttlMs: stored ? this.ttlOf(entry) : undefined, ...trackingOf(dependencies.tags) };
      }
    }
  }

  private about(entry: Entry): Explanation {
    return { ttlMs: this.ttlOf(entry), ...trackingOf(entry.tags) };
  }

  private ttlOf({ freshUntil }: Entry): number {
    return freshUntil - this.clock.now();
  }
}
