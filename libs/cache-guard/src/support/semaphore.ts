import { Chain, type Chained } from './chain.js';
import { WorkCounter } from './work-counter.js';

interface Waiter extends Chained<Waiter> {
  readonly wake: () => void;
}

/** Runs a limited number of tasks at once, and the rest in the order in which they came. */
export class Semaphore {
  private readonly waiters = new Chain<Waiter>();
  private readonly tasks = new WorkCounter();

  constructor(private free: number) {}

  /** Calls `task` at once if there is room. */
  async run<T>(task: () => Promise<T>): Promise<T> {
    this.tasks.begin();
    if (this.free > 0) this.free--;
    else await new Promise<void>((wake) => this.waiters.push({ wake, previous: undefined, next: undefined }));
    try {
      return await task();
    } finally {
      this.release();
    }
  }

  /** Resolves when no task runs or waits. */
  drain(): Promise<void> {
    return this.tasks.drain();
  }

  private release(): void {
    const next = this.waiters.first;
    if (next) this.waiters.remove(next);
    else this.free++;
    next?.wake();
    this.tasks.end();
  }
}
