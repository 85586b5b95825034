import { Batcher } from '../../support/batcher.js';
import type { Clock } from '../../support/clock.js';
import type { ValueCodec } from '../../values/codec.js';
import type { CacheKey } from '../model/cache-key.js';
import { Entry } from '../model/entry.js';
import type { BatchWatch, InvalidationLog } from './invalidation-log.js';
import type { LocalTier } from './local-tier.js';
import type { Reading, SharedTier } from './shared-tier.js';

/** The result of looking an address up in Redis. */
export interface Found {
  /** `undefined` if Redis did not answer. */
  readonly reading: Reading | undefined;
  /** The entry, fresh or old, if it is valid and this instance can decode it. */
  readonly entry: Entry | undefined;
  /** The journal's position when Redis was asked. */
  readonly since: number;
  /** No invalidation of the entry was heard while the reply was on its way. */
  readonly current: boolean;
}

interface Request {
  readonly address: CacheKey;
  readonly fillsMemory: boolean;
}

/** Reads entries from Redis, one tick's together and each address once, and passes them on to L1. */
export class Lookups {
  private readonly batcher = new Batcher<Request, Found>((requests) => this.run(requests));
  // Only lookups that have not been sent are shared: a reply to an earlier one could predate an invalidation.
  private unsent = new Map<string, Promise<Found>>();

  constructor(
    private readonly shared: SharedTier,
    private readonly local: LocalTier,
    private readonly journal: InvalidationLog,
    private readonly codec: ValueCodec,
    private readonly clock: Clock,
  ) {}

  find(address: CacheKey, fillsMemory: boolean): Promise<Found> {
    let found = this.unsent.get(address.id);
    if (!found) this.unsent.set(address.id, (found = this.batcher.add({ address, fillsMemory })));
    return found;
  }

  private async run(requests: Request[]): Promise<Found[]> {
    this.unsent = new Map();
    const watch = this.journal.watchBatch();
    const readings = await this.shared.read(requests.map(({ address }) => address));
    this.journal.unwatchBatch(watch);
    const now = this.clock.now();
    return requests.map((request, index) => this.take(request, readings?.[index], watch, now));
  }

  private take({ address, fillsMemory }: Request, reading: Reading | undefined, watch: BatchWatch, now: number): Found {
    const { since, touchedKeys } = watch;
    const stored = reading?.stored;
    const snapshot = stored && this.codec.restore(stored.text);
    if (!snapshot) return { reading, entry: undefined, since, current: false };

    const entry = new Entry(address.key, reading.entryId, snapshot, stored, now - stored.ageMs);
    if (stored.expiredMsAgo !== undefined) entry.expire(now - stored.expiredMsAgo);
    // Redis may have answered just before an invalidation that was heard first. The callers asked before it, so they
    // may have the value, but L1 would serve it to later ones.
    const current = this.journal.isCurrent({ since, keyTouched: touchedKeys.has(address.key) }, stored.tags);
    if (current && fillsMemory && stored.memory) this.local.put(address.id, entry);
    return { reading, entry, since, current };
  }
}
