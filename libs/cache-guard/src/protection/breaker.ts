import CircuitBreaker from 'opossum';
import { toMs, type Duration } from '../support/duration.js';

const MOST_FAILED_KEYS = 1000;
const SUCCESS = Promise.resolve();
const FAILURE = new Error('A load failed.');

/** opossum's thresholds. */
export interface BreakerOptions {
  /** It opens when more than this share of the loads in the window failed. By default 50. */
  errorThresholdPercentage?: number;
  /** It stays closed while the window holds fewer loads than this. By default 10. */
  volumeThreshold?: number;
  /** How long it stays open before one load may probe. By default `'10s'`. */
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
 * Stops the loads of one name while their source is failing.
 *
 * opossum keeps the window and the state, and is told of each load when it has ended. Only then is it known whether
 * the load counts: hits never come here, so one broken hot key would otherwise be most of what the breaker sees.
 */
export class Breaker {
  private readonly circuit: CircuitBreaker<[boolean], void>;
  private readonly windowMs: number;
  private readonly resetMs: number;
  private readonly failedAt = new Map<string, number>();
  private openedAt = 0;
  private probing = false;
  /** The key whose probe failed last. It may be broken on its own, so it must not take every probe. */
  private suspect: { key: string; nextTryAt: number } | undefined;

  constructor(options: BreakerOptions, onChange: (state: BreakerState) => void) {
    this.windowMs = toMs(options.rollingCountTimeout ?? '10s');
    this.resetMs = toMs(options.resetTimeout ?? '10s');
    const replay = (failed: boolean): Promise<void> => {
      if (failed) throw FAILURE;
      return SUCCESS;
    };
    this.circuit = new CircuitBreaker(replay, {
      errorThresholdPercentage: options.errorThresholdPercentage ?? 50,
      volumeThreshold: options.volumeThreshold ?? 10,
      resetTimeout: this.resetMs,
      rollingCountTimeout: this.windowMs,
      rollingCountBuckets: options.rollingCountBuckets ?? 10,
      timeout: false,
      rollingPercentilesEnabled: false,
      enableSnapshots: false,
    });
    this.circuit.on('open', () => {
      this.openedAt = performance.now();
      onChange('open');
    });
    this.circuit.on('halfOpen', () => onChange('half-open'));
    this.circuit.on('close', () => onChange('closed'));
  }

  get state(): BreakerState {
    if (this.circuit.opened) return 'open';
    return this.circuit.halfOpen ? 'half-open' : 'closed';
  }

  /** How long until a load may be let through. */
  get retryAfterMs(): number {
    return this.circuit.opened ? Math.max(1, this.openedAt + this.resetMs - performance.now()) : 1000;
  }

  /** Lets a load of `key` start, or not. An admitted load must be reported or withdrawn. */
  admit(key: string): Admission | undefined {
    const { state } = this;
    if (state === 'closed') return 'ordinary';
    if (state === 'open' || this.probing || !this.circuit.pendingClose) return undefined;
    if (key !== this.suspect?.key) {
      this.probing = true;
      return 'probe';
    }
    // It gets a try as often as a probe would, but its failure does not shut the other keys out again.
    const now = performance.now();
    if (now < this.suspect.nextTryAt) return undefined;
    this.suspect.nextTryAt = now + this.resetMs;
    return 'suspect';
  }

  /** Takes the end of an admitted load. */
  report(admission: Admission, key: string, failed: boolean): void {
    if (admission === 'probe') {
      this.probing = false;
      this.suspect = failed ? { key, nextTryAt: 0 } : undefined;
    } else if (admission === 'suspect') {
      if (failed || !this.circuit.halfOpen) return;
    } else if (!this.circuit.closed || (failed && this.failedLately(key))) {
      return;
    } else if (!failed) {
      // All that a success changes is the number of loads in the window.
      return void this.circuit.emit('fire', [false]);
    }
    this.circuit.fire(failed).catch(ignore);
  }

  /** Takes the end of an admitted load that says nothing about the source. */
  withdraw(admission: Admission): void {
    if (admission === 'probe') this.probing = false;
  }

  close(): void {
    this.circuit.shutdown();
  }

  private failedLately(key: string): boolean {
    const now = performance.now();
    if (now - (this.failedAt.get(key) ?? -Infinity) < this.windowMs) return true;
    if (this.failedAt.size >= MOST_FAILED_KEYS) this.failedAt.clear();
    this.failedAt.set(key, now);
    return false;
  }
}

function ignore(): void {}
