/** Someone who waits for a round. */
interface Waiter {
  resolve(): void;
  reject(error: unknown): void;
}

/**
 * Repeats a round, one at a time, after a pause or as soon as someone asks for one. Rounds run in the async context of
 * `start`. In a caller's, they could land in its transaction, where the cache only promises to invalidate later.
 */
export class Poller {
  private waiters: Waiter[] = [];
  private wake: (() => void) | undefined;
  private stoppedBy: Error | undefined;
  private running: Promise<void> | undefined;

  constructor(
    private readonly round: () => Promise<void>,
    /** Runs once a round's waiters have been answered, and resolves to the time from its start to the next one's. */
    private readonly between: () => Promise<number>,
  ) {}

  start(): void {
    this.running ??= this.loop();
  }

  /** Settles as the first round does that begins after this call. */
  next(): Promise<void> {
    if (this.stoppedBy) return Promise.reject(this.stoppedBy);
    this.wake?.();
    return new Promise((resolve, reject) => this.waiters.push({ resolve, reject }));
  }

  /** Rejects those whose round does not succeed any more, and resolves when the one under way has ended. */
  async stop(reason: Error): Promise<void> {
    this.stoppedBy = reason;
    for (const waiter of this.waiters.splice(0)) waiter.reject(reason);
    this.wake?.();
    await this.running;
  }

  private async loop(): Promise<void> {
    while (!this.stoppedBy) {
      const waiters = this.waiters.splice(0);
      const begunAt = performance.now();
      await this.round().then(
        () => waiters.forEach((waiter) => waiter.resolve()),
        (error: unknown) => waiters.forEach((waiter) => waiter.reject(this.stoppedBy ?? error)),
      );
      const pauseMs = begunAt + (await this.between()) - performance.now();
      if (this.waiters.length === 0 && !this.stoppedBy) await this.pause(Math.max(0, pauseMs));
    }
  }

  private pause(ms: number): Promise<void> {
    return new Promise((resolve) => {
      const timer = setTimeout(resolve, ms);
      this.wake = () => {
        clearTimeout(timer);
        resolve();
      };
    });
  }
}
