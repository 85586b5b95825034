import type { CachePolicy } from 'nestjs-cache-guard';
import type { Versions } from './history.js';
import { kindOf } from './items.js';
import { PAGES } from './pages.js';
import { tagOf, type Kind } from './rows.js';

/** What is cached for an item. */
export interface Value {
  item: number;
  tenant: string;
  versions: Versions;
  /** The one transaction that may see it, if it was never committed. */
  uncommittedIn?: string;
}

/** The policy of each kind, without tags. */
export const POLICIES: Record<Kind, CachePolicy<Value>> = {
  mutex: { partition: false },
  logical: { partition: false, logicalTtl: '1s', ttl: '5m' },
  unremembered: { partition: false, memory: false },
  partitioned: {},
  refreshed: { partition: false, strategy: 'refresh-ahead', ttl: '2s' },
  fallible: { partition: false, ttl: 500, staleIfError: '5m', softTimeout: 10, breaker: false },
};

const tags = (value: Value | undefined) => (value ? [tagOf(value.item)] : []);

/** An item's policy. A page has no tags: the cache must learn them from what its loader reads. */
export function policyOf(item: number): CachePolicy<Value> {
  const policy = POLICIES[kindOf(item)];
  return PAGES.has(item) ? policy : { ...policy, tags };
}

/** Whose value of an item a tenant gets. All share one that is not partitioned. */
export const ownerOf = (item: number, tenant: string): string => (kindOf(item) === 'partitioned' ? tenant : '');
