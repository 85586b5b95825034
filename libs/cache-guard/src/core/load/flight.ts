import type { Chain, Chained } from '../../support/collections.js';
import type { Clock, Timer } from '../../support/clock.js';
import type { Refusal } from '../../support/errors.js';
import type { LeaseNews } from '../tiers/lease-news.js';
import type { Fill } from './fill.js';
import { LeaseWait } from './lease-wait.js';
import { failed } from './outcome.js';
import { timedOut } from './refusals.js';

/** The fills of one call that have missed, under one deadline: one fill for a single read, many for a batch. */
export class Flight implements Chained<Flight> {
  previous: Flight | undefined;
  next: Flight | undefined;
  private ended = false;
  /** Made when a fill first has to wait, as most never do. */
  private wait: LeaseWait | undefined;
  private readonly granted: Fill[] = [];
  private readonly again: Fill[] = [];
  private readonly loads: Promise<void>[] = [];
  private readonly deadline: Timer;

  constructor(
    private readonly fills: readonly Fill[],
    private readonly news: LeaseNews,
    private readonly clock: Clock,
    /** The flights under way, which it is among until it ends. */
    private readonly underWay: Chain<Flight>,
  ) {
    underWay.push(this);
    const { endsAt, request } = fills[0]!;
    const keys = (): string[] => fills.filter(({ ended }) => !ended).map((fill) => fill.request.cacheKey.key);
    this.deadline = clock.after(Math.max(0, endsAt - clock.now()), () => this.abandon(timedOut(request.policy, keys)));
  }

  /**
   * Sorts fills by what Redis said of their leases, and returns those that should load now. A batch loads its share
   * in one go, so not while some must ask again; but before it waits, or two batches could wait for each other.
   */
  triage(fills: readonly Fill[], newsCount: number): Fill[] {
    for (const fill of fills) {
      if (fill.ended) continue;
      fill.miss();
      const lease = fill.lookup.reply?.lease;
      if (fill.turn) this.waiting().forTurn(fill, fill.turn);
      else if (typeof lease !== 'number' || fill.isAlone) this.granted.push(fill);
      else if (lease > 0) this.waiting().forLease(fill, lease, newsCount);
      else this.again.push(fill);
    }
    return this.again.length > 0 ? [] : this.granted.splice(0);
  }

  /** Keeps the deadline running until the load has ended. */
  loading(load: Promise<void>): void {
    this.loads.push(load);
  }

  /** The fills that should ask Redis again, as soon as there are some. Empty once every fill has ended. */
  async nextToAsk(): Promise<Fill[]> {
    if (this.again.length > 0) return this.again.splice(0);
    const woken = this.wait ? await this.wait.next() : [];
    if (woken.length === 0) for (const load of this.loads) await load;
    return woken;
  }

  /** Whether the fill should load even if another instance holds the lease. */
  isOutOfPatience(fill: Fill): boolean {
    return this.wait?.isOutOfPatience(fill) ?? false;
  }

  /** Gives its callers an error and stops its work. */
  abandon(reason: Refusal): void {
    const loads = new Set(this.fills.map(({ load }) => load));
    for (const fill of this.fills) fill.abandon(failed(reason));
    for (const load of loads) load?.abandon(reason);
    this.end();
  }

  end(): void {
    if (this.ended) return;
    this.ended = true;
    this.deadline.cancel();
    this.wait?.stop();
    this.underWay.remove(this);
  }

  private waiting(): LeaseWait {
    return (this.wait ??= new LeaseWait(this.news, this.clock, this.fills[0]!.request.policy.maxWaitMs));
  }
}
