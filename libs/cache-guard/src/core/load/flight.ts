import type { Chain, Chained } from '../../support/chain.js';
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
  private leaseWait: LeaseWait | undefined;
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

  /** Made when a fill first has to wait, as most never do. */
  get wait(): LeaseWait {
    return (this.leaseWait ??= new LeaseWait(this.news, this.clock, this.fills[0]!.request.policy.maxWaitMs));
  }

  /** Set once a fill has waited. */
  get waited(): LeaseWait | undefined {
    return this.leaseWait;
  }

  /** Gives its callers an error and stops its work. */
  abandon(reason: Refusal): void {
    const loads = new Set(this.fills.map(({ load }) => load));
    for (const fill of this.fills) fill.end(failed(reason));
    for (const load of loads) load?.abandon(reason);
    this.end();
  }

  end(): void {
    if (this.ended) return;
    this.ended = true;
    this.deadline.cancel();
    this.leaseWait?.stop();
    this.underWay.remove(this);
  }
}
