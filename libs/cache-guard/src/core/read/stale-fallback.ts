import type { Clock } from '../../support/clock.js';
import { EntryResult, OwnResult, type CacheResult } from '../model/cache-result.js';
import type { Entry } from '../model/entry.js';
import type { ReadRequest } from '../model/read-request.js';
import type { LocalTier } from '../tiers/local-tier.js';
import type { Peeker } from './peeker.js';

/** Stale-if-error: answers a read whose load failed, was refused or is slow with the stale value, or its fallback. */
export class StaleFallback {
  constructor(
    private readonly local: LocalTier,
    private readonly peeker: Peeker,
    private readonly clock: Clock,
  ) {}

  /** The result of a failed or refused load. Rejects with its error if the policy offers none. */
  async afterFailure(request: ReadRequest, error: unknown): Promise<CacheResult> {
    const { group, fallback } = request.policy;
    const stale = await this.staleValue(request);
    if (stale) {
      group.logHidden('an old value stands in', error);
      return this.serve(request, stale);
    }
    if (!fallback) throw error;
    group.logHidden('its fallback answers', error);
    group.counters.fallbacks++;
    request.parent?.markStale();
    return new OwnResult(await fallback(error, ...request.args));
  }

  /** What `pending` gives, or the stale value if there is one and `pending` outlasts `softTimeoutMs`. */
  within(softTimeoutMs: number, request: ReadRequest, pending: Promise<CacheResult>): Promise<CacheResult> {
    return new Promise((resolve, reject) => {
      let answered = false;
      const timer = this.clock.after(softTimeoutMs, () => {
        void this.staleValue(request).then((stale) => stale && !answered && resolve(this.serve(request, stale)));
      });
      void pending.then(resolve, reject).then(() => {
        answered = true;
        timer.cancel();
      });
    });
  }

  // It is looked up when it is needed, not kept from before the load, so that an invalidation in between removes it.
  private async staleValue(request: ReadRequest): Promise<Entry | undefined> {
    const { cacheKey, policy } = request;
    if (policy.staleIfErrorMs === 0 || !cacheKey.cacheable) return undefined;
    const entry = (policy.memory ? this.local.peek(cacheKey.id) : undefined) ?? (await this.peeker.inRedis(request));
    return entry && this.clock.now() < entry.expiresAt + policy.staleIfErrorMs ? entry : undefined;
  }

  private serve({ policy, parent, call }: ReadRequest, entry: Entry): CacheResult {
    call.markAnswered();
    policy.group.counters.standIns++;
    parent?.markStale();
    return new EntryResult('STALE', entry, policy.frozen, this.clock);
  }
}
