import { isRefusal } from '../../support/errors.js';
import type { Fill, Outcome } from '../load/fill.js';
import type { Entry } from '../model/entry.js';
import type { ReadRequest } from '../model/request.js';
import { trackingOf } from '../model/tracked-tags.js';
import type { CacheState } from '../state.js';
import type { Explanation } from '../telemetry/explanation.js';
import type { Lookup } from '../tiers/lookups.js';

/** What an explanation says of an entry. */
export function describe(entry: Entry, now: number): Explanation {
  return { ttlMs: entry.freshUntil - now, ...trackingOf(entry.tags) };
}

/**
 * Under the `explain` option, tells the call how the fill ends, unless that is a hit. Call it before the fill can have
 * changed L1.
 */
export function explainMiss({ local, shared, clock }: CacheState, request: ReadRequest, fill: Fill): void {
  const { call, cacheKey } = request;
  if (!call.explain) return;
  const held = local.outdated(cacheKey.id)?.why;
  const explain = (outcome: Outcome): void => {
    if (outcome.kind === 'lookup' && !fill.missed) return;
    const now = clock.now();
    const detail = shared && !fill.lookup.reply ? 'redis-away' : (causeIn(fill.lookup, now) ?? held ?? 'absent');
    const miss = { fwd: detail === 'expired' ? 'stale' : 'miss', detail, key: cacheKey.key } as const;
    call.explain!({ ...miss, collapsed: fill.request !== request, ...endOf(fill, outcome, now) });
  };
  // The caller is told of a misuse by its own read.
  fill.outcome.then(explain, () => undefined);
}

function causeIn({ reply, entry }: Lookup, now: number): string | undefined {
  if (entry) return now >= entry.freshUntil ? 'expired' : undefined;
  return reply?.entryId ? (reply.stored ? 'unreadable' : 'invalidated') : undefined;
}

function endOf({ request, lookup }: Fill, outcome: Outcome, now: number): Explanation {
  switch (outcome.kind) {
    case 'lookup':
      return { detail: 'loaded-elsewhere', fwd: 'miss', collapsed: true, ...describe(outcome.entry!, now) };
    case 'filtered':
      return { detail: 'bloom-filter' };
    case 'failed':
      return { detail: isRefusal(outcome.error) ? outcome.error.code.toLowerCase().replace('_', '-') : 'load-failed' };
    case 'loaded': {
      const { entry, unstorable, dependencies } = outcome;
      const hasTier = request.policy.memory || lookup.reply !== undefined;
      const stored = entry !== undefined && !unstorable && hasTier;
      const ttlMs = stored ? entry.freshUntil - now : undefined;
      return { stored, unstorable, ttlMs, ...trackingOf(dependencies.tags) };
    }
  }
}
