import type { BreakerState } from '../../protection/breaker.js';

/** Why a call went to its loader without a look at the cache. */
const BYPASS_REASONS = [
  'disabled',
  'transaction',
  'partition',
  'scope',
  'when',
  'key',
  'response',
  'context',
  'entities',
] as const;

/** Why a result was returned but not stored. */
const UNSTORABLE_REASONS = [
  'value',
  'size',
  'tags',
  'function',
  'unless',
  'ttl',
  'private',
  'context',
  'untracked',
  'stale',
  'invalidated',
] as const;

/** One of {@link BYPASS_REASONS}. */
export type BypassReason = (typeof BYPASS_REASONS)[number];

/** One of {@link UNSTORABLE_REASONS}. */
export type UnstorableReason = (typeof UNSTORABLE_REASONS)[number];

/** A count of zero for each reason. */
function noneOf<Reason extends string>(reasons: readonly Reason[]): Record<Reason, number> {
  return Object.fromEntries(reasons.map((reason) => [reason, 0])) as Record<Reason, number>;
}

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

const LATENCY_BOUNDS_MS = [1, 2.5, 5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10_000, 30_000];

/** Counters at zero. */
export function noCounts(): Counters {
  return {
    memoryHits: 0,
    redisHits: 0,
    staleHits: 0,
    misses: 0,
    coalesced: 0,
    bloomRejections: 0,
    loads: 0,
    failures: 0,
    refusals: 0,
    refreshes: 0,
    standIns: 0,
    fallbacks: 0,
    verified: 0,
    staleFound: 0,
  };
}

/** The counts by reason, at zero. */
export function noUncached(): Uncached {
  return { bypassed: noneOf(BYPASS_REASONS), unstorable: noneOf(UNSTORABLE_REASONS) };
}

/** A latency histogram with nothing in it. */
export function noLatency(): LoadLatency {
  return { count: 0, totalMs: 0, maxMs: 0, buckets: LATENCY_BOUNDS_MS.map((upToMs) => ({ upToMs, count: 0 })) };
}

/** Adds one load to a histogram. */
export function recordLatency(latency: LoadLatency, durationMs: number): void {
  latency.count++;
  latency.totalMs += durationMs;
  latency.maxMs = Math.max(latency.maxMs, durationMs);
  for (const bucket of latency.buckets) if (durationMs <= bucket.upToMs) bucket.count++;
}

/** What {@link sumFigures} reads of one name. */
interface Tallied {
  readonly counters: Counters;
  readonly uncached: Uncached;
  readonly latency: LoadLatency;
  readonly bulkheads: { readonly running: number; readonly queued: number };
}

/** The figures of some names together, as new objects. */
export function sumFigures(parts: Iterable<Tallied>): Figures {
  const counts = noCounts();
  const { bypassed, unstorable } = noUncached();
  const loadLatency = noLatency();
  let running = 0;
  let queued = 0;
  for (const { counters, uncached, latency, bulkheads } of parts) {
    addTo(counts, counters);
    addTo(bypassed, uncached.bypassed);
    addTo(unstorable, uncached.unstorable);
    loadLatency.count += latency.count;
    loadLatency.totalMs += latency.totalMs;
    loadLatency.maxMs = Math.max(loadLatency.maxMs, latency.maxMs);
    loadLatency.buckets.forEach((bucket, index) => (bucket.count += latency.buckets[index]!.count));
    running += bulkheads.running;
    queued += bulkheads.queued;
  }
  const hits = counts.memoryHits + counts.redisHits + counts.staleHits;
  const hitRatio = hits === 0 ? 0 : hits / (hits + counts.misses);
  return { ...counts, bypassed, unstorable, hitRatio, running, queued, loadLatency };
}

function addTo<Name extends string>(totals: Record<Name, number>, counts: Record<Name, number>): void {
  for (const name in totals) totals[name] += counts[name];
}
