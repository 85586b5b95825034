import type { Cache } from '../../core/cache.js';
import { checkedName } from '../../core/model/cache-key.js';
import { CLEAR, type Change } from '../../core/model/change.js';
import { storedTags } from '../../core/model/tags.js';
import { messageOf } from '../../support/errors.js';

/** All that some records ask of the cache, each thing once. */
export class Invalidation {
  readonly keys = new Set<string>();
  readonly tags = new Set<string>();
  /** The ids to add to each Bloom filter. */
  readonly additions = new Map<string, Set<string>>();
  /** The filters that lack ids which cannot be named. */
  readonly incompleteFilters = new Set<string>();
  private clears = false;

  get isEmpty(): boolean {
    return !this.clears && this.keys.size + this.tags.size + this.additions.size + this.incompleteFilters.size === 0;
  }

  /** For when entries are stale that cannot be named. */
  clearAll(): void {
    this.clears = true;
  }

  addId(filter: string, id: string): void {
    this.additions.set(filter, (this.additions.get(filter) ?? new Set<string>()).add(id));
  }

  /** Takes in all that another asks. */
  add({ keys, tags, additions, incompleteFilters, clears }: Invalidation): void {
    for (const key of keys) this.keys.add(key);
    for (const tag of tags) this.tags.add(tag);
    for (const [filter, ids] of additions) for (const id of ids) this.addId(filter, id);
    for (const filter of incompleteFilters) this.incompleteFilters.add(filter);
    this.clears ||= clears;
  }

  /** A text that is equal for invalidations that ask the same. */
  toString(): string {
    const ids = Array.from(this.additions, ([filter, ids]) => [filter, ...ids]);
    return JSON.stringify([this.clears, [...this.keys], [...this.tags], ids, [...this.incompleteFilters]]);
  }

  /** Applies it here and in Redis. Resolves to whether Redis has all of it. */
  async send(cache: Cache): Promise<boolean> {
    // Filters first, or an entry that is built from a refusal could be stored anew in between.
    const filtersSent = await this.updateFilters(cache);
    const sending = this.changes().map((changes) => cache.invalidator.invalidateCommitted(changes));
    return (await Promise.all(sending)).every(({ propagated }) => propagated) && filtersSent;
  }

  /** Applies what another instance has sent. Without Redis, this instance has filters of its own. */
  async applyHere(cache: Cache): Promise<void> {
    await this.updateFilters(cache);
    cache.invalidator.changed(this.changes().flat());
  }

  /** Its changes, by their kind. */
  private changes(): Change[][] {
    if (this.clears) return [[CLEAR]];
    return [
      Array.from(this.keys, (key) => ({ kind: 'delete', name: checkedName(key, 'delete') })),
      storedTags([...this.tags]).map((name) => ({ kind: 'tag', name })),
    ];
  }

  private async updateFilters(cache: Cache): Promise<boolean> {
    const drop = async (name: string): Promise<{ propagated: boolean }> => ({
      propagated: await cache.filters.drop(name),
    });
    const add = async ([name, ids]: [string, Set<string>]): Promise<{ propagated: boolean }> => {
      try {
        return await cache.filters.get(name).add([...ids]);
      } catch (error) {
        // Other instances may have the filter, and must not go on refusing these ids.
        cache.log.warnOnce(`postgres filter ${name}`, `"addTo" of CacheGuardPostgresModule: ${messageOf(error)}`);
        return drop(name);
      }
    };
    const drops = Array.from(this.incompleteFilters, drop);
    return (await Promise.all([...drops, ...Array.from(this.additions, add)])).every(({ propagated }) => propagated);
  }
}
