import type { Timer } from '../../support/clock.js';
import type { CacheKey } from '../model/cache-key.js';
import type { Entry } from '../model/entry.js';
import type { Found } from '../tiers/lookups.js';
import type { Policy } from '../policy/policy.js';
import type { Runtime } from '../runtime.js';
import type { Lease } from '../tiers/shared-tier.js';

/** How the wait ended. With neither a lease nor a fill, Redis could not help and this instance loads on its own. */
interface LeaseWaitEnd {
  readonly lease?: Lease;
  /** The fresh entry that another instance stored. */
  readonly filled?: Pick<Found, 'entry' | 'since' | 'current'>;
  /** The entry that Redis held, if it would not do. */
  readonly old: Entry | undefined;
}

/** Gets the lease on an entry, or waits until whoever holds it has filled the entry. */
export class LeaseWait {
  private stopped = false;
  private overdue: boolean;
  private patience: Timer | undefined;
  /** There was news since the last claim was sent. */
  private woken = false;
  private resume: (() => void) | undefined;

  constructor(
    private readonly runtime: Runtime,
    private readonly address: CacheKey,
    private readonly policy: Policy,
    private readonly replaces: Entry | undefined,
  ) {
    this.overdue = policy.maxWaitMs === 0;
  }

  async run(found: Found | undefined): Promise<LeaseWaitEnd> {
    const { runtime, address, policy } = this;
    let old: Entry | undefined;
    try {
      for (; !this.stopped; found = undefined) {
        found ??= await runtime.lookups?.find(address, policy.memory);
        if (!found?.reading || this.stopped) break;
        const { reading, entry, since, current } = found;
        if (entry && this.willDo(entry)) return { filled: { entry, since, current }, old };
        old = entry;

        // The holder's message comes on another connection, and may overtake the reply that says to wait for it.
        this.woken = false;
        const claim = await runtime.shared!.claim(address, reading, this.overdue);
        if (typeof claim !== 'number') return { lease: claim, old };
        if (claim > 0 && !this.woken) await this.sleep(claim);
      }
      return { old };
    } finally {
      this.patience?.cancel();
    }
  }

  /** Makes it look at Redis again now. */
  wake(): void {
    this.woken = true;
    this.resume?.();
  }

  stop(): void {
    this.stopped = true;
    this.wake();
  }

  private willDo(entry: Entry): boolean {
    return this.runtime.clock.now() < entry.freshUntil && entry.fillId !== this.replaces?.fillId;
  }

  /** Until there is news, or the lease would lapse if its holder had died. */
  private sleep(leaseLeftMs: number): Promise<void> {
    this.patience ??= this.runtime.clock.after(this.policy.maxWaitMs, () => {
      this.overdue = true;
      this.wake();
    });
    return new Promise((resolve) => {
      // Leases run on Redis's time, not on the cache's clock.
      const backstop = setTimeout(() => this.wake(), leaseLeftMs);
      this.resume = () => {
        clearTimeout(backstop);
        resolve();
      };
    });
  }
}
