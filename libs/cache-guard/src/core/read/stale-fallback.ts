import { isRefusal } from '../../support/errors.js';
import type { Fill, Outcome } from '../load/fill.js';
import type { Singleflight } from '../load/singleflight.js';
import { CacheResult } from '../model/cache-result.js';
import type { Entry } from '../model/entry.js';
import type { ReadRequest } from '../model/request.js';
import type { CacheState } from '../state.js';
import { Backoffs } from './backoffs.js';
import { describe } from './explain.js';
import type { Variants } from './variants.js';

/** A failure or two may be a hiccup, after which the next read should get the fresh value. */
const TOLERATED_FAILURES = 2;

/** Stale-if-error: answers a read whose load failed, was refused or is slow with the stale value, or its fallback. */
export class StaleFallback {
  private readonly backoffs: Backoffs;

  constructor(
    private readonly state: CacheState,
    private readonly singleflight: Singleflight,
    private readonly variants: Variants,
  ) {
    this.backoffs = new Backoffs(state, TOLERATED_FAILURES);
  }

  /** What `waiting` gives, or the stale value if there is one and the fill outlasts `softTimeout`. */
  orStale(waiting: Promise<Outcome>, fill: Fill, request: ReadRequest): Promise<Outcome | CacheResult> {
    return request.policy.staleIfErrorMs === 0 ? waiting : this.within(waiting, fill, request);
  }

  /** Whether the entry's loads keep failing, so that its stale value should answer without another. */
  isBackingOff({ policy, cacheKey }: ReadRequest): boolean {
    return policy.staleIfErrorMs > 0 && this.backoffs.isPaused(cacheKey.id);
  }

  /** The stale value, if there is one, in place of a load. */
  async inPlaceOfLoad(request: ReadRequest): Promise<CacheResult | undefined> {
    const stale = await this.staleValue(request);
    if (!stale || this.state.clock.now() < stale.freshUntil) return undefined;
    request.policy.group.counters.misses++;
    return this.serve(request, stale);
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
    return CacheResult.standIn(await fallback(error, ...request.args));
  }

  clear(): void {
    this.backoffs.clear();
  }

  private within(waiting: Promise<Outcome>, fill: Fill, request: ReadRequest): Promise<Outcome | CacheResult> {
    const { clock } = this.state;
    const { softTimeoutMs, group } = request.policy;
    return new Promise((resolve, reject) => {
      let isSettled = false;
      const standIn = async (): Promise<void> => {
        const stale = await this.staleValue(request);
        if (!stale || isSettled) return;
        isSettled = true;
        resolve(this.serve(request, stale));
      };
      const leftMs = request.startedAt + (softTimeoutMs ?? Infinity) - clock.now();
      const timer = leftMs < Infinity ? clock.after(Math.max(0, leftMs), () => void standIn()) : undefined;
      const end = (outcome: Outcome): void => {
        if (isSettled && outcome.kind === 'failed') group.logHidden('an old value stands in', outcome.error);
        if (fill.request === request && !fill.alwaysLoads) this.note(fill.cacheKey.id, outcome);
        isSettled = true;
        resolve(outcome);
      };
      void waiting.then(end, reject).then(() => timer?.cancel());
    });
  }

  /** Of the refusals, only a timeout counts as a failure. */
  private note(id: string, outcome: Outcome): void {
    if (outcome.kind !== 'failed') return this.backoffs.succeeded(id);
    const { error, abort } = outcome;
    if (abort !== 'caller' && (!isRefusal(error) || error.code === 'TIMEOUT')) this.backoffs.failed(id);
  }

  // It is looked up when it is needed, not kept from before the load, so that an invalidation in between removes it.
  private async staleValue(request: ReadRequest): Promise<Entry | undefined> {
    const { lookups, clock } = this.state;
    const { cacheKey, policy } = request;
    if (policy.staleIfErrorMs === 0 || !cacheKey.cacheable) return undefined;
    const entry = lookups.inMemory(request) ?? (await this.singleflight.peek(request));
    if (!entry || clock.now() >= entry.expiresAt + policy.staleIfErrorMs || request.mustLoad(entry)) return undefined;
    return this.variants.select(request, entry.notesFor(policy.group)) === request ? entry : undefined;
  }

  private serve(request: ReadRequest, entry: Entry): CacheResult {
    const { policy, call, cacheKey } = request;
    const now = this.state.clock.now();
    call.explain?.({ fwd: 'stale', detail: 'stale-if-error', ...describe(entry, now), key: cacheKey.key });
    call.isAnswered = true;
    policy.group.counters.standIns++;
    this.singleflight.nested.reportStale(request, entry);
    return CacheResult.of(entry, 'STALE', cacheKey.id, policy, now);
  }
}
