import type { Clock } from '../support/clock.js';
import { listOf } from '../support/collections.js';
import { Breaker, type BreakerOptions, type BreakerState } from './breaker.js';
import { Limiter, Permit } from './limiter.js';

/** Past this many partitions that are loading or failing, the rest share one bulkhead. */
const MOST_PARTITIONS = 1000;
/** How many of the oldest bulkheads are looked at to make room for a new one. */
const EVICTION_TRIES = 8;
/** The share of a name's slots that no one partition can take. */
const RESERVED_SHARE = 1 / 8;

/** What one partition has to itself. */
interface Bulkhead {
  readonly limiter: Limiter;
  breaker: Breaker | undefined;
}

/** The limits and breakers of one name, kept apart by partition so that one tenant's trouble stays its own. */
export class Bulkheads {
  private readonly limiter: Limiter;
  private readonly byPartition = new Map<string, Bulkhead>();
  private readonly unpartitioned: Bulkhead;
  private readonly overflow: Bulkhead;

  constructor(
    private readonly clock: Clock,
    private readonly onChange: (state: BreakerState, previous: BreakerState) => void,
  ) {
    this.limiter = new Limiter(clock);
    this.unpartitioned = this.create();
    this.overflow = this.create();
  }

  get running(): number {
    return this.limiter.running;
  }

  get queued(): number {
    return this.limiter.backlog.size;
  }

  /** The worst state of any partition's breaker. */
  get breakerState(): BreakerState {
    const states = this.all().map(({ breaker }) => breaker?.state);
    return (['open', 'half-open'] as const).find((state) => states.includes(state)) ?? 'closed';
  }

  /** The partition's breaker. The first load that wants one sets its thresholds. */
  breaker(partition: string | undefined, options: BreakerOptions): Breaker {
    return (this.of(partition).breaker ??= new Breaker(options, this.onChange));
  }

  /** The permits that a load must get, in order: its partition's, if it has one, and the name's. */
  permits(partition: string | undefined, concurrency: number, endsAt: number, nested: boolean): Permit[] {
    const permit = new Permit(this.limiter, concurrency, endsAt, nested);
    if (partition === undefined) return listOf(permit);
    const share = concurrency - Math.floor(concurrency * RESERVED_SHARE);
    return listOf(new Permit(this.of(partition).limiter, share, endsAt, nested), permit);
  }

  /** Whether one more load would leave half of the slots free, if so many of those that are taken do not count. */
  isHalfFree(concurrency: number, uncounted = 0): boolean {
    return this.queued === 0 && this.running - uncounted + 1 <= concurrency / 2;
  }

  /** Whether a load that nobody needs would take neither a caller's slot nor the breaker's probe. */
  hasRoomToSpare(partition: string | undefined, concurrency: number): boolean {
    const breaker = (partition === undefined ? this.unpartitioned : this.byPartition.get(partition))?.breaker;
    return this.isHalfFree(concurrency) && (breaker?.state ?? 'closed') === 'closed';
  }

  /** Forgets every breaker and stops its timers. */
  dropBreakers(): void {
    for (const bulkhead of this.all()) {
      bulkhead.breaker?.shutdown();
      bulkhead.breaker = undefined;
    }
  }

  private of(partition: string | undefined): Bulkhead {
    if (partition === undefined) return this.unpartitioned;
    let bulkhead = this.byPartition.get(partition);
    if (bulkhead) return bulkhead;
    if (this.byPartition.size >= MOST_PARTITIONS && !this.evictOne()) return this.overflow;
    this.byPartition.set(partition, (bulkhead = this.create()));
    return bulkhead;
  }

  private evictOne(): boolean {
    let tries = 0;
    for (const [partition, bulkhead] of this.byPartition) {
      if (tries++ === EVICTION_TRIES) break;
      this.byPartition.delete(partition);
      if (bulkhead.limiter.running === 0 && (bulkhead.breaker?.isQuiet ?? true)) {
        bulkhead.breaker?.shutdown();
        return true;
      }
      this.byPartition.set(partition, bulkhead);
    }
    return false;
  }

  private create(): Bulkhead {
    return { limiter: new Limiter(this.clock, this.limiter.backlog), breaker: undefined };
  }

  private all(): Bulkhead[] {
    return [this.unpartitioned, this.overflow, ...this.byPartition.values()];
  }
}
