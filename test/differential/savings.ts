import type { Counts } from './app/server.js';

/** Below these shares, a run has agreed only because too little was cached. */
const LEAST = { overall: 0.5, each: 0.15 };

/** What the cache spared the app, by the app's own count. */
export interface Savings {
  /** Of the runs of cached methods in the plain app, the share that the cached app did without. */
  hitRatio: number;
  byMethod: Record<string, number>;
  redisHits: number;
  edgeHits: number;
  verified: number;
  staleFound: number;
  warnings: string[];
}

const total = (runs: Record<string, number>) => Object.values(runs).reduce((sum, count) => sum + count, 0);

function sumOf(processes: Counts[]): Counts {
  const sum: Counts = { runs: {}, redisHits: 0, edgeHits: 0, verified: 0, staleFound: 0, warnings: [] };
  for (const { runs, redisHits, edgeHits, verified, staleFound, warnings } of processes) {
    for (const [name, count] of Object.entries(runs)) sum.runs[name] = (sum.runs[name] ?? 0) + count;
    sum.redisHits += redisHits;
    sum.edgeHits += edgeHits;
    sum.verified += verified;
    sum.staleFound += staleFound;
    sum.warnings = [...new Set([...sum.warnings, ...warnings])];
  }
  return sum;
}

/** Compares the counts of the processes that had the cache with those of the processes that had none. */
export function savingsOf(withCache: Counts[], without: Counts[]): Savings {
  const [{ runs, ...counts }, plain] = [sumOf(withCache), sumOf(without)];
  const shares = Object.entries(plain.runs).map(([name, count]) => [name, 1 - (runs[name] ?? 0) / count] as const);
  const hitRatio = 1 - total(runs) / total(plain.runs);
  return { hitRatio, byMethod: Object.fromEntries(shares.sort()), ...counts };
}

/** Says where the cache did too little for a run of all the traffic to prove anything. */
export function shortfalls({ hitRatio, byMethod, redisHits, edgeHits, verified, staleFound }: Savings): string[] {
  // Verifying every hit saves nothing.
  if (verified > 0) return staleFound > 0 ? [`verify dropped ${staleFound} entries`] : [];
  const found = Object.entries(byMethod).filter(([, share]) => share < LEAST.each);
  if (!(hitRatio >= LEAST.overall)) found.push(['the app', hitRatio]);
  const lines = found.map(([name, share]) => `${name} has a hit ratio of ${share.toFixed(2)}`);
  if (redisHits === 0) lines.push('nothing was read from Redis');
  if (edgeHits === 0) lines.push('nothing was answered at the edge');
  return lines;
}
