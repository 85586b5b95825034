import { Batcher } from '../../support/batcher.js';
import type { Clock } from '../../support/clock.js';
import type { ValueCodec } from '../../values/codec.js';
import type { CacheKey } from '../model/cache-key.js';
import { INDEPENDENT } from '../model/dependencies.js';
import { Entry } from '../model/entry.js';
import type { ReadRequest } from '../model/request.js';
import type { Fence, InvalidationLog } from './invalidation-log.js';
import type { LocalTier } from './local-tier.js';
import { isReachable, type Claim, type Query, type Reply, type SharedTier } from './shared-tier.js';

/** A query, and how much is wanted of it: the reply alone, the decoded entry too, or that in L1 as well. */
export class LookupRequest implements Query {
  constructor(
    readonly cacheKey: CacheKey,
    readonly claim: Claim | undefined,
    readonly pinMs: number,
    readonly tagged: boolean,
    readonly asker: Query['asker'],
    readonly use: 'reply' | 'entry' | 'memory',
  ) {}
}

/** The result of looking an entry up in Redis. */
export class Lookup {
  readonly kind = 'lookup';

  constructor(
    /** `undefined` if Redis did not answer. */
    readonly reply: Reply | undefined,
    /** The entry, fresh or stale, if it is valid and this instance can decode it. */
    readonly entry: Entry | undefined,
    /** The clock's time when the reply came. */
    readonly at: number,
    /** The invalidation log's position when Redis was asked. */
    readonly since: number,
    /** No invalidation of the entry was heard while the reply was on its way. */
    readonly current: boolean,
  ) {}
}

/** Stands for a lookup that was not made. */
export const NO_LOOKUP = new Lookup(undefined, undefined, 0, Infinity, true);

/** Reads entries from Redis, those of one tick together, and passes them on to L1. */
export class Lookups {
  private readonly batcher: Batcher<LookupRequest, Lookup> | undefined;

  constructor(
    private readonly shared: SharedTier | undefined,
    private readonly local: LocalTier,
    private readonly invalidations: InvalidationLog,
    private readonly codec: ValueCodec,
    private readonly clock: Clock,
  ) {
    this.batcher = shared && new Batcher(shared.tick, 'reads', (requests) => this.run(requests));
  }

  /** `false` without Redis, and while it is away. */
  get isAvailable(): boolean {
    return isReachable(this.shared);
  }

  /** The entry in L1, fresh or not. A strict read must ask Redis instead, as long as it can. */
  inMemory({ policy, isStrict, cacheKey }: ReadRequest): Entry | undefined {
    return !policy.memory || (isStrict && this.isAvailable) ? undefined : this.local.peek(cacheKey.id);
  }

  /** Set after a freeze or an idle time, in which invalidations may have gone unheard. A read must wait for it. */
  confirming({ call, startedAt }: ReadRequest): Promise<void> | undefined {
    if (!this.shared || this.shared.trust.holds(startedAt) || this.shared.trust.isAway) return undefined;
    call.holdArguments();
    return this.shared.confirm();
  }

  /** Only while it {@link isAvailable}. Never rejects. */
  find(requests: readonly LookupRequest[]): Promise<Lookup[]> {
    return this.batcher!.addAll(requests);
  }

  /** The reply alone: the value is not decoded, and L1 is left as it is. */
  inspect(query: Query): Promise<Reply | undefined> {
    return this.batcher!.add({ ...query, use: 'reply' }).then(({ reply }) => reply);
  }

  private async run(requests: LookupRequest[]): Promise<Lookup[]> {
    const fence = this.invalidations.begin();
    const replies = await this.shared!.read(requests);
    const now = this.clock.now();
    const realNow = performance.now();
    const lookups = requests.map((request, index) => this.take(request, replies?.[index], fence, now, realNow));
    fence.end();
    return lookups;
  }

  private take(
    { cacheKey, use }: LookupRequest,
    reply: Reply | undefined,
    fence: Fence,
    now: number,
    realNow: number,
  ): Lookup {
    const { since } = fence;
    const stored = reply?.stored;
    const snapshot = stored && use !== 'reply' && this.codec.restore(stored.text);
    if (!snapshot) return new Lookup(reply, undefined, now, since, fence.holds(cacheKey.key, INDEPENDENT));
    const readAt = now - (realNow - reply.at);
    const expiredAt = stored.expiredMsAgo === undefined ? Infinity : readAt - stored.expiredMsAgo;
    const entry = new Entry(reply.entryId, snapshot, stored, readAt - stored.ageMs, expiredAt);
    // Redis may have answered just before an invalidation that was heard first. The callers who asked before it may
    // have the value, but L1 would serve it to later ones.
    const current = fence.holds(cacheKey.key, stored);
    if (current && use === 'memory' && stored.memory) this.local.put(cacheKey, entry);
    return new Lookup(reply, entry, now, since, current);
  }
}
