import { AsyncResource } from 'node:async_hooks';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { type Clock, type Timer, type Duration, toMs } from '../../support/clock.js';
import { invalidOption, is } from '../../support/rules.js';

interface Scheduled {
  readonly dueAt: number;
  readonly action: () => void;
}

/** A clock that moves only when it is told to. */
export class ManualClock implements Clock {
  private time = 0;
  private readonly scheduled = new Set<Scheduled>();

  /** How many timers have neither fired nor been cancelled. */
  get pending(): number {
    return this.scheduled.size;
  }

  now(): number {
    return this.time;
  }

  after(delayMs: number, action: () => void): Timer {
    // Like a real timer, the action keeps the async context in which it was scheduled.
    const timer = { dueAt: this.time + delayMs, action: AsyncResource.bind(action) };
    this.scheduled.add(timer);
    return { cancel: () => void this.scheduled.delete(timer) };
  }

  /** Moves on by `duration`. Each timer fires at its own moment, and the promises it sets off run before the next. */
  async advance(duration: Duration): Promise<void> {
    if (!is.duration.accepts(duration)) {
      throw invalidOption('advance()', 'duration', duration, `it must be ${is.duration.expected}`);
    }
    const end = this.time + toMs(duration);
    await nextTurn();
    for (let timer = this.firstDueBy(end); timer; timer = this.firstDueBy(end)) {
      this.scheduled.delete(timer);
      this.time = Math.max(this.time, timer.dueAt);
      timer.action();
      await nextTurn();
    }
    this.time = Math.max(this.time, end);
  }

  private firstDueBy(end: number): Scheduled | undefined {
    let first: Scheduled | undefined;
    for (const timer of this.scheduled) {
      if (timer.dueAt <= end && (!first || timer.dueAt < first.dueAt)) first = timer;
    }
    return first;
  }
}
