import { toMs, type Duration } from '../support/clock.js';
import { FailureWindow } from './failure-window.js';

const MOST_FAILED_KEYS = 1000;
/** Short, because errors that looked like an outage may have been a burst of bad requests. */
const FIRST_PAUSE_MS = 80;
/** Unknown errors may be one client's bad requests, which would take most probes. So those stay frequent. */
const LONGEST_PAUSE_IN_DOUBT_MS = 1000;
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
export type Admission = 'ordinary' | 'probe' | 'suspect' | 'proven';

/**
 * What the end of a load says about its source. It is `alive` if the load failed although the source answered, and in
 * `doubt` after an unknown error, which an outage and a bad request can both cause.
 */
export type Verdict = 'success' | 'alive' | 'nothing' | 'doubt' | 'trouble';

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
  private readonly volumeThreshold: number;
  /** How long an outage takes to fill its share of the window, under steady traffic. */
  private readonly outageMs: number;
  private readonly failedAt = new Map<string, number>();
  /** How many tries of each key have failed since it opened. A key may be broken on its own. */
  private readonly strikes = new Map<string, number>();
  /** The fewest strikes of a suspect that was refused since the last try. */
  private fewestWaiting = Infinity;
  private lastFailureAt = -Infinity;
  private pauseMs = 0;
  private probeAt = 0;
  private timer: NodeJS.Timeout | undefined;
  private lastAnswerAt = -Infinity;
  /** The times of the latest failures since the source last answered. */
  private readonly failuresInARow: number[] = [];
  /** The last failure was an unknown error. */
  private isInDoubt = false;
  /** When the next probe may start, the next try of a key that has failed, and that of one which has loaded before. */
  private nextTryAt = { probe: 0, suspect: 0, proven: 0 };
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
    this.volumeThreshold = thresholds.volumeThreshold;
    this.outageMs = (this.windowMs * thresholds.errorThresholdPercentage) / 100;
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

  /** Whether a load need not wait for a slot, only to be refused. `isProven` says that its key has loaded before. */
  refuses(key: string, isProven: boolean): boolean {
    return this.current === 'open' && !(isProven && this.isTurnOfProven(key));
  }

  /** Lets a load of `key` start, or not. An admitted load must be reported. */
  admit(key: string, isProven: boolean): Admission | undefined {
    if (this.current === 'closed') return 'ordinary';
    if (isProven && this.isTurnOfProven(key)) {
      this.nextTryAt.proven = performance.now() + this.pauseMs;
      return 'proven';
    }
    const strikes = this.strikes.get(key);
    return strikes === undefined ? this.admitProbe() : this.admitSuspect(strikes);
  }

  /** Takes the end of an admitted load. */
  report(admission: Admission, key: string, verdict: Verdict): void {
    if (this.shutDown) return;
    if (admission === 'probe') this.nextTryAt.probe = 0;
    if (verdict === 'success' || verdict === 'alive') this.answered(admission, verdict === 'success');
    else if (verdict !== 'nothing') this.failed(admission, key, verdict === 'doubt');
  }

  /** Stops its timers for good. */
  shutdown(): void {
    this.shutDown = true;
    clearTimeout(this.timer);
    this.window.clear();
  }

  private answered(admission: Admission, isSuccess: boolean): void {
    this.lastAnswerAt = performance.now();
    this.failuresInARow.length = 0;
    if (admission !== 'ordinary') this.reset();
    else if (isSuccess && this.current === 'closed') this.window.succeeded();
  }

  private failed(admission: Admission, key: string, isInDoubt: boolean): void {
    this.lastFailureAt = performance.now();
    this.isInDoubt = isInDoubt;
    if (admission === 'ordinary') {
      if (this.current === 'closed' && !this.noteFailure(key)) this.count();
    } else if (this.current !== 'closed') {
      if (this.strikes.size >= MOST_FAILED_KEYS) this.strikes.clear();
      this.strikes.set(key, (this.strikes.get(key) ?? 0) + 1);
      if (admission === 'probe' && this.current === 'half-open') this.open();
    }
  }

  /** Anybody can outnumber the good loads with unknown errors, so those open it only when there are no good ones. */
  private count(): void {
    if (!this.isInDoubt) this.window.failed();
    const { failuresInARow, lastFailureAt: now } = this;
    if (failuresInARow.push(now) < this.volumeThreshold) return;
    const areInWindow = now - failuresInARow.shift()! < this.windowMs;
    if (areInWindow && now - this.lastAnswerAt > this.outageMs && this.current === 'closed') this.open();
  }

  /** Bad requests would take nearly every probe, so after unknown errors a proven key gets a try of its own. */
  private isTurnOfProven(key: string): boolean {
    return this.isInDoubt && !this.strikes.has(key) && performance.now() >= this.nextTryAt.proven;
  }

  private admitProbe(): Admission | undefined {
    const now = performance.now();
    if (this.current === 'open' || now < this.nextTryAt.probe) return undefined;
    const isBesideAnother = this.nextTryAt.probe > 0;
    this.nextTryAt.probe = now + Math.max(PROBE_PATIENCE_MS, isBesideAnother ? this.lengthenPause() : this.pauseMs);
    return 'probe';
  }

  /**
   * Suspects share a try in each pause, whose failure does not shut the other keys out again. One with fewer strikes
   * that has asked goes first, for up to one more pause, or a broken hot key would take every try.
   */
  private admitSuspect(strikes: number): Admission | undefined {
    const now = performance.now();
    const dueAt =
      this.nextTryAt.suspect + (strikes > this.fewestWaiting ? Math.max(PROBE_PATIENCE_MS, this.pauseMs) : 0);
    if (this.current === 'open' || now < dueAt) {
      this.fewestWaiting = Math.min(this.fewestWaiting, strikes);
      return undefined;
    }
    this.fewestWaiting = Infinity;
    this.nextTryAt.suspect = now + this.lengthenPause();
    return 'suspect';
  }

  private open(): void {
    const pauseMs = this.lengthenPause();
    this.probeAt = performance.now() + pauseMs;
    if (this.current === 'closed') this.nextTryAt.proven = this.probeAt;
    this.timer = setTimeout(() => this.enter('half-open'), pauseMs).unref();
    this.enter('open');
  }

  /** The failures that opened it are forgotten, or the next one alone would open it again. */
  private reset(): void {
    clearTimeout(this.timer);
    this.window.clear();
    this.failedAt.clear();
    this.strikes.clear();
    this.fewestWaiting = Infinity;
    this.pauseMs = 0;
    this.nextTryAt = { probe: 0, suspect: 0, proven: 0 };
    this.enter('closed');
  }

  private lengthenPause(): number {
    const longestMs = Math.min(this.longestPauseMs, this.isInDoubt ? LONGEST_PAUSE_IN_DOUBT_MS : Infinity);
    return (this.pauseMs = Math.min(longestMs, Math.max(FIRST_PAUSE_MS, 2 * this.pauseMs)));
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
