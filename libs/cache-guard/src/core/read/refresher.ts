import { AsyncResource } from 'node:async_hooks';
import type { Clock } from '../../support/clock.js';
import { failed, type Outcome } from '../load/outcome.js';
import type { Entry } from '../model/entry.js';
import type { ReadRequest } from '../model/request.js';
import type { LocalTier } from '../tiers/local-tier.js';
import { Backoffs } from './backoffs.js';
import { Scheduler } from './scheduler.js';
import type { Singleflight } from './singleflight.js';

/** Reloads entries in the background, in the async context of the read that set it off. */
export class Refresher {
  private readonly scheduler: Scheduler;
  private readonly backoffs: Backoffs;
  private readonly planned = new WeakSet<Entry>();
  private closed = false;

  constructor(
    private readonly singleflight: Singleflight,
    private readonly local: LocalTier,
    private readonly clock: Clock,
    mostKeys: number,
  ) {
    this.scheduler = new Scheduler(clock, mostKeys);
    this.backoffs = new Backoffs(clock, mostKeys, 0);
  }

  /** Stale-while-revalidate: refreshes the entry now, unless that is under way or has just failed. */
  refresh(request: ReadRequest, entry: Entry): void {
    if (!this.backoffs.isPaused(request.cacheKey.id)) this.start(request, entry);
  }

  /** Whether {@link refreshAhead} has seen the entry. */
  hasPlanned(entry: Entry): boolean {
    return this.planned.has(entry);
  }

  /** Refreshes an entry that has been read, early enough to be done before it expires. */
  refreshAhead(request: ReadRequest, entry: Entry): void {
    const { id } = request.cacheKey;
    const { freshMs, loadMs } = entry;
    this.planned.add(entry);
    if (freshMs === Infinity || this.closed) return;
    const leadMs = Math.min(0.9 * freshMs, Math.max(0.25 * freshMs, 2 * loadMs + 50));
    const dueAt = Math.max(entry.freshUntil - leadMs, this.backoffs.until(id));
    // Each lookup of one Redis entry gives it a slightly different age.
    const isScheduled = Math.abs(dueAt - (this.scheduler.dueAt(id) ?? Infinity)) <= 1;
    if (isScheduled || dueAt >= entry.freshUntil) return;
    request.call.holdArguments();
    const context = new AsyncResource('CacheGuardRefresh');
    this.scheduler.schedule(id, dueAt, () => {
      if (this.isStillHeld(request, entry)) context.runInAsyncScope(() => this.start(request, entry));
    });
  }

  clear(): void {
    this.scheduler.clear();
    this.backoffs.clear();
  }

  close(): void {
    this.closed = true;
    this.clear();
  }

  private start(request: ReadRequest, entry: Entry): void {
    const fill = this.closed ? undefined : this.singleflight.refresh(request, entry);
    void fill?.outcome
      .catch((error: unknown) => failed(error))
      .then((outcome: Outcome) => {
        if (outcome.kind === 'failed') this.backOff(request, entry, outcome.error);
        else if (fill.load?.isStale) this.backOff(request, entry, new Error('it depends on a load that failed'));
        else this.backoffs.succeeded(request.cacheKey.id);
      });
  }

  /** An entry that has since been invalidated, replaced or evicted must be read again to earn its refresh. */
  private isStillHeld({ cacheKey, policy }: ReadRequest, entry: Entry): boolean {
    if (!policy.memory) return true;
    const held = this.local.peek(cacheKey.id);
    return held?.snapshot === entry.snapshot || (entry.fillId !== '' && held?.fillId === entry.fillId);
  }

  private backOff(request: ReadRequest, entry: Entry, error: unknown): void {
    if (this.closed) return;
    const { cacheKey, policy } = request;
    policy.group.logHidden('its old value was not refreshed', error);
    this.backoffs.failed(cacheKey.id);
    if (policy.strategy === 'refresh-ahead') this.refreshAhead(request, entry);
  }
}
