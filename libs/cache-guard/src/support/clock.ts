import { parse } from '@lukeed/ms';
import { BoundedMap } from './collections.js';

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

const ZERO = /^0+(\.0+)?(?![\d.])/;

/** Milliseconds, or text such as `'30s'`, `'5 min'`, `'1h'` or `'60000'`. */
export type Duration = number | string;

// The service parses its policy on every call, and an app uses only a handful of spellings.
const remembered = new BoundedMap<string, number>(1000);

/** The duration in milliseconds; `NaN` for anything that is not a finite duration of zero or more. */
export function toMs(duration: unknown): number {
  if (typeof duration === 'number') return duration >= 0 && duration < Infinity ? duration : NaN;
  if (typeof duration !== 'string') return NaN;
  let ms = remembered.get(duration);
  if (ms === undefined) {
    // The parser has no answer for zero, so a zero is checked as a one of the same unit.
    const text = duration.trim();
    ms = ZERO.test(text) ? 0 * toMs(parse(text.replace(ZERO, '1'))) : toMs(parse(text));
    remembered.set(duration, ms);
  }
  return ms;
}
