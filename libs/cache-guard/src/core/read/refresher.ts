import { AsyncResource } from 'node:async_hooks';
import type { Entry } from '../model/entry.js';
import type { LoadingRead } from '../load/flight.js';
import type { Singleflight } from './singleflight.js';
import type { Runtime } from '../runtime.js';
import { Scheduler } from './scheduler.js';

const FIRST_BACKOFF_MS = 250;
const LONGEST_BACKOFF_MS = 10_000;

/** Reloads entries in the background, in the async context of the read that set it off. */
export class Refresher {
  private readonly scheduler: Scheduler;
  private readonly backoffs = new Map<string, { until: number; ms: number }>();

  constructor(
    private readonly runtime: Runtime,
    private readonly flights: Singleflight,
    private readonly mostKeys: number,
  ) {
    this.scheduler = new Scheduler(runtime.clock, mostKeys);
  }

  /** Refreshes the entry now, unless that is under way or has just failed. */
  refresh(read: LoadingRead, entry: Entry): void {
    const backoff = this.backoffs.get(read.address.id);
    if (!backoff || this.runtime.clock.now() >= backoff.until) this.start(read, entry);
  }

  /** Refreshes an entry that has been read, early enough to be done before it expires. */
  refreshAhead(read: LoadingRead, entry: Entry): void {
    const { freshMs, loadMs } = entry.terms;
    if (freshMs === Infinity || !this.runtime.caching) return;
    const leadMs = Math.min(0.9 * freshMs, Math.max(0.25 * freshMs, 2 * loadMs + 50));
    const dueAt = Math.max(entry.freshUntil - leadMs, this.backoffs.get(read.address.id)?.until ?? -Infinity);
    // Each lookup of one Redis entry gives it a slightly different age.
    const isPlanned = Math.abs(dueAt - (this.scheduler.dueAt(read.address.id) ?? Infinity)) < 1;
    if (isPlanned || dueAt >= entry.freshUntil) return;
    const context = new AsyncResource('CacheGuardRefresh');
    this.scheduler.schedule(read.address.id, dueAt, () => {
      if (this.isStillHeld(read, entry)) context.runInAsyncScope(() => this.start(read, entry));
    });
  }

  clear(): void {
    this.scheduler.clear();
    this.backoffs.clear();
  }

  private start(read: LoadingRead, entry: Entry): void {
    const { id } = read.address;
    if (!this.runtime.caching || this.flights.find(id)) return;
    const flight = this.flights.create({ ...read, parent: undefined }, 'refresh');
    flight.start(undefined, entry);
    void flight.outcome.then(({ result }) => {
      if (result?.kind === 'failure') this.backOff(read, entry, result.value);
      else if (flight.load?.tainted) this.backOff(read, entry, new Error('it depends on a load that failed'));
      else this.backoffs.delete(id);
    });
  }

  /** An entry that has since been invalidated, replaced or evicted must be read again to earn its refresh. */
  private isStillHeld({ address, policy }: LoadingRead, entry: Entry): boolean {
    if (!policy.memory) return true;
    const held = this.runtime.local.peek(address.id);
    return held === entry || (entry.fillId !== '' && held?.fillId === entry.fillId);
  }

  private backOff(read: LoadingRead, entry: Entry, error: unknown): void {
    if (!this.runtime.caching) return;
    const { address, policy } = read;
    policy.group.logHidden('its old value was not refreshed', error);
    const ms = Math.min(LONGEST_BACKOFF_MS, 2 * (this.backoffs.get(address.id)?.ms ?? FIRST_BACKOFF_MS / 2));
    if (this.backoffs.size >= this.mostKeys) this.backoffs.clear();
    this.backoffs.set(address.id, { until: this.runtime.clock.now() + ms, ms });
    if (policy.strategy === 'refresh-ahead') this.refreshAhead(read, entry);
  }
}
