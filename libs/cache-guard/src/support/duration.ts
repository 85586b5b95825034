import { parse } from '@lukeed/ms';

const MOST_REMEMBERED = 1000;
const ZERO = /^0+(\.0+)?(?![\d.])/;

/** Milliseconds, or text such as `'30s'`, `'5 min'`, `'1h'` or `'60000'`. */
export type Duration = number | string;

// The service parses its policy on every call, and an app uses only a handful of spellings.
const remembered = new Map<string, number>();

/** The duration in milliseconds; `NaN` for anything that is not a finite duration of zero or more. */
export function toMs(duration: unknown): number {
  if (typeof duration === 'number') return duration >= 0 && duration < Infinity ? duration : NaN;
  if (typeof duration !== 'string') return NaN;
  let ms = remembered.get(duration);
  if (ms === undefined) {
    // The parser has no answer for zero, so a zero is checked as a one of the same unit.
    const text = duration.trim();
    ms = ZERO.test(text) ? 0 * toMs(parse(text.replace(ZERO, '1'))) : toMs(parse(text));
    if (remembered.size >= MOST_REMEMBERED) remembered.clear();
    remembered.set(duration, ms);
  }
  return ms;
}
