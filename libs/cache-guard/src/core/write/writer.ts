import type { CacheKey } from '../model/cache-key.js';
import type { Change } from '../model/change.js';
import { commit, newEntry } from './store.js';
import type { Content } from '../model/entry.js';
import type { Invalidator, Propagation } from './invalidator.js';
import type { Watch } from '../tiers/invalidation-log.js';
import type { Policy } from '../policy/policy.js';
import type { Runtime } from '../runtime.js';
import type { Observation } from '../tiers/shared-tier.js';

/** Where a value is written. Without an address the caller may not cache, and the write is only a delete. */
export interface Target {
  readonly key: string;
  readonly address: CacheKey | undefined;
  readonly policy: Policy;
  readonly args: readonly unknown[];
}

/** What a `put` noted before its work, to tell whether another write overlapped. */
interface Claim {
  readonly watch: Watch;
  readonly observation: Observation | undefined;
}

/**
 * Writes values. A write is a delete that also takes the entry's lease, followed by the same fenced store as a load's.
 * So a write that is delayed on its way can never land on top of a later invalidation.
 */
export class Writer {
  constructor(
    private readonly runtime: Runtime,
    private readonly invalidator: Invalidator,
  ) {}

  set(target: Target, value: unknown): Promise<Propagation> {
    return this.write(target, this.draft(target, value), undefined);
  }

  /** Runs `work` and stores its result, or deletes the key if the work threw or another write overlapped it. */
  async put<T>(target: Target, work: () => T | Promise<T>): Promise<T> {
    const observation = await this.runtime.shared?.observe(target.key);
    const claim = { observation, watch: this.runtime.journal.watch(target.key) };
    let content: Content | undefined;
    try {
      const result = await work();
      content = this.draft(target, result);
      return result;
    } finally {
      await this.write(target, content, claim);
    }
  }

  private draft({ address, policy, args }: Target, value: unknown): Content | undefined {
    if (!address || !this.runtime.caching) return undefined;
    const content = this.runtime.drafter.draft(policy, { value, thrown: false, notes: undefined, loadMs: 0 }, args);
    return content?.keepMs ? content : undefined;
  }

  private async write(target: Target, content: Content | undefined, claim: Claim | undefined): Promise<Propagation> {
    const transaction = this.runtime.ambient.transaction();
    if (!transaction) return this.writeNow(target, content, claim);
    // Another write that lands before the transaction ends may be the later one in the database.
    const { journal } = this.runtime;
    const watch = journal.watch(target.key);
    transaction.beforeEnd(() => {
      journal.unwatch(watch);
      if (watch.keyTouched || transaction.failed) content = undefined;
    });
    transaction.defer('write', () => this.writeNow(target, content, claim));
    return { propagated: true };
  }

  private async writeNow(target: Target, content: Content | undefined, claim: Claim | undefined): Promise<Propagation> {
    const { runtime, invalidator } = this;
    const { journal, shared, canReadRedis } = runtime;
    const changes: Change[] = [{ kind: 'delete', name: target.key }];
    if (claim) {
      journal.unwatch(claim.watch);
      // If Redis has come back since the work began, it cannot say what happened meanwhile.
      const isUnknown = canReadRedis && !claim.observation;
      if (isUnknown || !journal.isCurrent(claim.watch, content?.tags ?? [])) content = undefined;
    }
    if (!content) return invalidator.invalidateNow(changes);

    const address = target.address!;
    invalidator.begin(changes);
    const watch = journal.watch(target.key);
    try {
      if (!shared || !canReadRedis) {
        void commit(runtime, address, newEntry(runtime, address, content, undefined), undefined, watch);
        return await invalidator.propagate(changes);
      }
      const { propagated, lease } = await shared.replace(address, claim?.observation);
      invalidator.apply(changes, watch);
      if (lease || !propagated)
        await commit(runtime, address, newEntry(runtime, address, content, lease), lease, watch);
      return { propagated };
    } finally {
      journal.unwatch(watch);
    }
  }
}
