/** Node fires a longer timer at once, so longer waits are cut to this. */
export const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** A scheduled call. */
export interface Timer {
  cancel(): void;
}

/** The time that lifetimes, deadlines and refreshes follow. */
export interface Clock {
  /** Milliseconds since some fixed moment; never goes back. */
  now(): number;
  /** Calls `action` once, `delayMs` from now. */
  after(delayMs: number, action: () => void): Timer;
}

class SystemTimer implements Timer {
  constructor(private readonly handle: NodeJS.Timeout) {}

  cancel(): void {
    clearTimeout(this.handle);
  }
}

/** Real time. It is monotonic, so setting the machine's date neither expires nor prolongs an entry. */
export class SystemClock implements Clock {
  private readonly source = performance;

  now(): number {
    return this.source.now();
  }

  after(delayMs: number, action: () => void): Timer {
    // Whole milliseconds let Node keep timers of one length in one list.
    return new SystemTimer(setTimeout(action, Math.min(Math.ceil(delayMs), LONGEST_TIMER_MS)));
  }
}
