import type { Clock } from '../../support/clock.js';
import { WorkCounter } from '../../support/concurrency.js';
import type { CacheKey } from '../model/cache-key.js';
import type { Proof } from '../model/dependencies.js';
import { Entry, isMissing, type Draft } from '../model/entry.js';
import type { Policy } from '../policy/policy.js';
import type { LocalTier } from '../tiers/local-tier.js';
import { isReachable, type Lease, type SharedTier } from '../tiers/shared-tier.js';

/** A result that the source has given, on its way to both tiers. */
export interface StoreRequest {
  readonly cacheKey: CacheKey;
  readonly policy: Policy;
  /** `undefined` if it cannot be kept. */
  readonly draft: Draft | undefined;
  /** It says that there is no such thing. */
  readonly missing: boolean;
  /** Its fence held: this instance knows of no invalidation since the source was asked. */
  readonly current: boolean;
  readonly lease: Lease | undefined;
  /** The entry that Redis held before. */
  readonly old: Entry | undefined;
  /** For a result that was built from other entries. Without a proof, only L1 can tell when it is invalidated. */
  readonly proof: Promise<Proof | undefined> | undefined;
}

/**
 * Stores entries behind two fences. The instance's own decides what L1 keeps. The lease decides what Redis keeps,
 * since Redis may know of an invalidation that has not been heard here yet.
 */
export class Store {
  private readonly underWay = new WorkCounter();
  private readonly awaitingProof = new WeakMap<Entry, Promise<void>>();

  constructor(
    private readonly local: LocalTier,
    private readonly shared: SharedTier | undefined,
    private readonly clock: Clock,
  ) {}

  /** Updates L1 now and Redis behind, and returns the entry. A result that is not stored removes the old value. */
  save(result: StoreRequest): Entry | undefined {
    const { cacheKey, draft, current, lease, proof } = result;
    // Redis can judge a result that was overtaken here, but only once it has every invalidation that was made here.
    if (!current && this.shared?.isPublishing) return this.skip(result, 'release');
    const entry = draft && entryOf(draft, lease?.entryId ?? '');
    const withdraws = current && (!draft?.keepMs || result.missing) && this.hasStaleValue(result);
    if (current && draft?.keepMs && draft.memory) this.local.put(cacheKey, entry!, draft.dropAt);
    else if (current) this.local.remove(cacheKey.id);

    if (lease || withdraws) {
      const saving = this.saveInRedis(result, withdraws);
      if (entry && proof) this.awaitingProof.set(entry, saving);
    }
    return entry;
  }

  /** Stores a result whose callers have timed out, unless a later load has got there first. */
  saveLate(result: StoreRequest): void {
    const held = this.local.peek(result.cacheKey.id);
    const isWanted = result.draft?.keepMs && !(held && this.clock.now() < held.freshUntil);
    if (isWanted) this.save(result);
  }

  /** Leaves both tiers as they are, and returns the entry that the result's callers share. */
  skip({ draft, lease }: StoreRequest, ending: 'giveUp' | 'release' = 'giveUp'): Entry | undefined {
    lease?.[ending]();
    return draft && entryOf(draft, '');
  }

  /** Keeps in L1 what `set` has written. */
  saveWritten(cacheKey: CacheKey, draft: Draft, entryId: string): void {
    if (draft.memory) this.local.put(cacheKey, entryOf(draft, entryId), draft.dropAt);
  }

  /** Keeps the records that a proof rests on for as long as the entries that are stored with it. */
  retain(proof: Promise<Proof | undefined>, keepMs: number): void {
    void proof.then((proven) => proven && this.shared?.retain(proven.generations.keys(), keepMs));
  }

  /** Set for an entry whose store waits for a proof. Any other is sent before the next lookup. */
  pending(entry: Entry): Promise<void> | undefined {
    return this.awaitingProof.get(entry);
  }

  /** Resolves when the stores under way have ended. */
  drain(): Promise<void> {
    return this.underWay.drain();
  }

  // No async function: each would keep its whole request alive, and a batch has a store for every id.
  private saveInRedis({ cacheKey, draft, lease, proof }: StoreRequest, withdraws: boolean): Promise<void> {
    const storable = draft?.keepMs && !draft.localOnly ? draft : undefined;
    let ending: Promise<boolean>;
    if (!lease) ending = Promise.resolve(true);
    else if (!storable) ending = lease.remove();
    else if (!proof) ending = lease.store(storable);
    else ending = proof.then((proven) => (proven ? lease.store(storable, proven) : lease.remove()));
    this.underWay.begin();
    return ending.then(this.afterStore.bind(this, cacheKey, lease?.entryId, withdraws));
  }

  private async afterStore(
    cacheKey: CacheKey,
    entryId: string | undefined,
    withdraws: boolean,
    stood: boolean,
  ): Promise<void> {
    if (!stood) {
      this.local.remove(cacheKey.id, entryId);
    } else if (withdraws) {
      // Other instances would go on serving the stale value. With no lease, Redis still has it too.
      await this.shared?.publish([
        { kind: entryId && isReachable(this.shared) ? 'forget' : 'delete', name: cacheKey.key },
      ]);
    }
    this.underWay.end();
  }

  /** Whether some instance could still answer with the old entry, and it says more than that there is no such thing. */
  private hasStaleValue({ cacheKey, policy, old = this.local.peek(cacheKey.id) }: StoreRequest): boolean {
    if (!old || this.clock.now() >= old.expiresAt + policy.staleIfErrorMs) return false;
    return !isMissing(old.snapshot.copy(), old.thrown);
  }
}

function entryOf(draft: Draft, fillId: string): Entry {
  return new Entry(fillId, draft.snapshot, draft, draft.bornAt);
}
