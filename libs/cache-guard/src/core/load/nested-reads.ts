import { INDEPENDENT, mergeProofs, type Proof } from '../model/dependencies.js';
import type { Entry } from '../model/entry.js';
import type { ReadRequest } from '../model/request.js';
import { dependenciesOf } from '../model/tags.js';
import type { CacheState } from '../state.js';
import type { Reply } from '../tiers/shared-tier.js';
import { wasStored, type Fill, type Outcome } from './fill.js';
import type { Store } from './store.js';

/**
 * Tells a load what its loader has read, so that its result is invalidated with that.
 *
 * A loader may be given an entry from L1 whose invalidation is still on its way here. In L1 the result goes when that
 * message arrives, but Redis would keep it. So Redis gets it only with a proof, which is fetched beside the load.
 */
export class NestedReads {
  /** The proofs that are being fetched. All loads that read an entry meanwhile share its proof. */
  private readonly confirming = new Map<Entry, { pinMs: number; proof: Promise<Proof | undefined> }>();

  constructor(
    private readonly state: CacheState,
    private readonly store: Store,
  ) {}

  /** Reports a read that L1 answered. */
  reportHit(request: ReadRequest, entry: Entry): void {
    request.parent!.dependOn(request.cacheKey.key, entry, () => this.prove(request, entry));
  }

  /** Reports a stale entry. The result will not be stored, but must not reach a caller who comes after its invalidation. */
  reportStale({ parent, cacheKey }: ReadRequest, entry: Entry): void {
    parent?.markStale();
    parent?.dependOn(cacheKey.key, entry, async () => undefined);
  }

  /** Reports a read that a fill answered. */
  report(request: ReadRequest, { lookup: { reply }, load }: Fill, outcome: Outcome): void {
    const [parent, { key }, { entry }] = [request.parent!, request.cacheKey, outcome];
    const loaded = outcome.kind === 'loaded' ? outcome : undefined;
    if (loaded?.stale) parent.markStale();
    // If the inner load could not be tracked, neither can the outer one.
    if (parent.tracks && load?.collector && !wasStored(outcome)) {
      parent.addRows({ tags: [], untracked: load.collector.unexcused });
    }
    // The outer loader may catch an error, so its result also depends on what a failed load had read.
    const dependencies =
      loaded?.dependencies ?? entry ?? dependenciesOf(request, undefined, load?.inherited ?? INDEPENDENT);
    const inner = loaded ? loaded.proof : load?.collector?.proof;
    parent.dependOn(key, dependencies, async () => {
      // The fill was started from outside a loader, so it did not ask for the key's generation.
      if (!reply?.generation) return entry && this.prove(request, entry);
      const own = proofOf(key, reply, outcome.kind === 'lookup');
      return inner ? mergeProofs([own, await inner]) : own;
    });
  }

  /** Makes reads that bypass the cache, inside a loader's own transaction, and reports them. */
  async reportDirect(requests: readonly ReadRequest[], load: () => Promise<unknown[]>): Promise<unknown[]> {
    // The generations come first, so that a write which the load is too early to see voids them.
    const replies = await Promise.all(requests.map((request) => this.pin(request, false)));
    let values: unknown[] | undefined;
    try {
      return (values = await load());
    } finally {
      requests.forEach((request, index) => {
        const [{ key }, reply] = [request.cacheKey, replies[index]];
        const dependencies = dependenciesOf(request, values?.[index], INDEPENDENT);
        request.parent!.dependOn(key, dependencies, async () => reply && proofOf(key, reply, false));
      });
    }
  }

  /** Whether a loader that joined the fill could prove nothing of its outcome, and had better read for itself. */
  isUnprovable({ parent }: ReadRequest, { lookup }: Fill, outcome: Outcome): boolean {
    if (!parent || lookup.reply?.generation || !this.state.lookups.isAvailable) return false;
    return outcome.kind === 'loaded' ? !wasStored(outcome) : !outcome.entry;
  }

  private prove(request: ReadRequest, entry: Entry): Promise<Proof | undefined> {
    const pinMs = request.parent!.longestMs;
    let confirming = this.confirming.get(entry);
    if (!confirming || confirming.pinMs < pinMs) {
      const proof = this.confirm(request, entry).finally(() => this.confirming.delete(entry));
      this.confirming.set(entry, (confirming = { pinMs, proof }));
    }
    return confirming.proof;
  }

  /** Asks Redis whether the entry is still the valid one. */
  private async confirm(request: ReadRequest, entry: Entry): Promise<Proof | undefined> {
    const storing = this.store.pending(entry);
    if (storing) await storing;
    const reply = await this.pin(request, entry.tags.length > 0);
    if (!reply) return undefined;
    if (!isStillValid(reply, entry)) {
      // Redis has lost or replaced it. The next load reads it afresh, and so can be stored.
      if (reply.generation) this.state.local.remove(request.cacheKey.id, entry.fillId);
      return undefined;
    }
    return proofOf(request.cacheKey.key, reply, true);
  }

  /** Asks Redis about the key, and has its generation kept while the outer load runs. */
  private pin(asker: ReadRequest, hasTags: boolean): Promise<Reply | undefined> {
    const { lookups } = this.state;
    if (!lookups.isAvailable) return Promise.resolve(undefined);
    const { cacheKey, parent, isTagged } = asker;
    return lookups.inspect({
      cacheKey,
      claim: undefined,
      pinMs: parent!.longestMs,
      tagged: hasTags || isTagged,
      asker,
    });
  }
}

/** Whether Redis still holds this very entry, neither invalidated nor marked as expired. */
export function isStillValid({ entryId, stored }: Reply, { fillId }: Entry): boolean {
  return entryId === fillId && stored !== undefined && stored.expiredMsAgo === undefined;
}

/** What a reply proves of its key, and if its entry was used, of the keys which that was built from. */
function proofOf(key: string, { version, generation, stored }: Reply, usedEntry: boolean): Proof | undefined {
  if (!generation) return undefined;
  const generations = new Map([[key, generation]]);
  if (usedEntry) stored?.builtFrom.forEach((source, index) => generations.set(source, stored.generations[index]!));
  return { version, generations };
}
