import { isContextInput } from '../../inputs/context-values.js';
import type { Inputs } from '../../inputs/inputs.js';
import type { BreakerState } from '../../protection/breaker.js';
import { Bulkheads } from '../../protection/bulkheads.js';
import { TokenBucket } from '../../protection/token-bucket.js';
import type { Clock } from '../../support/clock.js';
import { messageOf, type Refusal } from '../../support/errors.js';
import type { Log } from '../../support/log.js';
import type { EventStream } from '../telemetry/events.js';
import { noCounts, noLatency, noUncached, sumFigures, type BypassReason, type NameStats } from '../telemetry/stats.js';

const QUIET_MS = 60_000;

/** What the loads of one name share: limits, breakers and statistics. */
export class Group {
  readonly counters = noCounts();
  readonly bulkheads: Bulkheads;
  uncached = noUncached();
  latency = noLatency();
  bucket = new TokenBucket();
  /** For `verify`: its share of the rate limit, and how many hits it lets pass before the next sample. */
  readonly verifyBucket = new TokenBucket();
  hitsUntilSample = 0;
  /** What its loaders were last seen to read from the async context. Empty if they may, and none has found a value. */
  contextInputs: readonly string[] | undefined;
  /** How many of its lookups in Redis have hit since the last one that missed. */
  hitStreak = 0;
  private quietUntil = -Infinity;

  constructor(
    readonly name: string,
    private readonly log: Log,
    private readonly events: EventStream,
    clock: Clock,
  ) {
    this.bulkheads = new Bulkheads(clock, (state, previous) => this.breakerChanged(state, previous));
  }

  /** Says that its loaders may read the async context. */
  expectInputs(): void {
    this.contextInputs ??= [];
  }

  /** Takes in what one of its loaders has read. One that found nothing may have ended before it checked its caller. */
  noteInputs(inputs: Inputs | undefined, hasFound: boolean): void {
    const names = inputs?.names.filter(isContextInput);
    if (names?.length) this.contextInputs = names;
    else if (hasFound && this.contextInputs?.length === 0) this.contextInputs = undefined;
  }

  /** Counts and announces a load that was turned away. */
  refused({ code }: Refusal, keys: string[]): void {
    this.counters.refusals++;
    this.events.emit({ type: 'refusal', name: this.name, keys, code });
  }

  /** Counts a call that goes to its loader without a look at the cache. Only a missing partition is likely a mistake. */
  bypassed(reason: BypassReason): void {
    if (this.uncached.bypassed[reason]++ > 0 || reason !== 'partition') return;
    this.log.infoOnce(
      `partition of ${this.name}`,
      `A call of ${JSON.stringify(this.name)} is not cached, since "partition" returned undefined. In a job, use ` +
        'withPartition. If the value is the same for every tenant, set "partition: false".',
    );
  }

  /** Logs an error that no caller will see, at most once a minute. */
  logHidden(consequence: string, error: unknown): void {
    const now = performance.now();
    if (now < this.quietUntil) return;
    this.quietUntil = now + QUIET_MS;
    // Drizzle lists a query's parameters on the second line.
    this.log.warn(`A load of "${this.name}" failed, so ${consequence}: ${messageOf(error).trim().split('\n', 1)[0]}`);
  }

  /** Logs, once, that one of its policy's functions failed. */
  logFault(option: string, error: unknown): void {
    this.log.warnOnce(
      `${option} of ${this.name}`,
      `The "${option}" function of "${this.name}" failed: ${messageOf(error)}`,
    );
  }

  stats(): NameStats {
    return { ...sumFigures([this]), breaker: this.bulkheads.breakerState };
  }

  /** Forgets everything and stops the breaker's timers. */
  reset(): void {
    Object.assign(this.counters, noCounts());
    this.uncached = noUncached();
    this.latency = noLatency();
    this.bucket = new TokenBucket();
    this.bulkheads.dropBreakers();
  }

  private breakerChanged(state: BreakerState, previous: BreakerState): void {
    if (previous === 'closed') this.log.warn(`The breaker of "${this.name}" is open: its loads are refused for now.`);
    if (state === 'closed') this.log.info(`The breaker of "${this.name}" is closed again.`);
    this.events.emit({ type: 'breaker', name: this.name, state });
  }
}
