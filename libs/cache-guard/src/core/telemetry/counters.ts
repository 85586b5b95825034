import { BYPASS_REASONS, noneOf, UNSTORABLE_REASONS } from './reasons.js';
import type { Counters, Figures, LoadLatency, Uncached } from './stats.js';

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
