import { AsyncResource } from 'node:async_hooks';
import type { Clock, Timer } from '../../support/clock.js';
import { failed, type Outcome } from '../load/fill.js';
import type { Singleflight } from '../load/singleflight.js';
import type { Entry } from '../model/entry.js';
import type { ReadRequest } from '../model/request.js';
import type { CacheState } from '../state.js';
import { Backoffs } from './backoffs.js';

/** Reloads entries in the background, in the async context of the read that set it off. */
export class Refresher {
  private readonly scheduler: Scheduler;
  private readonly backoffs: Backoffs;
  private readonly planned = new WeakSet<Entry>();

  constructor(
    private readonly state: CacheState,
    private readonly singleflight: Singleflight,
  ) {
    this.scheduler = new Scheduler(state.clock, state.mostKeys);
    this.backoffs = new Backoffs(state);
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
    if (freshMs === Infinity || this.state.isClosed) return;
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

  private start(request: ReadRequest, entry: Entry): void {
    const fill = this.state.isClosed ? undefined : this.singleflight.refresh(request, entry);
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
    const held = this.state.local.peek(cacheKey.id);
    return held?.snapshot === entry.snapshot || (entry.fillId !== '' && held?.fillId === entry.fillId);
  }

  private backOff(request: ReadRequest, entry: Entry, error: unknown): void {
    if (this.state.isClosed) return;
    const { cacheKey, policy } = request;
    policy.group.logHidden('its old value was not refreshed', error);
    this.backoffs.failed(cacheKey.id);
    if (policy.strategy === 'refresh-ahead') this.refreshAhead(request, entry);
  }
}

/** Runs at most one task for each id at its time, on a single timer. */
export class Scheduler {
  private readonly tasks = new Map<string, { dueAt: number; run: () => void }>();
  private timer: Timer | undefined;
  private wakeAt = Infinity;

  constructor(
    private readonly clock: Clock,
    private readonly mostTasks: number,
  ) {}

  /** When the id's task is due, if it has one. */
  dueAt(id: string): number | undefined {
    return this.tasks.get(id)?.dueAt;
  }

  /** Replaces the id's task. A new id is dropped while the scheduler is full. */
  schedule(id: string, dueAt: number, run: () => void): void {
    if (this.tasks.size >= this.mostTasks && !this.tasks.has(id)) return;
    this.tasks.set(id, { dueAt, run });
    if (dueAt < this.wakeAt) this.wakeUpAt(dueAt);
  }

  clear(): void {
    this.tasks.clear();
    this.timer?.cancel();
    this.wakeAt = Infinity;
  }

  private wakeUpAt(time: number): void {
    this.timer?.cancel();
    this.wakeAt = time;
    this.timer = this.clock.after(Math.max(0, time - this.clock.now()), () => this.runDue());
  }

  private runDue(): void {
    // Each pass looks at every task. Taking those due a little later too keeps the passes' cost a second constant.
    const horizon = this.clock.now() + Math.max(5, this.tasks.size / 500);
    const due: (() => void)[] = [];
    let next = (this.wakeAt = Infinity);
    for (const [id, { dueAt, run }] of this.tasks) {
      if (dueAt > horizon) next = Math.min(next, dueAt);
      else if (this.tasks.delete(id)) due.push(run);
    }
    if (next < Infinity) this.wakeUpAt(next);
    for (const run of due) run();
  }
}
