import { CLEAR, type Change } from '../model/change.js';
import { withFoldedTags, writtenTags } from '../model/tags.js';
import { isTrackedTag } from '../model/tracked-tags.js';
import type { CacheState } from '../state.js';
import { InvalidationLog } from '../tiers/invalidation-log.js';
import { isReachable, type SharedTierListener } from '../tiers/shared-tier.js';
import { ChangeLog } from './change-log.js';

/** The result of a write or an invalidation. */
export interface Propagation {
  /** `false`: Redis was away. The change holds on this instance and is queued for the others. */
  propagated: boolean;
}

/**
 * Applies invalidations to this instance, its own and those it hears, and sends its own to the others.
 *
 * 1. {@link invalidateHere} drops the entries from L1.
 * 2. {@link propagate} has the shared tier apply the changes in Redis and publish them, and then drops the entries again.
 * 3. Every other instance's shared tier hears the message, and calls {@link changed} there.
 */
export class Invalidator implements SharedTierListener {
  /** How many writes and invalidations this instance has made. */
  count = 0;
  /** This instance's own invalidations, for the open transactions. */
  readonly log = new ChangeLog();
  /** Like the state's `invalidations`, but an own change counts only when it is made, and not again when Redis confirms it. */
  readonly originals = new InvalidationLog();
  private hasGap = false;
  private lastRepeat: Promise<unknown> = Promise.resolve();
  /** The readers of the log that wait for the next repeat. */
  private readonly repeaters: object[] = [];

  constructor(private readonly state: CacheState) {}

  /** The log's position at the last invalidation, made or heard. */
  get lastChangeAt(): number {
    return this.state.invalidations.lastChangeAt;
  }

  /** Invalidates now, or when the caller's transaction ends. */
  invalidate(changes: readonly Change[]): Promise<Propagation> {
    const transaction = this.state.scope.transaction();
    if (!transaction) return this.invalidateNow(changes);
    transaction.deferInvalidation(changes, () => this.invalidateNow(changes));
    return transaction.isCertain ? Promise.resolve({ propagated: true }) : this.invalidateNow(changes);
  }

  invalidateNow(changes: readonly Change[]): Promise<Propagation> {
    this.invalidateHere(changes);
    return this.propagate(changes);
  }

  /** For changes that the database has committed. No open transaction holds them back, or repeats them. */
  async invalidateCommitted(changes: readonly Change[]): Promise<Propagation> {
    if (changes.length === 0) return { propagated: true };
    this.applyOwn(changes);
    return this.propagate(changes);
  }

  /**
   * Makes again the invalidations that the log has kept for `reader`, and releases it. Those who ask while a repeat
   * is under way share the next, so that many transactions which end together do not each send the whole log.
   */
  repeat(reader: object): Promise<unknown> {
    if (this.repeaters.push(reader) > 1) return this.lastRepeat;
    const next = async (): Promise<unknown> => {
      const readers = this.repeaters.splice(0);
      const changes = this.log.since(readers);
      for (const each of readers) this.log.release(each);
      // They stay out of the log, or transactions that overlap would hand them on for ever.
      return this.invalidateCommitted(changes);
    };
    return (this.lastRepeat = this.lastRepeat.then(next, next));
  }

  /** The local half of this instance's own invalidation. */
  invalidateHere(changes: readonly Change[]): void {
    this.log.add(changes);
    this.applyOwn(changes);
  }

  /** The remote half of this instance's own invalidation. */
  async propagate(changes: readonly Change[]): Promise<Propagation> {
    if (!this.state.shared) return { propagated: true };
    const wasReachable = isReachable(this.state.shared);
    const propagated = await this.state.shared.publish(changes);
    // Until Redis had applied them, a read could still bring the old value back into L1.
    if (wasReachable || propagated) this.apply(changes);
    return { propagated };
  }

  /** Applies changes to L1 and to all that is under way. */
  apply(changes: readonly Change[]): void {
    const { local, invalidations, leaseWaiters } = this.state;
    for (const change of changes) {
      const { kind, name } = change;
      invalidations.touch(change);
      if (kind === 'clear') {
        local.clear();
        leaseWaiters.wakeAll();
      } else if (kind === 'tag') {
        local.deleteDependents();
      } else if (kind === 'forget') {
        local.delete(name);
      } else {
        if (kind === 'delete') local.delete(name);
        else local.expire(name);
        local.deleteDependents(name);
        leaseWaiters.wake(name, 'freed');
      }
    }
  }

  /** Empties L1, and breaks every fence. */
  dropAll(): void {
    this.applyFirstTime([CLEAR]);
  }

  /** Takes in changes that Redis has already, such as another instance's. */
  changed(heard: readonly Change[]): void {
    const changes = withFoldedChanges(heard);
    this.applyFirstTime(changes);
    if (changes.every(({ kind }) => kind === 'forget')) return;
    this.state.lag.heard(changes);
    this.emitEvent(changes, 'remote');
  }

  missed(): void {
    // L1's readers go to Redis next, which still has every entry that was not invalidated. While it cannot be read
    // yet they would go to the database, so until then L1 goes on serving as in the outage.
    this.hasGap = true;
    if (this.state.shared?.state === 'up') this.closeGap();
  }

  distrust(): void {
    this.dropAll();
  }

  leaseEnded(key: string, variant: string, released: boolean): void {
    this.state.leaseWaiters.wake(key, released ? 'freed' : 'ended', variant);
  }

  connection(state: 'up' | 'away'): void {
    if (state === 'up' && this.hasGap) this.closeGap();
    this.state.leaseWaiters.wakeAll();
    this.state.events.emit({ type: 'connection', state });
  }

  /** Counts and applies a change that this instance has just made. */
  private applyOwn(changes: readonly Change[]): void {
    this.count++;
    this.state.lag.made(changes);
    this.applyFirstTime(changes);
    this.emitEvent(changes, 'local');
  }

  private closeGap(): void {
    this.hasGap = false;
    this.dropAll();
  }

  /** A change of its own is applied twice: first here, and by `apply` alone once Redis has confirmed it. */
  private applyFirstTime(changes: readonly Change[]): void {
    this.state.cacheAside.invalidated(changes);
    if (this.originals.hasFences) for (const change of changes) this.originals.touch(change);
    this.apply(changes);
  }

  private emitEvent(changes: readonly Change[], origin: 'local' | 'remote'): void {
    if (!this.state.events.isObserved) return;
    const names = (wanted: Change['kind']): string[] =>
      changes.filter(({ kind }) => kind === wanted).map(({ name }) => name);
    const tags = writtenTags(names('tag'));
    const tracked = tags.filter(isTrackedTag);
    this.state.events.emit({
      type: 'invalidation',
      origin,
      keys: names('delete'),
      expired: names('expire'),
      tags,
      ...(tracked.length > 0 && { tags: tags.filter((tag) => !isTrackedTag(tag)), tracked }),
      all: names('clear').length > 0,
    });
  }
}

/** Releases up to 0.2.0 send a tag only as it was written. */
function withFoldedChanges(changes: readonly Change[]): readonly Change[] {
  const tags = changes.filter(({ kind }) => kind === 'tag').map(({ name }) => name);
  const spellings = withFoldedTags(tags);
  if (spellings === tags) return changes;
  return [...spellings.map((name): Change => ({ kind: 'tag', name })), ...changes.filter(({ kind }) => kind !== 'tag')];
}
