import type { Clock } from '../../support/clock.js';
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
  private underWay = 0;
  private readonly onDrained: (() => void)[] = [];
  private readonly awaitingProof = new WeakMap<Entry, Promise<void>>();

  constructor(
    private readonly local: LocalTier,
    private readonly shared: SharedTier | undefined,
    private readonly clock: Clock,
  ) {}

  /** Updates L1 now and Redis behind, and returns the entry. A result that is not stored removes the old value. */
  save(result: StoreRequest): Entry | undefined {
    const { cacheKey, draft, current, lease, proof } = result;
    const entry = draft && new Entry(lease?.entryId ?? '', draft.snapshot, draft, this.clock.now());
    const withdraws = current && (!draft?.keepMs || result.missing) && this.hasStaleValue(result);
    if (current && draft?.keepMs && draft.memory) this.local.put(cacheKey, entry!);
    else if (current) this.local.remove(cacheKey.id);

    if (lease || withdraws) {
      const saving = this.saveInRedis(result, withdraws);
      if (entry && proof) this.awaitingProof.set(entry, saving);
    }
    return entry;
  }

  /** Leaves both tiers as they are, and returns the entry that the result's callers share. */
  skip({ draft, lease }: StoreRequest): Entry | undefined {
    lease?.giveUp();
    return draft && new Entry('', draft.snapshot, draft, this.clock.now());
  }

  /** Keeps in L1 what `set` has written. */
  saveWritten(cacheKey: CacheKey, draft: Draft, entryId: string): void {
    if (draft.memory) this.local.put(cacheKey, new Entry(entryId, draft.snapshot, draft, this.clock.now()));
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
  async drain(): Promise<void> {
    if (this.underWay > 0) await new Promise<void>((resolve) => this.onDrained.push(resolve));
  }

  private async saveInRedis({ cacheKey, draft, lease, proof }: StoreRequest, withdraws: boolean): Promise<void> {
    this.underWay++;
    const proven = proof && draft?.keepMs ? await proof : undefined;
    const stores = draft?.keepMs && (proven || !proof);
    if (lease && !(await (stores ? lease.store(draft, proven) : lease.remove()))) {
      this.local.remove(cacheKey.id, lease.entryId);
    } else if (withdraws) {
      // Other instances would go on serving the stale value. With no lease, Redis still has it too.
      await this.shared?.publish([
        { kind: lease && isReachable(this.shared) ? 'forget' : 'delete', name: cacheKey.key },
      ]);
    }
    if (--this.underWay === 0) for (const resolve of this.onDrained.splice(0)) resolve();
  }

  /** Whether some instance could still answer with the old entry, and it says more than that there is no such thing. */
  private hasStaleValue({ cacheKey, policy, old = this.local.peek(cacheKey.id) }: StoreRequest): boolean {
    if (!old || this.clock.now() >= old.expiresAt + policy.staleIfErrorMs) return false;
    return !isMissing(old.snapshot.copy(), old.metadata.thrown);
  }
}
