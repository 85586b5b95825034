import type { Pair } from './pair.js';

/** Below these shares, a run has agreed only because too little was cached. */
const LEAST = { overall: 0.5, each: 0.15 };

/** What the cache spared the app, by the app's own count. */
export interface Savings {
  /** Of the runs of cached methods in the plain app, the share that the cached app did without. */
  hitRatio: number;
  byMethod: Record<string, number>;
  redisHits: number;
  edgeHits: number;
  warnings: string[];
}

const total = (runs: Record<string, number>) => Object.values(runs).reduce((sum, count) => sum + count, 0);

/** Compares the two apps' counts since they started. */
export async function savingsOf(pair: Pair): Promise<Savings> {
  const [{ runs, redisHits, edgeHits, warnings }, plain] = await Promise.all([
    pair.cached.counts(),
    pair.plain.counts(),
  ]);
  const shares = Object.entries(plain.runs).map(([name, count]) => [name, 1 - (runs[name] ?? 0) / count] as const);
  const hitRatio = 1 - total(runs) / total(plain.runs);
  return { hitRatio, byMethod: Object.fromEntries(shares.sort()), redisHits, edgeHits, warnings };
}

/** Says where the cache did too little for a run of all the traffic to prove anything. */
export function shortfalls({ hitRatio, byMethod, redisHits, edgeHits }: Savings): string[] {
  const found = Object.entries(byMethod).filter(([, share]) => share < LEAST.each);
  if (!(hitRatio >= LEAST.overall)) found.push(['the app', hitRatio]);
  const lines = found.map(([name, share]) => `${name} has a hit ratio of ${share.toFixed(2)}`);
  if (redisHits === 0) lines.push('nothing was read from Redis');
  if (edgeHits === 0) lines.push('nothing was answered at the edge');
  return lines;
}
