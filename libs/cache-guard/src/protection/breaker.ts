import CircuitBreaker from 'opossum';
import { toMs, type Duration } from '../support/clock.js';
import { BoundedMap } from '../support/collections.js';

const MOST_FAILED_KEYS = 1000;
/** Short, because errors that looked like an outage may have been a burst of bad requests. */
const FIRST_PAUSE_MS = 80;
/** Unknown errors may be one client's bad requests, which would take most probes. So those stay frequent. */
const LONGEST_PAUSE_IN_DOUBT_MS = 1000;
/** A probe may be slow by itself, so after this long, or after the pause, another may run beside it. */
const SLOW_PROBE_MS = 250;
/** More successes than this before a first failure change nothing that a later one would not. */
const MOST_REPLAYED = 10_000;
const FAILURE = new Error('A load failed.');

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

type Thresholds = Record<Exclude<keyof BreakerOptions, 'resetTimeout'>, number>;

/** `'half-open'`: the next load probes the source. */
export type BreakerState = 'closed' | 'open' | 'half-open';

/**
 * How a load got past the breaker. While that is not closed, a `suspect` is a key that has failed since it opened, a
 * `proven` key has loaded before, and a `probe` is any other.
 */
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
  private readonly failedAt = new BoundedMap<string, number>(MOST_FAILED_KEYS);
  /** How many tries of each key have failed since it opened. A key may be broken on its own. */
  private readonly failedTries = new BoundedMap<string, number>(MOST_FAILED_KEYS);
  /** The fewest failed tries of a suspect that was refused since the last try. */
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
    const failedTries = this.failedTries.get(key);
    return failedTries === undefined ? this.admitProbe() : this.admitSuspect(failedTries);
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
      this.failedTries.set(key, (this.failedTries.get(key) ?? 0) + 1);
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
    return this.isInDoubt && !this.failedTries.has(key) && performance.now() >= this.nextTryAt.proven;
  }

  private admitProbe(): Admission | undefined {
    const now = performance.now();
    if (this.current === 'open' || now < this.nextTryAt.probe) return undefined;
    const isBesideAnother = this.nextTryAt.probe > 0;
    this.nextTryAt.probe = now + Math.max(SLOW_PROBE_MS, isBesideAnother ? this.lengthenPause() : this.pauseMs);
    return 'probe';
  }

  /**
   * Suspects share a try in each pause, whose failure does not shut the other keys out again. One that has asked and has
   * failed less often goes first, for up to one more pause, or a broken hot key would take every try.
   */
  private admitSuspect(failedTries: number): Admission | undefined {
    const now = performance.now();
    const dueAt =
      this.nextTryAt.suspect + (failedTries > this.fewestWaiting ? Math.max(SLOW_PROBE_MS, this.pauseMs) : 0);
    if (this.current === 'open' || now < dueAt) {
      this.fewestWaiting = Math.min(this.fewestWaiting, failedTries);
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
    this.failedTries.clear();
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
    this.failedAt.set(key, now);
    return false;
  }
}

/**
 * opossum's rolling window of loads. A circuit has a timer and there is a window for each tenant, so until a load has
 * failed, the successes are only counted.
 */
class FailureWindow {
  private circuit: CircuitBreaker<[], void> | undefined;
  private successes = 0;
  private countingSince = 0;

  constructor(
    private readonly thresholds: Thresholds,
    private readonly onTrip: () => void,
  ) {}

  succeeded(): void {
    // All that a success changes is the number of loads in the window.
    if (this.circuit) return void this.circuit.emit('fire', []);
    this.forgetOldSuccesses();
    this.successes++;
  }

  failed(): void {
    (this.circuit ??= this.createCircuit()).fire().catch(() => undefined);
  }

  /** Empties it and stops its timer. */
  clear(): void {
    this.circuit?.shutdown();
    this.circuit = undefined;
    this.successes = 0;
  }

  private createCircuit(): CircuitBreaker<[], void> {
    const fail = (): never => {
      throw FAILURE;
    };
    const options = {
      ...this.thresholds,
      timeout: false as const,
      rollingPercentilesEnabled: false,
      enableSnapshots: false,
    };
    const circuit = new CircuitBreaker<[], void>(fail, options).on('open', this.onTrip);
    this.forgetOldSuccesses();
    for (let left = Math.min(MOST_REPLAYED, this.successes); left > 0; left--) circuit.emit('fire', []);
    return circuit;
  }

  private forgetOldSuccesses(): void {
    const now = performance.now();
    if (now - this.countingSince < this.thresholds.rollingCountTimeout) return;
    this.countingSince = now;
    this.successes = 0;
  }
}
