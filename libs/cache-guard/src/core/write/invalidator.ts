import type { Change } from '../model/change.js';
import type { Watch } from '../tiers/invalidation-log.js';
import type { Runtime } from '../runtime.js';
import type { SharedTierListener } from '../tiers/shared-tier.js';

/** The result of a write or an invalidation. */
export interface Propagation {
  /** `false`: Redis was away. The change holds on this instance and is queued for the others. */
  propagated: boolean;
}

/** Applies invalidations to this instance, its own and those it hears, and sends its own to the others. */
export class Invalidator implements SharedTierListener {
  /** How many writes and invalidations this instance has made. */
  count = 0;
  private hasGap = false;

  constructor(private readonly runtime: Runtime) {}

  /** Invalidates now, or when the caller's transaction ends. */
  async invalidate(changes: readonly Change[]): Promise<Propagation> {
    const transaction = this.runtime.ambient.transaction();
    if (!transaction) return this.invalidateNow(changes);
    transaction.defer('invalidation', () => this.invalidateNow(changes));
    return { propagated: true };
  }

  invalidateNow(changes: readonly Change[]): Promise<Propagation> {
    this.begin(changes);
    return this.propagate(changes);
  }

  /** The remote half of this instance's own invalidation. */
  async propagate(changes: readonly Change[]): Promise<Propagation> {
    const { shared, canReadRedis } = this.runtime;
    if (!shared) return { propagated: true };
    const propagated = await shared.publish(changes);
    // Until Redis had applied them, a read could still bring the old value back into L1.
    if (canReadRedis || propagated) this.apply(changes);
    return { propagated };
  }

  /** The local half of this instance's own invalidation. */
  begin(changes: readonly Change[]): void {
    this.count++;
    this.apply(changes);
    this.announce(changes, 'local');
  }

  /** Applies changes to L1 and to all that is under way, except the write that `own` belongs to. */
  apply(changes: readonly Change[], own?: Watch): void {
    const { journal, local } = this.runtime;
    for (const { kind, name } of changes) {
      if (kind === 'tag') {
        journal.touchTag(name);
      } else if (kind === 'clear') {
        local.clear();
        journal.touchAll();
      } else {
        if (kind === 'expire') local.expire(name);
        else local.delete(name);
        if (kind !== 'forget') journal.touchKey(name, own);
      }
    }
  }

  changed(changes: readonly Change[]): void {
    this.apply(changes);
    if (changes.some(({ kind }) => kind !== 'forget')) this.announce(changes, 'remote');
  }

  missed(): void {
    // L1's readers go to Redis next, which still has every entry that was not invalidated. While it cannot be read
    // yet they would go to the database, so until then L1 goes on serving as in the outage.
    this.hasGap = true;
    if (this.runtime.shared?.state === 'up') this.closeGap();
  }

  leaseEnded(key: string, variant: string): void {
    this.runtime.journal.notify(key, variant);
  }

  connection(state: 'up' | 'away'): void {
    if (state === 'up' && this.hasGap) this.closeGap();
    this.runtime.journal.notifyAll();
    this.runtime.reporter.emit(() => ({ type: 'connection', state }));
  }

  private closeGap(): void {
    this.hasGap = false;
    this.runtime.local.clear();
    this.runtime.journal.noteGap();
  }

  private announce(changes: readonly Change[], origin: 'local' | 'remote'): void {
    const names = (wanted: Change['kind']): string[] =>
      changes.filter(({ kind }) => kind === wanted).map(({ name }) => name);
    this.runtime.reporter.emit(() => ({
      type: 'invalidation',
      origin,
      keys: names('delete'),
      expired: names('expire'),
      tags: names('tag'),
      all: names('clear').length > 0,
    }));
  }
}
