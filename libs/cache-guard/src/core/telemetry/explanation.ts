/** Why one call was a hit or a miss, in the terms of the `Cache-Status` header (RFC 9211). */
export interface Explanation {
  /** Why the call went on to its loader; absent for a hit. */
  readonly fwd?: 'miss' | 'stale' | 'bypass' | 'request';
  /** A word for the cause. */
  readonly detail?: string;
  /** Where a hit came from. */
  readonly tier?: 'edge' | 'memory' | 'redis';
  /** How much longer the entry is fresh; below 0 for a stale one. */
  readonly ttlMs?: number | undefined;
  /** Another caller's load answered it. */
  readonly collapsed?: boolean;
  readonly stored?: boolean;
  /** Why the result was not stored. */
  readonly unstorable?: string | undefined;
  readonly key?: string;
}

/** Is told how a call went. A call that goes round again tells it again, and the last word counts. */
export type Explain = (explanation: Explanation) => void;

/** This cache's name in a `Cache-Status` header. */
export const CACHE_NAME = 'cache-guard';

/** One member of a `Cache-Status` header. It holds only printable ASCII, whatever the key. */
export function cacheStatusOf({ fwd, detail, tier, ttlMs, collapsed, stored, unstorable, key }: Explanation): string {
  const parameters = [
    fwd ? `fwd=${fwd}` : 'hit',
    detail && `detail=${detail}`,
    collapsed && 'collapsed',
    stored !== undefined && (stored ? 'stored' : 'stored=?0'),
    unstorable && `unstorable=${unstorable}`,
    Number.isFinite(ttlMs) && `ttl=${Math.floor(ttlMs! / 1000)}`,
    tier && `tier=${tier}`,
    key !== undefined && `key=${JSON.stringify(key.replace(/[^ -~]+/g, encodeURIComponent))}`,
  ];
  return [CACHE_NAME, ...parameters.filter(Boolean)].join('; ');
}
