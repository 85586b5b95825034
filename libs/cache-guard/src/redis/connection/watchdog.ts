import { Chain, type Chained } from '../../support/chain.js';

const TICKS = 10;

/** An operation that waits for Redis. */
export interface Pending extends Chained<Pending> {
  /** How many bytes its connection has received, or any number that grows while a long reply arrives. */
  progress(): number;
  reject(error: unknown): void;
}

/**
 * Notices a silent Redis, with one timer for all operations.
 *
 * It counts ticks in which the oldest operation made no progress, not elapsed time. A stalled event loop is therefore
 * one tick however long it lasts, and a long reply or backlog that keeps arriving is no silence at all.
 */
export class Watchdog {
  private pending = new Chain<Pending>();
  private timer: NodeJS.Timeout | undefined;
  private oldest: Pending | undefined;
  private lastProgress = 0;
  private silentTicks = 0;

  constructor(
    private readonly limitMs: number,
    private readonly onSilence: (error: Error) => void,
  ) {}

  add(operation: Pending): void {
    this.pending.push(operation);
    this.timer ??= setInterval(() => this.tick(), this.limitMs / TICKS);
  }

  remove(operation: Pending): void {
    this.pending.remove(operation);
  }

  /** Rejects every operation and stops. */
  abort(error: unknown): void {
    clearInterval(this.timer);
    this.pending.forEach((operation) => operation.reject(error));
    this.pending = new Chain();
  }

  private tick(): void {
    const oldest = this.pending.first;
    const progress = oldest?.progress() ?? 0;
    this.silentTicks = oldest === this.oldest && progress === this.lastProgress ? this.silentTicks + 1 : 1;
    this.oldest = oldest;
    this.lastProgress = progress;
    if (!oldest) {
      clearInterval(this.timer);
      this.timer = undefined;
    } else if (this.silentTicks >= TICKS) {
      this.onSilence(new Error(`no answer within ${this.limitMs} ms`));
    }
  }
}
