import type { Clock } from '../../support/clock.js';
import { isRefusal } from '../../support/errors.js';
import type { Outcome } from '../load/outcome.js';
import { EntryResult, StandInResult, type CacheResult } from '../model/cache-result.js';
import type { Entry } from '../model/entry.js';
import type { ReadRequest } from '../model/request.js';
import type { LocalTier } from '../tiers/local-tier.js';
import { Backoffs } from './backoffs.js';
import type { Explainer } from './explainer.js';
import type { Peeker } from './peeker.js';
import { SUITS, type Variants } from './variants.js';

/** A failure or two may be a hiccup, after which the next read should get the fresh value. */
const TOLERATED_FAILURES = 2;

/** Stale-if-error: answers a read whose load failed, was refused or is slow with the stale value, or its fallback. */
export class StaleFallback {
  private readonly backoffs: Backoffs;

  constructor(
    private readonly local: LocalTier,
    private readonly variants: Variants,
    private readonly peeker: Peeker,
    private readonly explainer: Explainer,
    private readonly clock: Clock,
    mostKeys: number,
  ) {
    this.backoffs = new Backoffs(clock, mostKeys, TOLERATED_FAILURES);
  }

  /** Takes in how the fill that a request started has ended. Of the refusals, only a timeout counts. */
  note({ policy, cacheKey }: ReadRequest, outcome: Outcome): void {
    if (policy.staleIfErrorMs === 0) return;
    if (outcome.kind !== 'failed') return this.backoffs.succeeded(cacheKey.id);
    const { error, abort } = outcome;
    if (abort !== 'caller' && (!isRefusal(error) || error.code === 'TIMEOUT')) this.backoffs.failed(cacheKey.id);
  }

  /** Whether the entry's loads keep failing, so that its stale value should answer without another. */
  isBackingOff({ policy, cacheKey }: ReadRequest): boolean {
    return policy.staleIfErrorMs > 0 && this.backoffs.isPaused(cacheKey.id);
  }

  /** The stale value, if there is one, in place of a load. */
  async stale(request: ReadRequest): Promise<CacheResult | undefined> {
    const stale = await this.staleValue(request);
    if (!stale || this.clock.now() < stale.freshUntil) return undefined;
    request.policy.group.counters.misses++;
    return this.serve(request, stale);
  }

  clear(): void {
    this.backoffs.clear();
  }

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
    return new StandInResult(await fallback(error, ...request.args));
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
    if (!entry || this.clock.now() >= entry.expiresAt + policy.staleIfErrorMs || request.mustLoad(entry))
      return undefined;
    return this.variants.judge(entry.notesFor(policy.group), request.scope, request.call.request) === SUITS
      ? entry
      : undefined;
  }

  private serve(request: ReadRequest, entry: Entry): CacheResult {
    const { policy, parent, call } = request;
    this.explainer.standIn(request, entry);
    call.markAnswered();
    policy.group.counters.standIns++;
    parent?.markStale();
    return new EntryResult('STALE', request.cacheKey.id, entry, policy.frozen, this.clock);
  }
}
