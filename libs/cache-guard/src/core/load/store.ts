import { WorkCounter } from '../../support/concurrency.js';
import type { CacheKey } from '../model/cache-key.js';
import type { Proof } from '../model/dependencies.js';
import { Entry, isMissing, type Draft } from '../model/entry.js';
import type { CacheState } from '../state.js';
import { isReachable, type Lease } from '../tiers/shared-tier.js';
import { wasStored, type Fill, type Loaded } from './fill.js';

/**
 * Stores what loaders return, behind two fences. The instance's own decides what L1 keeps. The lease decides what Redis
 * keeps, since Redis may know of an invalidation that has not been heard here yet.
 */
export class Store {
  private readonly underWay = new WorkCounter();
  private readonly awaitingProof = new WeakMap<Entry, Promise<void>>();

  constructor(private readonly state: CacheState) {}

  /**
   * Updates L1 now and Redis behind, and returns the entry that the fill's callers share. A result that is not stored
   * removes the old value. `holds` says that this instance knows of no invalidation since the loader began.
   */
  save(fill: Fill, loaded: Loaded, holds: boolean): Entry | undefined {
    const { local, shared } = this.state;
    const { cacheKey } = fill;
    const { draft, proof, stale } = loaded;
    const lease = fill.takeLease() ?? fill.lateLease;
    if (fill.ended && !stale && !this.isWantedLate(cacheKey, draft)) return undefined;
    // Redis can judge a result that was overtaken here, but only once it has every invalidation that was made here.
    if (stale || (!holds && shared?.isPublishing)) {
      lease?.[stale ? 'giveUp' : 'release']();
      return draft && Entry.of(draft, '');
    }

    const entry = draft && Entry.of(draft, lease?.entryId ?? '');
    // A result that leaves no new value must also take the old one from the other instances.
    const withdraws = holds && (!draft?.keepMs || isMissing(loaded.value, loaded.thrown)) && this.hasStaleValue(fill);
    if (holds && draft?.keepMs && draft.memory) local.put(cacheKey, entry!, draft.dropAt);
    else if (holds) local.remove(cacheKey.id);
    if (!lease && !withdraws) return entry;

    let ending: Promise<boolean>;
    if (!lease) ending = Promise.resolve(true);
    else if (!wasStored(loaded)) ending = lease.remove();
    else ending = proof ? storeProven(lease, draft!, proof) : lease.store(draft!);
    this.underWay.begin();
    // No closure: it would keep the whole request alive, and a batch has a store for every id.
    const saving = ending.then(this.afterStore.bind(this, cacheKey, lease?.entryId, withdraws));
    if (entry && proof) this.awaitingProof.set(entry, saving);
    return entry;
  }

  /** Set for an entry whose store waits for a proof. Any other is sent before the next lookup. */
  pending(entry: Entry): Promise<void> | undefined {
    return this.awaitingProof.get(entry);
  }

  /** Resolves when the stores under way have ended. */
  drain(): Promise<void> {
    return this.underWay.drain();
  }

  /** A result whose callers have timed out is stored, unless a later load has got there first. */
  private isWantedLate({ id }: CacheKey, draft: Draft | undefined): boolean {
    const held = this.state.local.peek(id);
    return Boolean(draft?.keepMs) && !(held && this.state.clock.now() < held.freshUntil);
  }

  /** Whether some instance could still answer with the old entry, and that says more than that there is no such thing. */
  private hasStaleValue({ cacheKey, request, lookup }: Fill): boolean {
    const old = lookup.entry ?? this.state.local.peek(cacheKey.id);
    if (!old || this.state.clock.now() >= old.expiresAt + request.policy.staleIfErrorMs) return false;
    return !isMissing(old.snapshot.copy(), old.thrown);
  }

  /** `stood` is `false` if Redis refused the store, since the key was written meanwhile. */
  private afterStore(
    { key, id }: CacheKey,
    entryId: string | undefined,
    withdraws: boolean,
    stood: boolean,
  ): Promise<void> | void {
    const { local, shared } = this.state;
    if (!stood) local.remove(id, entryId);
    if (!stood || !withdraws || !shared) return this.underWay.end();
    // Other instances would go on serving the stale value. With no lease, Redis still has it too.
    const kind = entryId && isReachable(shared) ? 'forget' : 'delete';
    return shared.publish([{ kind, name: key }]).then(() => this.underWay.end());
  }
}

async function storeProven(lease: Lease, draft: Draft, proof: Promise<Proof | undefined>): Promise<boolean> {
  const proven = await proof;
  return proven ? lease.store(draft, proven) : lease.remove();
}
