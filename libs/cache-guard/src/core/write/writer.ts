import { Semaphore } from '../../support/concurrency.js';
import type { Change } from '../model/change.js';
import { EVERYTHING, INDEPENDENT, mergeProofs, NONE, type Dependencies, type Proof } from '../model/dependencies.js';
import type { Draft } from '../model/entry.js';
import type { Fence, InvalidationLog } from '../tiers/invalidation-log.js';
import { isReachable, type Observation, type SharedTier } from '../tiers/shared-tier.js';
import type { EntryFactory } from './entry-factory.js';
import type { Invalidator, Propagation } from './invalidator.js';
import type { Store } from './store.js';
import type { Subject } from '../model/tags.js';
import type { Transaction, TransactionScope } from './transaction.js';

/** Each write takes a lease in Redis. With many more under way, leases would lapse before their values arrive. */
const MOST_AT_ONCE = 1000;

/** What a reload or a put leaves to be written. Without a draft the key is deleted. */
export interface Replacement {
  readonly draft: Draft | undefined;
  /** Set if the loader read other entries. */
  readonly proof: Promise<Proof | undefined> | undefined;
}

/** Writes values. A write is a delete that also takes the entry's lease, followed by the same store as a load's. */
export class Writer {
  private readonly sending = new Semaphore(MOST_AT_ONCE);

  constructor(
    private readonly factory: EntryFactory,
    private readonly entries: Store,
    private readonly invalidator: Invalidator,
    private readonly shared: SharedTier | undefined,
    private readonly invalidations: InvalidationLog,
    private readonly scope: TransactionScope,
  ) {}

  /** Where the target is not cacheable, or the value cannot be stored, the write is only a delete. */
  set(target: Subject, value: unknown, began?: Fence): Promise<Propagation> {
    return this.withDraft(target, value, (draft) => this.store(target, draft), began);
  }

  /** For values that are given now and written later. It must be ended. */
  fence(): Fence {
    return this.invalidator.originals.begin();
  }

  /**
   * Hands the value's draft to `write`, unless it was invalidated since `began`. If making it throws, the key is
   * deleted all the same.
   */
  async withDraft(
    target: Subject,
    value: unknown,
    write: (draft: Draft | undefined) => Promise<Propagation>,
    began?: Fence,
  ): Promise<Propagation> {
    let draft: Draft | undefined;
    try {
      draft = this.draft(target, value, INDEPENDENT);
    } catch (error) {
      await write(undefined);
      throw error;
    }
    return write(began ? unlessOvertaken(target, draft, began) : draft);
  }

  /** Writes a value that was given, not read, so that an earlier change which Redis has yet to confirm cannot make it old. */
  store(target: Subject, draft: Draft | undefined): Promise<Propagation> {
    return this.write(target, draft, this.fence(), undefined);
  }

  /** Writes what `work` gives, or only deletes if another write overlapped it. If it throws or gives nothing, the entry stays. */
  async replace(target: Subject, work: () => Promise<Replacement | undefined>): Promise<void> {
    const { key } = target.cacheKey;
    const observed = await this.shared?.observe(key, target.policy.timeoutMs);
    const fence = this.invalidations.begin();
    try {
      const replacement = await work();
      if (!replacement) return;
      const { draft, proof } = replacement;
      const observation = observed && proof ? withProof(key, observed, await proof) : observed;
      await this.write(target, this.canJudge(observation) ? draft : undefined, fence, observation);
    } finally {
      fence.end();
    }
  }

  /** Keeps what a proof rests on for as long as the draft. */
  retain(proof: Promise<Proof | undefined>, { keepMs }: Draft): void {
    this.entries.retain(proof, keepMs);
  }

  /** Resolves when the writes under way have reached Redis, or its queue. */
  drain(): Promise<void> {
    return this.sending.drain();
  }

  /** If Redis has come back since the work began, it cannot say what happened meanwhile. */
  private canJudge(observation: Observation | undefined): boolean {
    return observation !== undefined || !isReachable(this.shared);
  }

  /** `undefined` where the value is not to be stored. It throws as `onUncacheable` says. */
  draft(target: Subject, value: unknown, inherited: Dependencies, untracked?: string): Draft | undefined {
    if (!target.cacheKey.cacheable) return undefined;
    if (target.policy.transactional && this.scope.mayBeUncommitted()) {
      target.policy.group.uncached.unstorable.invalidated++;
      return undefined;
    }
    const product = { value, thrown: false, notes: undefined, loadMs: 0, inherited, isShared: false, untracked };
    const draft = this.factory.draft(target, product);
    const unstorable = typeof draft === 'string' ? draft : draft.unstorable;
    if (!unstorable) return draft as Draft;
    target.policy.group.uncached.unstorable[unstorable]++;
    return undefined;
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
    const transaction = target.policy.transactional ? this.scope.transaction() : undefined;
    if (!transaction) {
      checkFence();
      return this.writeNow(target, draft, fence, observation);
    }
    // Redis can also refuse the write, unless the transaction's own changes would be taken for another's.
    const { key } = target.cacheKey;
    if (draft && isBuiltFromChanged(draft, key, transaction)) draft = undefined;
    const observing = draft && !observation && !transaction.invalidates(key, draft.tags) && this.shared?.observe(key);
    transaction.beforeEnd(async () => {
      if (transaction.failed) draft = undefined;
      // What others did before the commit may be later in the database, even if its message is still on its way.
      if (draft) await this.shared?.sync();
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
    this.invalidator.begin(changes);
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
    const { invalidator, shared, entries } = this;
    const { cacheKey } = target;
    const isOvertaken = !unlessOvertaken(target, draft, fence);
    if (isOvertaken || !isReachable(shared)) {
      // While it waited for its turn, a read could bring the old value back into L1.
      if (shared) invalidator.apply(changes);
      if (!isOvertaken) entries.saveWritten(cacheKey, draft, '');
      return invalidator.propagate(changes);
    }
    const { propagated, entryId } = await shared.write(cacheKey, draft, observation, target.isFill);
    const current = fence.holds(cacheKey.key, draft);
    // Until Redis had applied the delete, a read could still bring the old value back into L1.
    invalidator.apply(changes);
    if (current && (entryId !== undefined || !propagated)) entries.saveWritten(cacheKey, draft, entryId ?? '');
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
