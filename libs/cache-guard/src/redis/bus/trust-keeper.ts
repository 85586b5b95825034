import type { Trust } from '../../core/tiers/shared-tier.js';
import type { Clock } from '../../support/clock.js';
import type { Availability } from '../availability.js';

/** How long L1 is trusted after a pulse. A lost message is noticed well within the promised 3 s. */
const TRUST_MS = 2000;

/** The question to Redis that readers wait for. */
interface Question {
  readonly answer: Promise<void>;
  resolve(): void;
  isOverdue: boolean;
}

/**
 * Decides how long the instance may go on answering from what it knows.
 *
 * While the pulse runs, a lost message or link is soon noticed. After a freeze or an idle time it would not be, so
 * Redis is asked first. If Redis refuses connections, that is an outage like any other and L1 serves. If it gives no
 * answer either way, a new connection might have got one, so L1 is emptied.
 */
export class TrustKeeper {
  private question: Question | undefined;
  private timer: NodeJS.Timeout | undefined;
  private state: Availability['state'] = 'starting';

  constructor(
    private readonly trust: Trust,
    private readonly availability: Availability,
    private readonly clock: Clock,
    private readonly timeoutMs: number,
    private readonly emptyMemory: () => void,
  ) {}

  pulse(isIdle: boolean): void {
    if (this.state !== 'up' || this.question) return;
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
      if (this.question?.isOverdue) return this.giveUp();
      void this.confirm();
      this.availability.reconnect();
    } else if (hasChanged || isRefused) {
      this.conclude();
    }
  }

  /** Resolves when the trust holds again. */
  confirm(): Promise<void> {
    if (this.question) return this.question.answer;
    let resolve!: () => void;
    const answer = new Promise<void>((given) => (resolve = given));
    const question = (this.question = { answer, resolve, isOverdue: false });
    const askedAt = this.clock.now();
    this.setTimer(question);
    void this.availability.check().then((isUp) => isUp && this.question === question && this.conclude(askedAt));
    return answer;
  }

  close(): void {
    this.state = 'away';
    this.conclude();
  }

  /** While Redis still counts as up, the readers would wait for it a second time, so the heartbeat gets to fail first. */
  private setTimer(question: Question): void {
    const timeOut = (): void => {
      if (this.question !== question) return;
      if (question.isOverdue || this.state !== 'up') return this.giveUp();
      question.isOverdue = true;
      this.setTimer(question);
    };
    // Replies that came while the event loop was blocked are read before it gives up.
    this.timer = setTimeout(() => setImmediate(timeOut), this.timeoutMs);
  }

  private giveUp(): void {
    this.emptyMemory();
    this.conclude();
  }

  private conclude(from?: number): void {
    clearTimeout(this.timer);
    this.extend(from);
    this.question?.resolve();
    this.question = undefined;
  }

  private extend(from = this.clock.now()): void {
    this.trust.isAway = this.state !== 'up';
    this.trust.until = this.trust.isAway ? -Infinity : from + TRUST_MS;
  }
}
