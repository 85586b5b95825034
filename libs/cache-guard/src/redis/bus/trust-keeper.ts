import type { Trust } from '../../core/tiers/trust.js';
import type { Clock } from '../../support/clock.js';
import type { Availability } from '../availability.js';

/** How long L1 is trusted after a pulse. A lost message is noticed well within the promised 3 s. */
const TRUST_MS = 2000;

/**
 * Decides how long the instance may go on answering from what it knows.
 *
 * While the pulse runs, a lost message or link is soon noticed. After a freeze or an idle time it would not be, so
 * Redis is asked first. If Redis refuses connections, that is an outage like any other and L1 serves. If it gives no
 * answer either way, a new connection might have got one, so L1 is emptied.
 */
export class TrustKeeper {
  private confirming: Promise<void> | undefined;
  private conclude: (() => void) | undefined;
  private state: Availability['state'] = 'starting';

  constructor(
    private readonly trust: Trust,
    private readonly availability: Availability,
    private readonly clock: Clock,
    private readonly timeoutMs: number,
    private readonly emptyMemory: () => void,
  ) {}

  pulse(isIdle: boolean): void {
    if (this.state !== 'up' || this.confirming) return;
    if (isIdle) this.trust.until = -Infinity;
    else if (this.clock.now() < this.trust.until) this.extend();
    else void this.confirm();
  }

  /** Follows Redis's state. An outage that begins after a silence may be just a connection that was dropped in it. */
  update(): void {
    const { state, isRefused } = this.availability;
    const hasChanged = state !== this.state;
    this.state = state;
    if (hasChanged && state === 'away' && this.clock.now() >= this.trust.until) {
      void this.confirm();
      this.availability.reconnect();
    } else if (hasChanged || isRefused) {
      this.extend();
      this.conclude?.();
    }
  }

  /** Resolves when the trust holds again, within the timeout. */
  confirm(): Promise<void> {
    return (this.confirming ??= new Promise((resolve) => {
      // Replies that came while the event loop was blocked are read before it gives up.
      const timer = setTimeout(() => setImmediate(() => this.conclude === conclude && giveUp()), this.timeoutMs);
      const conclude = (this.conclude = (): void => {
        clearTimeout(timer);
        this.confirming = this.conclude = undefined;
        resolve();
      });
      const giveUp = (): void => {
        this.emptyMemory();
        this.extend();
        conclude();
      };
      const askedAt = this.clock.now();
      void this.availability.check().then((isUp) => {
        if (!isUp || this.conclude !== conclude) return;
        this.extend(askedAt);
        conclude();
      });
    }));
  }

  close(): void {
    this.trust.until = Infinity;
    this.conclude?.();
  }

  private extend(from = this.clock.now()): void {
    this.trust.until = this.state === 'up' ? from + TRUST_MS : Infinity;
  }
}
