import { AsyncResource } from 'node:async_hooks';
import type { Clock } from '../../support/clock.js';
import { failed, type Outcome } from '../load/outcome.js';
import type { Entry } from '../model/entry.js';
import type { ReadRequest } from '../model/read-request.js';
import type { LocalTier } from '../tiers/local-tier.js';
import { Scheduler } from './scheduler.js';
import type { Singleflight } from './singleflight.js';

const FIRST_BACKOFF_MS = 250;
const LONGEST_BACKOFF_MS = 10_000;

/** Reloads entries in the background, in the async context of the read that set it off. */
export class Refresher {
  private readonly scheduler: Scheduler;
  private readonly backoffs = new Map<string, { until: number; ms: number }>();
  private readonly planned = new WeakSet<Entry>();
  private closed = false;

  constructor(
    private readonly singleflight: Singleflight,
    private readonly local: LocalTier,
    private readonly clock: Clock,
    private readonly mostKeys: number,
  ) {
    this.scheduler = new Scheduler(clock, mostKeys);
  }

  /** Stale-while-revalidate: refreshes the entry now, unless that is under way or has just failed. */
  refresh(request: ReadRequest, entry: Entry): void {
    const backoff = this.backoffs.get(request.cacheKey.id);
    if (!backoff || this.clock.now() >= backoff.until) this.start(request, entry);
  }

  /** Whether {@link refreshAhead} has seen the entry. */
  hasPlanned(entry: Entry): boolean {
    return this.planned.has(entry);
  }

  /** Refreshes an entry that has been read, early enough to be done before it expires. */
  refreshAhead(request: ReadRequest, entry: Entry): void {
    const { id } = request.cacheKey;
    const { freshMs, loadMs } = entry.metadata;
    this.planned.add(entry);
    if (freshMs === Infinity || this.closed) return;
    const leadMs = Math.min(0.9 * freshMs, Math.max(0.25 * freshMs, 2 * loadMs + 50));
    const dueAt = Math.max(entry.freshUntil - leadMs, this.backoffs.get(id)?.until ?? -Infinity);
    // Each lookup of one Redis entry gives it a slightly different age.
    const isScheduled = Math.abs(dueAt - (this.scheduler.dueAt(id) ?? Infinity)) < 1;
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
    void fill?.outcome.catch(failed).then((outcome: Outcome) => {
      if (outcome.kind === 'failed') this.backOff(request, entry, outcome.error);
      else if (fill.load?.isStale) this.backOff(request, entry, new Error('it depends on a load that failed'));
      else this.backoffs.delete(request.cacheKey.id);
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
    const ms = Math.min(LONGEST_BACKOFF_MS, 2 * (this.backoffs.get(cacheKey.id)?.ms ?? FIRST_BACKOFF_MS / 2));
    if (this.backoffs.size >= this.mostKeys) this.backoffs.clear();
    this.backoffs.set(cacheKey.id, { until: this.clock.now() + ms, ms });
    if (policy.strategy === 'refresh-ahead') this.refreshAhead(request, entry);
  }
}
