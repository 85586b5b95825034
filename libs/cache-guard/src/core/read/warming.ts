import type { Clock, Timer } from '../../support/clock.js';
import { isRefusal, messageOf } from '../../support/errors.js';
import type { Log } from '../../support/log.js';
import type { Policy } from '../policy/policy.js';

/** Leaves most of a name's slots to real requests. */
const MOST_AT_ONCE = 16;

/** Yields the calls that load what should be cached at start-up. */
export type WarmCalls = () => Promise<Iterable<() => unknown> | AsyncIterable<() => unknown>>;

/** Warms one method. It ends when its calls have, or when none has ended for the policy's timeout. */
export class Warming {
  ended = false;
  private deadline: Timer | undefined;
  private readonly pauses = new Set<() => void>();

  constructor(
    private readonly policy: Policy,
    private readonly where: string,
    private readonly clock: Clock,
    private readonly log: Log,
  ) {}

  /** Never rejects: a cache that is not warm is only slower. */
  async run(calls: WarmCalls): Promise<void> {
    this.extendDeadline();
    try {
      const listed = await calls();
      // One generator for all workers, so that each call is taken once.
      const queue = (async function* (): AsyncGenerator<() => unknown> {
        yield* listed;
      })();
      const workers = Math.min(MOST_AT_ONCE, this.policy.concurrency);
      await Promise.all(Array.from({ length: workers }, () => this.work(queue)));
    } catch (error) {
      this.warn(error);
    }
    this.stop();
  }

  stop(): void {
    this.ended = true;
    this.deadline?.cancel();
    for (const endPause of this.pauses) endPause();
  }

  private async work(queue: AsyncIterable<() => unknown>): Promise<void> {
    for await (const call of queue) {
      await this.attempt(call);
      if (this.ended) return;
      this.extendDeadline();
    }
  }

  private async attempt(call: () => unknown): Promise<void> {
    while (!this.ended) {
      try {
        await call();
        return;
      } catch (error) {
        const isLimit = isRefusal(error) && (error.code === 'RATE_LIMITED' || error.code === 'QUEUE_FULL');
        if (!isLimit) return this.policy.classify(error) === 'failure' ? this.warn(error) : undefined;
        await this.pause(error.retryAfterMs);
      }
    }
  }

  private pause(ms: number): Promise<void> {
    return new Promise((resolve) => {
      const end = (): void => {
        timer.cancel();
        this.pauses.delete(end);
        resolve();
      };
      const timer = this.clock.after(this.ended ? 0 : ms, end);
      this.pauses.add(end);
    });
  }

  private extendDeadline(): void {
    this.deadline?.cancel();
    this.deadline = this.clock.after(this.policy.timeoutMs, () => {
      this.log.warn(`Warming ${this.where} timed out; the rest is loaded on demand.`);
      this.stop();
    });
  }

  private warn(error: unknown): void {
    if (!this.ended) this.log.warnOnce(`warming ${this.where}`, `Warming ${this.where} failed: ${messageOf(error)}`);
  }
}
