import type { HotKey } from 'nestjs-cache-guard';
import { percentile } from '../rig/statistics.js';
import { countEach, type Counts, type Sample } from '../shop/probe.js';

const HOT_KEYS_SHOWN = 5;

/** The pause after each sample. A fixed beat would put a short frame, with a false spike, behind a slow one. */
export const FRAME_MS = 500;

/** Counts per second over some instances, with their latency in milliseconds if they answered anything. */
export type Rates = Counts & { p50: number | null; p99: number | null };

/** How the cache of some instances stands; where they differ, the worst. */
export interface Standing {
  redis: Sample['redis'];
  breaker: Sample['breakers'][number];
  hotKeys: HotKey[];
}

/** Adds up the rates of several instances. */
export function ratesOf(samples: Sample[]): Rates {
  const latencies = samples.flatMap(({ latenciesMs }) => latenciesMs);
  const latency = (fraction: number): number | null => (latencies.length ? percentile(latencies, fraction) : null);
  return {
    ...countEach((name) => Math.round(samples.reduce((sum, { counts, seconds }) => sum + counts[name] / seconds, 0))),
    p50: latency(0.5),
    p99: latency(0.99),
  };
}

/** Merges the state of several instances. */
export function standingOf(samples: Sample[]): Standing {
  const hits = new Map<string, number>();
  for (const hot of samples.flatMap(({ hotKeys }) => hotKeys)) hits.set(hot.key, (hits.get(hot.key) ?? 0) + hot.hits);
  const breakers = samples.flatMap((sample) => sample.breakers);
  return {
    redis: (['away', 'up'] as const).find((state) => samples.some(({ redis }) => redis === state)) ?? 'none',
    breaker: (['open', 'half-open'] as const).find((state) => breakers.includes(state)) ?? 'closed',
    hotKeys: [...hits]
      .map(([key, hits]) => ({ key, hits }))
      .sort((a, b) => b.hits - a.hits)
      .slice(0, HOT_KEYS_SHOWN),
  };
}
