import type { BloomId } from '../../bloom/bloom-filter.js';
import { EntryResult, OwnResult, type CacheResult } from '../model/cache-result.js';
import { Batch } from '../load/batch.js';
import { isNotFound } from '../../protection/client-errors.js';
import type { Entry } from '../model/entry.js';
import type { BloomRegistry } from '../../bloom/bloom-registry.js';
import type { Flight, LoadingRead } from '../load/flight.js';
import type { Singleflight } from './singleflight.js';
import type { Found } from '../tiers/lookups.js';
import type { Outcome } from '../load/outcome.js';
import type { Read } from '../model/read-request.js';
import { StaleFallback } from './stale-fallback.js';
import type { Refresher } from './refresher.js';
import type { Runtime } from '../runtime.js';

/**
 * The way of a read: L1, Redis, the Bloom filter, and then a flight, which takes the lease and loads.
 * The strategies differ only in {@link Reader.serve}.
 */
export class Reader {
  private readonly recovery: StaleFallback;

  constructor(
    private readonly runtime: Runtime,
    private readonly flights: Singleflight,
    private readonly refresher: Refresher,
    private readonly filters: BloomRegistry,
  ) {
    this.recovery = new StaleFallback(runtime);
  }

  /** Answers at once from L1, or else later. */
  read(read: LoadingRead): CacheResult | Promise<CacheResult> {
    const served = this.fromMemory(read);
    if (served) return served;
    // A shared flight has just looked in Redis and in the filter.
    if (this.flights.find(read.address.id)?.kind === 'shared') return this.miss(read, undefined);

    const lookup = this.runtime.lookups?.find(read.address, read.policy.memory);
    if (read.policy.bloom) return this.throughFilter(read, lookup);
    if (!lookup) return this.miss(read, undefined);
    read.isLookingUp = true;
    return lookup.then((found) => {
      read.isLookingUp = false;
      return this.fromRedis(read, found) ?? this.miss(read, found);
    });
  }

  /** Loads for this caller alone, within the limits, and stores nothing. */
  alone(read: LoadingRead, mayUseOldValue: boolean): Promise<CacheResult> {
    const flight = this.flights.create(read, 'private');
    const outcome = this.flights.join(flight, read);
    flight.start();
    return outcome.then(({ result }) => {
      if (result!.kind === 'failure') return this.recovery.fromFailure(read, result!.value, mayUseOldValue);
      if (result!.kind === 'answer') throw result!.value;
      if (flight.load!.tainted) read.parent?.taint();
      return new OwnResult(result!.value, undefined, flight.load!.context.notes);
    });
  }

  /** The entry at an address if it has not expired, without loading. */
  async peek(read: Read<undefined>): Promise<Entry | undefined> {
    const { address, policy } = read;
    const { local, lookups, clock } = this.runtime;
    const { counters } = policy.group;
    const held = this.mustAskRedis(read) ? undefined : local.peek(address.id);
    if (held && clock.now() < held.freshUntil) {
      counters.memoryHits++;
      held.hits++;
      return held;
    }
    const entry = (await lookups?.find(address, policy.memory))?.entry ?? held;
    const now = clock.now();
    if (!entry || now >= entry.expiresAt) {
      counters.misses++;
      return undefined;
    }
    if (now < entry.freshUntil) {
      counters.redisHits++;
    } else {
      counters.staleHits++;
      read.parent?.taint();
    }
    return entry;
  }

  /**
   * Whether what this instance has heard is not enough. L1 lags Redis by one message; `memory: false` does not accept
   * that, and neither may a loader, whose result would carry the old value into Redis as fresh.
   */
  private mustAskRedis({ policy, parent }: Read<unknown>): boolean {
    return (!policy.memory || parent !== undefined) && this.runtime.canReadRedis;
  }

  private fromMemory(read: LoadingRead): CacheResult | undefined {
    if (!read.policy.memory || this.mustAskRedis(read)) return undefined;
    const entry = this.runtime.local.peek(read.address.id);
    const answer = entry && this.serve(read, entry);
    if (answer?.status === 'HIT') (entry!.counters = read.policy.group.counters).memoryHits += read.callers;
    return answer;
  }

  private fromRedis(read: LoadingRead, found: Found | undefined): CacheResult | undefined {
    const answer = found?.entry && this.serve(read, found.entry);
    if (answer?.status === 'HIT') read.policy.group.counters.redisHits += read.callers;
    // A flight may have filled L1 while Redis was being asked.
    return answer ?? this.fromMemory(read);
  }

  private serve(read: LoadingRead, entry: Entry): CacheResult | undefined {
    const { strategy, frozen, group } = read.policy;
    const now = this.runtime.clock.now();
    const isFresh = now < entry.freshUntil;
    if (isFresh) {
      if (strategy === 'refresh-ahead') this.refresher.refreshAhead(read, entry);
    } else if (strategy === 'logical' && now < entry.expiresAt && !read.parent) {
      group.counters.staleHits += read.callers;
      this.refresher.refresh(read, entry);
    } else {
      return undefined;
    }
    entry.hits += read.callers;
    return new EntryResult(isFresh ? 'HIT' : 'STALE', now - entry.bornAt, entry, frozen);
  }

  private async throughFilter(read: LoadingRead, lookup: Promise<Found> | undefined): Promise<CacheResult> {
    const { policy, args } = read;
    const { name, id = args[0], absent } = policy.bloom!;
    const asked = this.filters.get(name).mightContain((typeof id === 'function' ? id(...args) : id) as BloomId);
    const [found, mightExist] = await Promise.all([lookup, asked]);
    const served = this.fromRedis(read, found);
    if (served || mightExist) return served ?? this.miss(read, found);
    policy.group.counters.bloomRejections++;
    return new OwnResult(read.source instanceof Batch ? undefined : await absent?.(...args));
  }

  private miss(read: LoadingRead, found: Found | undefined): Promise<CacheResult> {
    const { address, policy } = read;
    const { counters } = policy.group;
    const running = this.flights.find(address.id);
    const flight = running ?? this.flights.create(read, 'shared');
    const outcome = this.flights.join(flight, read);
    counters.misses += read.callers;
    counters.coalesced += running ? read.callers : read.callers - 1;
    if (!running) flight.start(found);

    const answer = outcome.then((ended) => this.conclude(read, flight, ended));
    return policy.softTimeoutMs === undefined ? answer : this.recovery.softly(read, answer, policy.softTimeoutMs);
  }

  private conclude(read: LoadingRead, flight: Flight, outcome: Outcome): CacheResult | Promise<CacheResult> {
    const { result, entry } = outcome;
    if (result?.kind === 'failure') return this.recovery.fromFailure(read, result.value, true);

    const isOwn = flight.read === read;
    // It joined after the value was read, and an invalidation came, or may have come, between the two. Whatever it
    // finds or loads now is read after it asked, so it goes round only once.
    const isLate = read.askedAt > outcome.since && (!outcome.current || this.mustAskRedis(read));
    if (isLate) return this.read(read);
    if (!isOwn && !outcome.shareable) return this.alone(read, true);

    if (flight.load?.tainted) read.parent?.taint();
    const { frozen } = read.policy;
    if (!result) return new EntryResult('MISS', this.runtime.clock.now() - entry!.bornAt, entry!, frozen);
    if (result.kind === 'answer') {
      const isMissingId = read.source instanceof Batch && !(flight.read.source instanceof Batch);
      if (isMissingId && isNotFound(result.value)) return new OwnResult(undefined);
      throw result.value;
    }
    if (entry && (frozen || !isOwn)) return new EntryResult('MISS', 0, entry, frozen);
    return new OwnResult(result.value, entry?.snapshot, flight.load!.context.notes);
  }
}
