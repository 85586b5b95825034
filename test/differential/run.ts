import { Random } from '../chaos/random.js';
import { exchange, type Exchange } from './exchange.js';
import type { Pair } from './pair.js';
import { rounds } from './rounds.js';
import type { Traffic } from './traffic.js';

const EXAMPLES = 20;

/** What to send. Each request goes to both apps. */
export interface Plan {
  seed: number;
  requests: number;
  traffic: Traffic;
  /** Called after each round. */
  onProgress?(result: Result): void;
}

/** What a run found. */
export interface Result {
  requests: number;
  /** Responses that said `X-Cache: HIT`. A route that only calls a cached provider never does. */
  hits: number;
  notModified: number;
  /** How often the plain app gave each status. */
  statuses: Record<number, number>;
  disagreements: number;
  /** The first disagreements, each with the number of its request. */
  examples: (Exchange & { at: number })[];
}

/** Drives both apps with the same requests. */
export async function runDifferential(pair: Pair, { seed, requests, traffic, onProgress }: Plan): Promise<Result> {
  const result: Result = { requests: 0, hits: 0, notModified: 0, statuses: {}, disagreements: 0, examples: [] };
  for (const round of rounds(new Random(seed), traffic)) {
    const steps = round.slice(0, requests - result.requests);
    if (steps.length === 0) break;
    for (const each of await Promise.all(steps.map((step) => exchange(pair, step)))) {
      result.requests++;
      result.statuses[each.plain.status] = (result.statuses[each.plain.status] ?? 0) + 1;
      if (each.outcome === 'HIT') result.hits++;
      if (each.notModified) result.notModified++;
      if (!each.agrees && result.disagreements++ < EXAMPLES) result.examples.push({ ...each, at: result.requests });
    }
    onProgress?.(result);
  }
  return result;
}
