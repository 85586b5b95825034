import { isSetupError } from './errors.js';

const SHORTEST_MS = 60;
/** With one attempt to connect and a replay, this keeps recovery within the promised 3 s. */
const LONGEST_MS = 1500;
/** A wait prolongs an outage, so it is at most this share of the outage so far. */
const SHARE_OF_OUTAGE = 0.4;

/** Spaces out attempts to reach a server, with jitter so that instances do not come in step. */
export class Backoff {
  private troubleSince = -Infinity;
  private lastAttemptAt = -Infinity;

  constructor(private readonly random: () => number) {}

  /** Notes that an attempt begins. */
  attempt(): void {
    this.lastAttemptAt = performance.now();
  }

  /** Notes that the trouble is over, unless the last attempt was so recent that this could be flapping. */
  resetIfStable(): void {
    if (performance.now() - this.lastAttemptAt > LONGEST_MS) this.troubleSince = -Infinity;
  }

  /** How long to wait before the next attempt. */
  delayMs(cause?: unknown): number {
    const now = performance.now();
    if (this.troubleSince === -Infinity) this.troubleSince = now;
    const grown = Math.max(SHORTEST_MS, SHARE_OF_OUTAGE * (now - this.troubleSince));
    const spacing = (isSetupError(cause) ? LONGEST_MS : Math.min(LONGEST_MS, grown)) * (1 - this.random() / 2);
    // An attempt that hung has done part of the waiting.
    return Math.max(spacing - (now - Math.max(this.lastAttemptAt, this.troubleSince)), 0);
  }
}
