import type { Fill } from '../load/fill.js';
import type { Outcome } from '../load/outcome.js';
import { INDEPENDENT, mergeProofs, type Proof } from '../model/dependencies.js';
import type { Entry } from '../model/entry.js';
import type { ReadRequest } from '../model/request.js';
import type { LocalTier } from '../tiers/local-tier.js';
import type { Lookups } from '../tiers/lookups.js';
import type { Reply } from '../tiers/shared-tier.js';
import type { Store } from '../write/store.js';
import { dependenciesOf } from '../model/tags.js';

/**
 * Tells a load what its loader has read, so that its result is invalidated with that.
 *
 * A loader may be given an entry from L1 whose invalidation is still on its way here. In L1 the result goes when that
 * message arrives, but Redis would keep it. So Redis gets it only with a proof, which is fetched beside the load.
 */
export class NestedReads {
  constructor(
    private readonly local: LocalTier,
    private readonly lookups: Lookups,
    private readonly store: Store,
  ) {}

  /** Reports a read that L1 answered. */
  reportHit(request: ReadRequest, entry: Entry): void {
    request.parent!.dependOn(request.cacheKey.key, entry, () => this.confirm(request, entry));
  }

  /** Reports a read that a fill answered. */
  report(request: ReadRequest, { lookup: { reply }, load }: Fill, outcome: Outcome): void {
    const { parent, cacheKey } = request;
    const entry = 'entry' in outcome ? outcome.entry : undefined;
    if (outcome.kind === 'loaded' && outcome.stale) parent!.markStale();
    if (load?.collector && !(outcome.kind === 'loaded' && outcome.stored)) {
      // An error that the outer loader catches is part of its result too.
      const { dependencies, unexcused } = load.collector;
      parent!.addRows({ tags: dependencies.tags, untracked: parent!.tracks ? unexcused : undefined });
    }
    const known = outcome.kind === 'loaded' ? outcome.dependencies : entry;
    const dependencies = known ?? dependenciesOf(request, undefined, INDEPENDENT);
    parent!.dependOn(cacheKey.key, dependencies, async () => {
      // The fill was started from outside a loader, so it did not ask for the key's generation.
      if (!reply?.generation) return entry && this.confirm(request, entry);
      const own = proofOf(cacheKey.key, reply, outcome.kind === 'lookup');
      return outcome.kind === 'loaded' && outcome.proof ? mergeProofs([own, await outcome.proof]) : own;
    });
  }

  /** Makes reads that bypass the cache, inside a loader's own transaction, and reports them. */
  async reportDirect<T>(
    requests: readonly ReadRequest[],
    load: () => Promise<T>,
    valueOf: (loaded: T, index: number) => unknown,
  ): Promise<T> {
    // The generations come first, so that a write which the load is too early to see voids them.
    const replies = await Promise.all(requests.map((request) => this.inspect(request, false)));
    let loaded: T | undefined;
    try {
      return (loaded = await load());
    } finally {
      requests.forEach((request, index) => {
        const { key } = request.cacheKey;
        const reply = replies[index];
        const dependencies = dependenciesOf(request, loaded && valueOf(loaded, index), INDEPENDENT);
        request.parent!.dependOn(key, dependencies, async () => reply && proofOf(key, reply, false));
      });
    }
  }

  /** Whether a loader that joined the fill could prove nothing of its outcome, and had better read for itself. */
  isUnprovable({ parent }: ReadRequest, { lookup }: Fill, outcome: Outcome): boolean {
    if (!parent || lookup.reply?.generation || !this.lookups.isAvailable) return false;
    return outcome.kind === 'loaded' ? !outcome.stored : outcome.kind !== 'lookup' || !outcome.entry;
  }

  /** Asks Redis whether the entry is still the valid one. */
  private async confirm(asker: ReadRequest, entry: Entry): Promise<Proof | undefined> {
    const { cacheKey } = asker;
    const storing = this.store.pending(entry);
    if (storing) await storing;
    const reply = await this.inspect(asker, entry.tags.length > 0);
    if (!reply) return undefined;
    if (!isStillValid(reply, entry)) {
      // Redis has lost or replaced it. The next load reads it afresh, and so can be stored.
      if (reply.generation) this.local.remove(cacheKey.id, entry.fillId);
      return undefined;
    }
    return proofOf(cacheKey.key, reply, true);
  }

  /** Asks Redis about the key, and has its generation kept while the outer load runs. */
  private inspect(asker: ReadRequest, hasTags: boolean): Promise<Reply | undefined> {
    if (!this.lookups.isAvailable) return Promise.resolve(undefined);
    const { cacheKey, parent } = asker;
    const tagged = hasTags || asker.isTagged;
    return this.lookups.inspect({ cacheKey, claim: undefined, pinMs: parent!.longestMs, tagged, asker });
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
