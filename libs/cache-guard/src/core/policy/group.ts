import { Breaker, type BreakerOptions, type BreakerState } from '../../protection/breaker.js';
import { Limiter } from '../../protection/limiter.js';
import { TokenBucket } from '../../protection/token-bucket.js';
import { messageOf, type Refusal } from '../../support/errors.js';
import type { Log } from '../../support/log.js';
import type { EventStream } from '../telemetry/event-stream.js';
import type { NameStats } from '../telemetry/stats.js';
import { noCounts, noLatency, sumFigures } from '../telemetry/counters.js';

const QUIET_MS = 60_000;

/** What the loads of one name share: limits, a breaker and statistics. */
export class Group {
  readonly counters = noCounts();
  readonly limiter = new Limiter();
  latency = noLatency();
  bucket = new TokenBucket();
  private breaker: Breaker | undefined;
  private quietUntil = -Infinity;
  private hitsSinceMiss = 0;

  constructor(
    readonly name: string,
    private readonly log: Log,
    private readonly reporter: EventStream,
  ) {}

  /** How many of its lookups in Redis have hit since the last one that missed. */
  get hitStreak(): number {
    return this.hitsSinceMiss;
  }

  noteLookup(hit: boolean): void {
    this.hitsSinceMiss = hit ? this.hitsSinceMiss + 1 : 0;
  }

  /** The name's breaker. The first load that wants one sets its thresholds. */
  breakerWith(options: BreakerOptions): Breaker {
    return (this.breaker ??= new Breaker(options, (state) => this.breakerChanged(state)));
  }

  /** Counts and announces a load that was turned away. */
  refused({ code }: Refusal, keys: () => string[]): void {
    this.counters.refusals++;
    this.reporter.emit(() => ({ type: 'refusal', name: this.name, keys: keys(), code }));
  }

  /** Logs an error that no caller will see, at most once a minute. */
  logHidden(consequence: string, error: unknown): void {
    const now = performance.now();
    if (now < this.quietUntil) return;
    this.quietUntil = now + QUIET_MS;
    this.log.warn(`A load of "${this.name}" failed, so ${consequence}: ${messageOf(error)}`);
  }

  stats(): NameStats {
    return { ...sumFigures([this]), breaker: this.breaker?.state ?? 'closed' };
  }

  /** Forgets everything and stops the breaker's timers. */
  reset(): void {
    Object.assign(this.counters, noCounts());
    this.latency = noLatency();
    this.bucket = new TokenBucket();
    this.closeBreaker();
  }

  closeBreaker(): void {
    this.breaker?.close();
    this.breaker = undefined;
  }

  private breakerChanged(state: BreakerState): void {
    if (state === 'open') this.log.warn(`The breaker of "${this.name}" is open: its loads are refused for now.`);
    if (state === 'closed') this.log.info(`The breaker of "${this.name}" is closed again.`);
    this.reporter.emit(() => ({ type: 'breaker', name: this.name, state }));
  }
}
