import { Semaphore, WorkCounter } from '../../support/concurrency.js';
import type { Change } from '../model/change.js';
import { EVERYTHING, mergeProofs, NONE, type Proof } from '../model/dependencies.js';
import { Entry, type Draft } from '../model/entry.js';
import type { ParentLoad } from '../model/parent-load.js';
import type { Subject } from '../model/tags.js';
import type { Policy } from '../policy/policy.js';
import type { Transaction } from '../scope/transaction.js';
import type { CacheState } from '../state.js';
import type { Fence } from '../tiers/invalidation-log.js';
import { isReachable, type Observation } from '../tiers/shared-tier.js';
import { draftOf } from './drafts.js';
import type { Invalidator, Propagation } from './invalidator.js';

/** Each write takes a lease in Redis. With many more under way, leases would lapse before their values arrive. */
const MOST_AT_ONCE = 1000;

/** How many writes of a `setMany` begin at once. One under way takes far more memory than most values. */
const ROUND_SIZE = 5000;

/** What a reload or a put leaves to be written. Without a draft the key is deleted. */
export interface Replacement {
  readonly draft: Draft | undefined;
  /** Set if the loader read other entries. */
  readonly proof: Promise<Proof | undefined> | undefined;
}

/** Writes values. A write is a delete that also takes the entry's lease, followed by the same store as a load's. */
export class Writer {
  private readonly sending = new Semaphore(MOST_AT_ONCE);
  private readonly sets = new WorkCounter();

  constructor(
    private readonly state: CacheState,
    private readonly invalidator: Invalidator,
  ) {}

  /** Where a write goes. If the caller may not store an entry, the write is only a delete. */
  targetOf(key: string, policy: Policy, args: readonly unknown[]): Subject {
    const { keys, isCaching } = this.state;
    if (!isCaching) return { cacheKey: keys.of(key, undefined), policy, args };
    const cacheKey = keys.ofCaller(key, '', keys.partitionOf(policy.partition), policy.partition);
    if (!cacheKey.cacheable) this.state.bypassed(policy, 'partition', undefined, key);
    return { cacheKey, policy, args };
  }

  /** Stores the value, unless it was invalidated since `began`. If it cannot be stored, the key is deleted all the same. */
  async set(target: Subject, value: unknown, began?: Fence): Promise<Propagation> {
    this.sets.begin();
    try {
      let draft: Draft | undefined;
      try {
        draft = this.draft(target, value, undefined);
      } catch (error) {
        await this.setDraft(target, undefined);
        throw error;
      }
      return await this.setDraft(target, began ? unlessOvertaken(target, draft, began) : draft);
    } finally {
      this.sets.end();
    }
  }

  /** Does `set` for each value, in rounds. One that is invalidated before its round is only deleted. */
  async setMany(writes: readonly { target: Subject; value: unknown }[]): Promise<Propagation> {
    const began = this.invalidator.originals.begin();
    let propagated = true;
    let failure: PromiseRejectedResult | undefined;
    this.sets.begin();
    for (let from = 0; from < writes.length; from += ROUND_SIZE) {
      const round = writes.slice(from, from + ROUND_SIZE);
      // An error must not leave the old values of the later rounds in place.
      for (const result of await Promise.allSettled(round.map(({ target, value }) => this.set(target, value, began)))) {
        if (result.status === 'rejected') failure ??= result;
        else propagated &&= result.value.propagated;
      }
    }
    began.end();
    this.sets.end();
    if (failure) throw failure.reason;
    return { propagated };
  }

  /** Writes what `work` gives, or only deletes if another write overlapped it. If it throws or gives nothing, the entry stays. */
  async replace(target: Subject, work: () => Promise<Replacement | undefined>): Promise<void> {
    const { key } = target.cacheKey;
    const observed = await this.state.shared?.observe(key, target.policy.timeoutMs);
    const fence = this.state.invalidations.begin();
    try {
      const replacement = await work();
      if (!replacement) return;
      const { draft, proof } = replacement;
      const observation = observed && proof ? withProof(key, observed, await proof) : observed;
      // If Redis has come back since the work began, it cannot say what happened meanwhile.
      const canJudge = observation !== undefined || !isReachable(this.state.shared);
      await this.write(target, canJudge ? draft : undefined, fence, observation);
    } finally {
      fence.end();
    }
  }

  /** `undefined` where the value is not to be stored. It throws as `onUncacheable` says. */
  draft(target: Subject, value: unknown, source: ParentLoad | undefined): Draft | undefined {
    if (!target.cacheKey.cacheable) return undefined;
    const isUncommitted = target.policy.transactional && this.state.scope.mayBeUncommitted();
    const draft = isUncommitted ? 'invalidated' : draftOf(this.state, target, value, false, source);
    const unstorable = typeof draft === 'string' ? draft : (draft.unstorable ?? (source?.isStale && 'stale'));
    if (!unstorable) return draft as Draft;
    target.policy.group.uncached.unstorable[unstorable]++;
    return undefined;
  }

  /** Resolves when the writes under way have reached Redis, or its queue. */
  async drain(): Promise<void> {
    await this.sets.drain();
    await this.sending.drain();
  }

  /** Writes a value that was given, unless it follows a miss of `get` and may have been read before an invalidation. */
  private async setDraft(target: Subject, draft: Draft | undefined): Promise<Propagation> {
    const { cacheAside, shared } = this.state;
    const isLate = cacheAside.beginSet(target.cacheKey.key);
    if (isLate) {
      // Another instance's invalidation may be on its way here.
      if (isReachable(shared)) await shared.sync();
      if (isLate(draft?.tags ?? NONE) && draft) {
        target.policy.group.uncached.unstorable.invalidated++;
        draft = undefined;
      }
      target = { ...target, isFill: true };
    }
    // Nothing was read, so an earlier change that Redis has yet to confirm cannot make the value old.
    return this.write(target, draft, this.invalidator.originals.begin(), undefined);
  }

  /** Writes now, or when the caller's transaction ends. A write that was overtaken since `fence` began is a delete. */
  private async write(
    target: Subject,
    draft: Draft | undefined,
    fence: Fence,
    observation: Observation | undefined,
  ): Promise<Propagation> {
    const checkFence = (): void => {
      draft = unlessOvertaken(target, draft, fence);
      fence.end();
    };
    const transaction = target.policy.transactional ? this.state.scope.transaction() : undefined;
    if (!transaction) {
      checkFence();
      return this.writeNow(target, draft, fence, observation);
    }
    // Redis can also refuse the write, unless the transaction's own changes would be taken for another's.
    const { key } = target.cacheKey;
    if (draft && isBuiltFromChanged(draft, key, transaction)) draft = undefined;
    const observing =
      draft && !observation && !transaction.invalidates(key, draft.tags) && this.state.shared?.observe(key);
    transaction.beforeEnd(async () => {
      if (transaction.failed) draft = undefined;
      // What others did before the commit may be later in the database, even if its message is still on its way.
      if (draft) await this.state.shared?.sync();
      if (observing) observation = await observing;
    }, checkFence);
    transaction.defer([{ kind: 'delete', name: key }], () => this.writeNow(target, draft, fence, observation));
    return { propagated: true };
  }

  private async writeNow(
    target: Subject,
    draft: Draft | undefined,
    ended: Fence,
    observation: Observation | undefined,
  ): Promise<Propagation> {
    const changes: Change[] = [{ kind: 'delete', name: target.cacheKey.key, isFill: target.isFill }];
    if (!draft) return this.invalidator.invalidateNow(changes);
    this.invalidator.invalidateHere(changes);
    const fence = ended.renew();
    try {
      return await this.sending.run(() => this.send(target, changes, draft, fence, observation));
    } finally {
      fence.end();
    }
  }

  private async send(
    target: Subject,
    changes: readonly Change[],
    draft: Draft,
    fence: Fence,
    observation: Observation | undefined,
  ): Promise<Propagation> {
    const { invalidator } = this;
    const { shared, local } = this.state;
    const { cacheKey } = target;
    const isOvertaken = !unlessOvertaken(target, draft, fence);
    if (isOvertaken || !isReachable(shared)) {
      // While it waited for its turn, a read could bring the old value back into L1.
      if (shared) invalidator.apply(changes);
      if (!isOvertaken && draft.memory) local.put(cacheKey, Entry.of(draft, ''), draft.dropAt);
      return invalidator.propagate(changes);
    }
    const { propagated, entryId } = await shared.write(cacheKey, draft, observation, target.isFill);
    const current = fence.holds(cacheKey.key, draft);
    // Until Redis had applied the delete, a read could still bring the old value back into L1.
    invalidator.apply(changes);
    const isKept = current && draft.memory && (entryId !== undefined || !propagated);
    if (isKept) local.put(cacheKey, Entry.of(draft, entryId ?? ''), draft.dropAt);
    return { propagated };
  }
}

/** Whether the transaction has already invalidated another entry that the value was built from. */
function isBuiltFromChanged({ builtFrom }: Draft, key: string, transaction: Transaction): boolean {
  return (
    builtFrom === EVERYTHING || builtFrom.some((source) => source !== key && transaction.invalidates(source, NONE))
  );
}

/** The draft, unless an invalidation has come since the fence began. */
function unlessOvertaken({ cacheKey, policy }: Subject, draft: Draft | undefined, fence: Fence): Draft | undefined {
  if (!draft || fence.holds(cacheKey.key, draft)) return draft;
  policy.group.uncached.unstorable.invalidated++;
  return undefined;
}

/** The observation for an entry that was built from others; `undefined` if Redis could not keep such an entry. */
function withProof(key: string, observed: Observation, inherited: Proof | undefined): Observation | undefined {
  const { version, generation } = observed;
  const proof = mergeProofs([inherited, { version, generations: new Map([[key, generation]]) }]);
  // The write ends its own key's generation, so an entry that was built from its old value must not rest on that.
  const builtFrom = new Map([...(proof?.generations ?? [])].filter(([source]) => source !== key));
  return proof && { version: proof.version, generation, builtFrom };
}
