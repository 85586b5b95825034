import type { BreakerState } from '../../protection/breaker.js';
import type { BypassReason, UnstorableReason } from './reasons.js';

/** What has happened since start-up. Every counter only grows. */
export interface Counters {
  /** Reads answered with a fresh value from L1. */
  memoryHits: number;
  /** Reads answered with a fresh value from Redis. */
  redisHits: number;
  /** Reads answered at once with a stale value while it is refreshed. */
  staleHits: number;
  /** Reads that found nothing to serve, so that they started or joined a load. */
  misses: number;
  /** Misses that joined a load already under way on this instance. */
  coalesced: number;
  /** Reads that a Bloom filter answered as absent; they are not misses. */
  bloomRejections: number;
  /** Calls of a loader; a batch is one. */
  loads: number;
  /** Loads that threw, other than a not-found or a client error, or that ran past their timeout. */
  failures: number;
  /** Loads turned away by the breaker or a limit, or whose callers timed out. */
  refusals: number;
  /** Refreshes started in the background. */
  refreshes: number;
  /** Misses answered with a stale value, through `staleIfError` or `softTimeout`. */
  standIns: number;
  /** Misses answered by `fallback`. */
  fallbacks: number;
  /** Hits that `verify` has loaded again and compared. */
  verified: number;
  /** Those of them that were stale, with no invalidation to explain it. */
  staleFound: number;
}

/** What the cache did not help with, by reason. */
export interface Uncached {
  /** Calls that went to their loader without a look at the cache. */
  bypassed: Record<BypassReason, number>;
  /** Results of loads and writes that were not stored. */
  unstorable: Record<UnstorableReason, number>;
}

/** How long loaders took. */
export interface LoadLatency {
  count: number;
  totalMs: number;
  maxMs: number;
  /** Cumulative: how many loads took at most `upToMs`. */
  buckets: { upToMs: number; count: number }[];
}

/** Counters, with the figures derived from them and the loads under way. */
export interface Figures extends Counters, Uncached {
  /** Hits of all three kinds over hits and misses; 0 before the first read. */
  hitRatio: number;
  /** Loads running now. */
  running: number;
  /** Loads waiting for a slot now. */
  queued: number;
  loadLatency: LoadLatency;
}

/** The figures of one name. */
export interface NameStats extends Figures {
  breaker: BreakerState;
}

/** `'none'` in memory-only mode. */
export type ConnectionState = 'up' | 'away' | 'none';

/** The state of this instance's cache: totals, and the same for each name. */
export interface Stats extends Figures {
  names: Record<string, NameStats>;
  /** Calls of `set`, `delete`, `expire`, `invalidateTags` and `clear` on this instance. */
  invalidations: number;
  /** Entries in Redis that reads dropped, because it has no record left of which tags were invalidated since. */
  tagOverflows: number;
  /** The size of L1. */
  memory: { entries: number; bytes: number };
  redis: ConnectionState;
  /** How many primaries of a Cluster are away while `redis` is up. Their keys are not cached in Redis meanwhile. */
  shardsAway: number;
  /** Whether other instances' invalidations are being heard. */
  bus: ConnectionState;
  /** Invalidations and Bloom additions that wait for Redis. */
  outbox: number;
  /** Whether `warm` is still loading. */
  warming: boolean;
}

/** A key in L1, and how often it was answered from there. */
export interface HotKey {
  key: string;
  hits: number;
}
