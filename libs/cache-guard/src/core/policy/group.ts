import { Breaker, type BreakerOptions, type BreakerState } from '../../protection/breaker.js';
import { Limiter } from '../../protection/limiter.js';
import { TokenBucket } from '../../protection/token-bucket.js';
import { messageOf, type Refusal } from '../../support/errors.js';
import type { Log } from '../../support/log.js';
import type { EventStream } from '../telemetry/event-stream.js';
import type { NameStats } from '../telemetry/stats.js';
import { noCounts, noLatency, sumFigures } from '../telemetry/counters.js';

const QUIET_MS = 60_000;
/** The weight of the latest lookup in the running share of misses. */
const LATEST_WEIGHT = 1 / 16;
const OFTEN = 0.2;

/** What the loads of one name share: limits, a breaker and statistics. */
export class Group {
  readonly counters = noCounts();
  readonly limiter = new Limiter();
  latency = noLatency();
  bucket = new TokenBucket();
  private breaker: Breaker | undefined;
  private quietUntil = -Infinity;
  private missShare = 1;

  constructor(
    readonly name: string,
    private readonly log: Log,
    private readonly reporter: EventStream,
  ) {}

  /** Whether its recent lookups in Redis have often missed. */
  get missesOften(): boolean {
    return this.missShare > OFTEN;
  }

  noteLookup(missed: boolean): void {
    this.missShare += ((missed ? 1 : 0) - this.missShare) * LATEST_WEIGHT;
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
