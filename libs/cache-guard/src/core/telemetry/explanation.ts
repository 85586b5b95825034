/** What the `track` option has found out about an entry, in words. A list that would be empty is left out. */
export interface TrackingInfo {
  /** The changes that invalidate it, such as `public.posts, rows by id (2 values): delete, update`. */
  readonly dependsOn?: string[];
  /** Where that covers more rows than its load read, and why. */
  readonly widened?: string[];
  /** Why some of what its load read is not among them. */
  readonly untracked?: string[];
}

/** Why one call was a hit or a miss, in the terms of the `Cache-Status` header (RFC 9211). */
export interface Explanation extends TrackingInfo {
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

/** Proxies refuse large headers. */
const LONGEST_LIST = 400;

/** One member of a `Cache-Status` header. It holds only printable ASCII, whatever the key. */
export function cacheStatusOf(explanation: Explanation): string {
  const { fwd, detail, tier, ttlMs, collapsed, stored, unstorable, key, dependsOn, widened, untracked } = explanation;
  const parameters = [
    fwd ? `fwd=${fwd}` : 'hit',
    detail && `detail=${detail}`,
    collapsed && 'collapsed',
    stored !== undefined && (stored ? 'stored' : 'stored=?0'),
    unstorable && `unstorable=${unstorable}`,
    Number.isFinite(ttlMs) && `ttl=${Math.floor(ttlMs! / 1000)}`,
    tier && `tier=${tier}`,
    key !== undefined && `key=${JSON.stringify(printable(key))}`,
    dependsOn && `depends-on=${listed(dependsOn)}`,
    widened && `widened=${listed(widened)}`,
    untracked && `untracked=${listed(untracked)}`,
  ];
  return [CACHE_NAME, ...parameters.filter(Boolean)].join('; ');
}

/** By way of UTF-8, which replaces a lone surrogate. `encodeURIComponent` would throw for one. */
function printable(text: string): string {
  return text.replace(/[^ -~]+/g, (run) => encodeURIComponent(Buffer.from(run).toString()));
}

function listed(lines: readonly string[]): string {
  const text = printable(lines.join(' | '));
  return JSON.stringify(text.length > LONGEST_LIST ? `${text.slice(0, LONGEST_LIST)}...` : text);
}
