import type { CacheKey } from '../model/cache-key.js';
import { Entry, type Content } from '../model/entry.js';
import type { Watch } from '../tiers/invalidation-log.js';
import type { Runtime } from '../runtime.js';
import type { Lease } from '../tiers/shared-tier.js';

/** Makes the entry of a result that has just been produced. */
export function newEntry(
  { clock }: Runtime,
  { key }: CacheKey,
  content: Content,
  lease: Lease | undefined,
): Entry<Content> {
  return new Entry(key, lease?.entryId ?? '', content.snapshot, content, clock.now());
}

/**
 * The fenced store of loads and writes. Puts the entry in Redis under the lease, if there is one, and then in L1.
 * Resolves to whether the value is still current.
 *
 * Two fences are needed. The lease stops an invalidation that has reached Redis but not this instance; the watch stops
 * one that was heard here, also while the store was on its way, and is all there is without Redis.
 */
export async function commit(
  { journal, local }: Runtime,
  address: CacheKey,
  entry: Entry<Content>,
  lease: Lease | undefined,
  watch: Watch,
): Promise<boolean> {
  const content = entry.terms;
  if (journal.voids(content.tags, watch.since)) {
    lease?.release();
    return false;
  }
  if (lease && !(await lease.store(content))) return false;
  if (!journal.isCurrent(watch, content.tags)) return false;
  if (content.memory) local.put(address.id, entry);
  else local.remove(address.id);
  return true;
}
