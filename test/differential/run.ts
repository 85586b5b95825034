import { Random } from '../chaos/random.js';
import { exchange } from './exchange.js';
import type { Pair } from './pair.js';
import { Result } from './result.js';
import { rounds } from './rounds.js';
import { savingsOf, type Savings } from './savings.js';
import type { Traffic } from './traffic.js';

/** How much to send. Each request goes to the app with the cache and to the app without. */
export interface Plan {
  seed: number;
  requests: number;
  /** Called after each round. */
  onProgress?(result: Result): void;
}

/** What a run found, and what the cache spared during it. */
export interface Outcome {
  result: Result;
  savings: Savings;
}

/** Drives both copies of the shop with the same requests. */
export async function runShop(pair: Pair, { seed, requests, onProgress }: Plan, traffic: Traffic): Promise<Outcome> {
  const result = new Result();
  for (const round of rounds(new Random(seed), traffic)) {
    const steps = round.slice(0, requests - result.requests);
    if (steps.length === 0) break;
    for (const each of await Promise.all(steps.map((step) => exchange(pair, step)))) result.addRequest(each);
    onProgress?.(result);
  }
  return { result, savings: savingsOf([await pair.cached.counts()], [await pair.plain.counts()]) };
}
