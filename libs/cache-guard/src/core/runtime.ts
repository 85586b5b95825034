import type { Clock } from '../support/clock.js';
import type { Log } from '../support/log.js';
import { ValueCodec } from '../values/codec.js';
import { LoadScope } from './load/load-scope.js';
import { EntryFactory } from './write/entry-factory.js';
import { InvalidationLog } from './tiers/invalidation-log.js';
import { LocalTier } from './tiers/local-tier.js';
import { Lookups } from './tiers/lookups.js';
import type { CacheOptions } from './policy/cache-options.js';
import { EventStream } from './telemetry/event-stream.js';
import type { SharedTier } from './tiers/shared-tier.js';

/** What a cache is given from outside. */
export interface Environment {
  readonly log: Log;
  readonly clock: Clock;
  /** A number from 0 up to 1, for jitter. */
  readonly random: () => number;
  /** Absent in memory-only mode. */
  readonly shared?: SharedTier | undefined;
}

/** The parts of one cache that reads, loads and writes all use. */
export class Runtime {
  readonly log: Log;
  readonly clock: Clock;
  readonly shared: SharedTier | undefined;
  readonly codec: ValueCodec;
  readonly drafter: EntryFactory;
  readonly local: LocalTier;
  readonly journal = new InvalidationLog();
  readonly ambient = new LoadScope();
  readonly reporter = new EventStream();
  /** Loads that run on past their timeout and still hold a slot. */
  readonly overdue = new Set<{ end(): void }>();
  /** `false` when disabled or closed: reads go to their loaders and nothing is stored. */
  caching: boolean;
  private readonly sharedLookups: Lookups | undefined;

  constructor(options: CacheOptions, { log, clock, random, shared }: Environment) {
    this.log = log;
    this.clock = clock;
    this.shared = shared;
    this.caching = options.enabled ?? true;
    this.codec = new ValueCodec(options.types ?? []);
    this.drafter = new EntryFactory(this.codec, options.maxValueBytes ?? 8 * 2 ** 20, random, log);
    this.local = new LocalTier(options.memory ?? {}, this.journal, clock);
    this.sharedLookups = shared && new Lookups(shared, this.local, this.journal, this.codec, clock);
  }

  /** `false` without Redis, and while it is away. */
  get canReadRedis(): boolean {
    return this.shared !== undefined && this.shared.state !== 'away';
  }

  /** The way to read Redis; `undefined` while there is none to read. */
  get lookups(): Lookups | undefined {
    return this.canReadRedis ? this.sharedLookups : undefined;
  }
}
