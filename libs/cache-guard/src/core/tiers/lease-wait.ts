import type { Clock, Timer } from '../../support/clock.js';
import { SetMap } from '../../support/collections.js';
import type { CacheKey } from '../model/cache-key.js';

/** Why a waiter should look at Redis again: the holder's load has `ended`, or the lease was `freed` before that. */
type WakeCause = 'ended' | 'freed' | 'unknown';

/** After this many tries in vain, a waiter loads beside the holder. */
const MOST_TRIES = 2;
/**
 * How many tries each cause uses up. A load that ended with nothing to serve uses all, since the next would probably
 * end the same way, and the instances would load in single file.
 */
const TRIES: Record<WakeCause, number> = { ended: MOST_TRIES, freed: 1, unknown: 0 };

/** One fill's wait. */
interface Waiter {
  readonly cacheKey: CacheKey;
  tries: number;
  /** It was woken after its last claim was sent. */
  isWoken: boolean;
  readonly onWake: () => void;
}

/** Passes what the bus says of a key to those who wait for another instance's lease on it. */
export class LeaseWaiters {
  /** How many times it was told to wake somebody, whether or not anybody waited. */
  count = 0;
  readonly byKey = new SetMap<Waiter>();

  /** `variant` is given where only the lease of that variant has ended. */
  wake(key: string, cause: WakeCause, variant?: string): void {
    this.count++;
    for (const waiter of this.byKey.get(key)) {
      if (variant === undefined || variant === waiter.cacheKey.variant) wake(waiter, cause);
    }
  }

  wakeAll(): void {
    this.count++;
    for (const waiter of this.byKey.values()) wake(waiter);
  }
}

/** The fills of one call that wait: for another instance's lease to end, or for their turn on this instance. */
export class LeaseWait<Fill extends { readonly cacheKey: CacheKey }> {
  private readonly waiters = new Map<Fill, Waiter>();
  private readonly waiting = new Set<Fill>();
  private maxWait: Timer | undefined;
  private isOverdue = false;
  private leaseTimer: NodeJS.Timeout | undefined;
  private resume: (() => void) | undefined;

  constructor(
    private readonly all: LeaseWaiters,
    private readonly clock: Clock,
    private readonly maxWaitMs: number,
  ) {}

  /** Whether the fill should load even if another instance holds the lease. */
  hasWaitedEnough(fill: Fill): boolean {
    return this.isOverdue || (this.waiters.get(fill)?.tries ?? 0) >= MOST_TRIES;
  }

  /** Lets a fill wait for a lease with `leftMs` to run. `wakeCount` is {@link LeaseWaiters.count} before it asked. */
  forLease(fill: Fill, leftMs: number, wakeCount: number): void {
    const waiter = this.add(fill);
    const { key } = fill.cacheKey;
    if (!this.all.byKey.get(key).has(waiter)) {
      this.all.byKey.add(key, waiter);
      // The holder's message comes on another connection, and may have overtaken the reply that says to wait for it.
      waiter.isWoken = this.all.count !== wakeCount;
    }
    // A holder that dies sends no message. Leases run on Redis's time, not on the cache's clock.
    this.leaseTimer ??= setTimeout(() => this.wakeAll(), leftMs);
    this.maxWait ??= this.clock.after(this.maxWaitMs, () => {
      this.isOverdue = true;
      this.wakeAll();
    });
  }

  forTurn(fill: Fill, turn: Promise<void>): void {
    const waiter = this.add(fill);
    void turn.then(() => wake(waiter));
  }

  /** The fills that should ask Redis again, as soon as there is one. Empty when none is left waiting. */
  async next(): Promise<Fill[]> {
    while (this.waiting.size > 0) {
      const woken = [...this.waiting].filter((fill) => this.waiters.get(fill)!.isWoken);
      for (const fill of woken) {
        this.waiting.delete(fill);
        this.waiters.get(fill)!.isWoken = false;
      }
      if (woken.length > 0) return woken;
      await new Promise<void>((resolve) => (this.resume = resolve));
    }
    return [];
  }

  stop(): void {
    for (const waiter of this.waiters.values()) this.all.byKey.delete(waiter.cacheKey.key, waiter);
    this.waiting.clear();
    this.maxWait?.cancel();
    clearTimeout(this.leaseTimer);
    this.resume?.();
  }

  private add(fill: Fill): Waiter {
    const waiter = this.waiters.get(fill) ?? { cacheKey: fill.cacheKey, tries: 0, isWoken: false, onWake: this.onWake };
    this.waiters.set(fill, waiter);
    this.waiting.add(fill);
    return waiter;
  }

  private wakeAll(): void {
    clearTimeout(this.leaseTimer);
    this.leaseTimer = undefined;
    for (const waiter of this.waiters.values()) wake(waiter);
  }

  private readonly onWake = (): void => this.resume?.();
}

function wake(waiter: Waiter, cause: WakeCause = 'unknown'): void {
  waiter.tries += TRIES[cause];
  waiter.isWoken = true;
  waiter.onWake();
}
