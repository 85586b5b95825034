import CircuitBreaker from 'opossum';

/** More successes than this before a first failure change nothing that a later one would not. */
const MOST_REPLAYED = 10_000;
const FAILURE = new Error('A load failed.');

/** When too many loads have failed, in opossum's terms. */
export interface Thresholds {
  readonly errorThresholdPercentage: number;
  readonly volumeThreshold: number;
  readonly rollingCountTimeout: number;
  readonly rollingCountBuckets: number;
}

/**
 * opossum's rolling window of loads. A circuit has a timer and there is a window for each tenant, so until a load has
 * failed, the successes are only counted.
 */
export class FailureWindow {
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
    (this.circuit ??= this.createCircuit()).fire().catch(ignore);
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

function ignore(): void {}
