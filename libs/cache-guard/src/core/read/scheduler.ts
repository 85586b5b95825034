import type { Clock, Timer } from '../../support/clock.js';

/** Runs at most one task for each id at its time, on a single timer. */
export class Scheduler {
  private readonly tasks = new Map<string, { dueAt: number; run: () => void }>();
  private timer: Timer | undefined;
  private wakeAt = Infinity;

  constructor(
    private readonly clock: Clock,
    private readonly mostTasks: number,
  ) {}

  /** When the id's task is due, if it has one. */
  dueAt(id: string): number | undefined {
    return this.tasks.get(id)?.dueAt;
  }

  /** Replaces the id's task. A new id is dropped while the scheduler is full. */
  schedule(id: string, dueAt: number, run: () => void): void {
    if (this.tasks.size >= this.mostTasks && !this.tasks.has(id)) return;
    this.tasks.set(id, { dueAt, run });
    if (dueAt < this.wakeAt) this.wakeUpAt(dueAt);
  }

  clear(): void {
    this.tasks.clear();
    this.timer?.cancel();
    this.wakeAt = Infinity;
  }

  private wakeUpAt(time: number): void {
    this.timer?.cancel();
    this.wakeAt = time;
    this.timer = this.clock.after(Math.max(0, time - this.clock.now()), () => this.runDue());
  }

  private runDue(): void {
    // Each pass looks at every task. Taking those due a little later too keeps the passes' cost a second constant.
    const horizon = this.clock.now() + Math.max(5, this.tasks.size / 500);
    const due: (() => void)[] = [];
    let next = (this.wakeAt = Infinity);
    for (const [id, { dueAt, run }] of this.tasks) {
      if (dueAt > horizon) next = Math.min(next, dueAt);
      else if (this.tasks.delete(id)) due.push(run);
    }
    if (next < Infinity) this.wakeUpAt(next);
    for (const run of due) run();
  }
}
