import { Chain, type Chained } from './collections.js';

/** Counts work that nobody awaits, so that `close` can. */
export class WorkCounter {
  private count = 0;
  private readonly waiting: (() => void)[] = [];

  begin(): void {
    this.count++;
  }

  end(): void {
    if (--this.count === 0) for (const resolve of this.waiting.splice(0)) resolve();
  }

  /** Resolves when no work is under way. */
  async drain(): Promise<void> {
    if (this.count > 0) await new Promise<void>((resolve) => this.waiting.push(resolve));
  }
}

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

/** A result has reached its callers once the promise jobs have run dry this often. A library may wait for a tick. */
const ROUNDS = 3;

/** Calls `action` once the code that a result wakes has run, and before any other event. */
export function afterTurn(action: () => void, rounds = ROUNDS): void {
  if (rounds > 0) queueMicrotask(() => process.nextTick(afterTurn, action, rounds - 1));
  else action();
}
