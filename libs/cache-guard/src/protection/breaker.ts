import { toMs, type Duration } from '../support/duration.js';
import { FailureWindow } from './failure-window.js';

const MOST_FAILED_KEYS = 1000;
/** Short, because errors that looked like an outage may have been a burst of bad requests. */
const FIRST_PAUSE_MS = 80;
/** A probe may be slow by itself, so after this long, or after the pause, another may run beside it. */
const PROBE_PATIENCE_MS = 250;

/** opossum's thresholds. */
export interface BreakerOptions {
  /** It opens when more than this share of the loads in the window failed. By default 50. */
  errorThresholdPercentage?: number;
  /** It stays closed while the window holds fewer loads than this. By default 10. */
  volumeThreshold?: number;
  /** The longest pause before a probe. The first is 80 ms, and each failed probe doubles it. By default `'10s'`. */
  resetTimeout?: Duration;
  /** The length of the window. By default `'10s'`. */
  rollingCountTimeout?: Duration;
  /** The number of steps in which the window moves. By default 10. */
  rollingCountBuckets?: number;
}

/** `'half-open'`: the next load probes the source. */
export type BreakerState = 'closed' | 'open' | 'half-open';

/** How a load got past the breaker. */
export type Admission = 'ordinary' | 'probe' | 'suspect';

/**
 * A circuit breaker: stops the loads of one name and partition while their source is failing.
 *
 * It is told of each load when that has ended. Only then is it known whether the load counts: hits never come here, so
 * one broken hot key would otherwise be most of what the breaker sees.
 */
export class Breaker {
  private current: BreakerState = 'closed';
  private readonly window: FailureWindow;
  private readonly windowMs: number;
  private readonly longestPauseMs: number;
  /** The keys that have failed. They may be broken on their own, so they must not take every probe. */
  private readonly failedAt = new Map<string, number>();
  private lastFailureAt = -Infinity;
  private pauseMs = 0;
  private probeAt = 0;
  private timer: NodeJS.Timeout | undefined;
  private lastSuccessAt = -Infinity;
  /** When the next probe may start, and the next try of a key that has failed. */
  private nextTryAt = { probe: 0, suspect: 0 };
  private shutDown = false;

  constructor(
    options: BreakerOptions,
    private readonly onChange: (state: BreakerState, previous: BreakerState) => void,
  ) {
    this.windowMs = toMs(options.rollingCountTimeout ?? '10s');
    this.longestPauseMs = toMs(options.resetTimeout ?? '10s');
    const thresholds = {
      errorThresholdPercentage: options.errorThresholdPercentage ?? 50,
      volumeThreshold: options.volumeThreshold ?? 10,
      rollingCountTimeout: this.windowMs,
      rollingCountBuckets: options.rollingCountBuckets ?? 10,
    };
    this.window = new FailureWindow(thresholds, () => this.open());
  }

  get state(): BreakerState {
    return this.current;
  }

  /** How long until a load may be let through. */
  get retryAfterMs(): number {
    return this.current === 'open' ? Math.max(1, this.probeAt - performance.now()) : 1000;
  }

  /** Whether it knows of no recent failure, so that nothing is lost if it is dropped. */
  get isQuiet(): boolean {
    return performance.now() - this.lastFailureAt > Math.max(this.windowMs, 2 * this.pauseMs);
  }

  /** Whether a load has succeeded within the window. */
  get hasRecentSuccess(): boolean {
    return performance.now() - this.lastSuccessAt < this.windowMs;
  }

  /** Lets a load of `key` start, or not. An admitted load must be reported or withdrawn. */
  admit(key: string): Admission | undefined {
    if (this.current === 'closed') return 'ordinary';
    // A suspect gets a try as often as a probe would, but its failure does not shut the other keys out again.
    const admission = this.failedAt.has(key) ? 'suspect' : 'probe';
    const now = performance.now();
    if (this.current === 'open' || now < this.nextTryAt[admission]) return undefined;
    const isOverlap = admission === 'probe' && this.nextTryAt.probe > 0;
    const pauseMs = admission === 'suspect' || isOverlap ? this.lengthenPause() : this.pauseMs;
    this.nextTryAt[admission] = now + (admission === 'probe' ? Math.max(PROBE_PATIENCE_MS, pauseMs) : pauseMs);
    return admission;
  }

  /** Takes the end of an admitted load. */
  report(admission: Admission, key: string, failed: boolean): void {
    if (this.shutDown) return;
    this.withdraw(admission);
    this[failed ? 'lastFailureAt' : 'lastSuccessAt'] = performance.now();
    if (admission === 'ordinary') {
      if (this.current !== 'closed') return;
      if (!failed) this.window.succeeded();
      else if (!this.noteFailure(key)) this.window.failed();
    } else if (!failed) {
      this.reset();
    } else if (admission === 'probe' && this.current === 'half-open') {
      this.noteFailure(key);
      this.open();
    }
  }

  /** Takes the end of an admitted load that says nothing about the source. */
  withdraw(admission: Admission): void {
    if (admission === 'probe') this.nextTryAt.probe = 0;
  }

  /** Stops its timers for good. */
  shutdown(): void {
    this.shutDown = true;
    clearTimeout(this.timer);
    this.window.clear();
  }

  private open(): void {
    const pauseMs = this.lengthenPause();
    this.probeAt = performance.now() + pauseMs;
    this.timer = setTimeout(() => this.enter('half-open'), pauseMs).unref();
    this.enter('open');
  }

  /** The failures that opened it are forgotten, or the next one alone would open it again. */
  private reset(): void {
    clearTimeout(this.timer);
    this.window.clear();
    this.failedAt.clear();
    this.pauseMs = 0;
    this.nextTryAt = { probe: 0, suspect: 0 };
    this.enter('closed');
  }

  private lengthenPause(): number {
    return (this.pauseMs = Math.min(this.longestPauseMs, Math.max(FIRST_PAUSE_MS, 2 * this.pauseMs)));
  }

  private enter(state: BreakerState): void {
    const previous = this.current;
    this.current = state;
    if (state !== previous) this.onChange(state, previous);
  }

  /** Returns whether the key had failed within the window already. */
  private noteFailure(key: string): boolean {
    const now = performance.now();
    if (now - (this.failedAt.get(key) ?? -Infinity) < this.windowMs) return true;
    if (this.failedAt.size >= MOST_FAILED_KEYS) this.failedAt.clear();
    this.failedAt.set(key, now);
    return false;
  }
}
