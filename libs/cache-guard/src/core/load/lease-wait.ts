import type { Clock, Timer } from '../../support/clock.js';
import type { LeaseNews, LeaseWaiter, News } from '../tiers/lease-news.js';
import type { Fill } from './fill.js';

/**
 * How much of a waiter's patience each kind of news uses up. A load that ended with nothing to serve uses all of it,
 * since the next would probably end the same way, and the instances would load in single file.
 */
const COST: Record<News, number> = { ended: 1, freed: 0.5, unknown: 0 };

class Waiter implements LeaseWaiter {
  patience = 1;
  /** There has been news since its last claim was sent. */
  woken = false;
  subscribed = false;

  constructor(
    private readonly variant: string,
    private readonly onWake: () => void,
  ) {}

  hear(news: News, variant = this.variant): void {
    if (variant !== this.variant) return;
    this.patience -= COST[news];
    this.woken = true;
    this.onWake();
  }
}

/** The fills of one flight that wait: for another instance's lease to end, or for their turn. */
export class LeaseWait {
  private readonly waiters = new Map<Fill, Waiter>();
  private readonly waiting = new Set<Fill>();
  private maxWait: Timer | undefined;
  private overdue = false;
  private backstop: NodeJS.Timeout | undefined;
  private resume: (() => void) | undefined;

  constructor(
    private readonly news: LeaseNews,
    private readonly clock: Clock,
    private readonly maxWaitMs: number,
  ) {}

  /** Whether the fill should load even if another instance holds the lease. */
  isOutOfPatience(fill: Fill): boolean {
    return this.overdue || (this.waiters.get(fill)?.patience ?? 1) <= 0;
  }

  /** Lets a fill wait for a lease with `leftMs` to run. `newsCount` is how much news there was before it asked. */
  forLease(fill: Fill, leftMs: number, newsCount: number): void {
    const waiter = this.add(fill);
    if (!waiter.subscribed) {
      this.news.subscribe(fill.request.cacheKey.key, waiter);
      waiter.subscribed = true;
      // The holder's message comes on another connection, and may have overtaken the reply that says to wait for it.
      waiter.woken = this.news.count !== newsCount;
    }
    // A holder that dies sends no message. Leases run on Redis's time, not on the cache's clock.
    this.backstop ??= setTimeout(() => this.wakeAll(), leftMs);
    this.maxWait ??= this.clock.after(this.maxWaitMs, () => {
      this.overdue = true;
      this.wakeAll();
    });
  }

  forTurn(fill: Fill, turn: Promise<void>): void {
    const waiter = this.add(fill);
    void turn.then(() => waiter.hear('unknown'));
  }

  /** The fills that should ask again, as soon as there is one. Empty when none is left waiting. */
  async next(): Promise<Fill[]> {
    while (this.waiting.size > 0) {
      const woken = [...this.waiting].filter((fill) => this.waiters.get(fill)!.woken);
      for (const fill of woken) {
        this.waiting.delete(fill);
        this.waiters.get(fill)!.woken = false;
      }
      if (woken.length > 0) return woken;
      await new Promise<void>((resolve) => (this.resume = resolve));
    }
    return [];
  }

  stop(): void {
    for (const [fill, waiter] of this.waiters) this.news.unsubscribe(fill.request.cacheKey.key, waiter);
    this.waiting.clear();
    this.maxWait?.cancel();
    clearTimeout(this.backstop);
    this.resume?.();
  }

  private add(fill: Fill): Waiter {
    const waiter = this.waiters.get(fill) ?? new Waiter(fill.request.cacheKey.variant, this.wake);
    this.waiters.set(fill, waiter);
    this.waiting.add(fill);
    return waiter;
  }

  private wakeAll(): void {
    clearTimeout(this.backstop);
    this.backstop = undefined;
    for (const waiter of this.waiters.values()) waiter.hear('unknown');
  }

  private readonly wake = (): void => this.resume?.();
}
