import type { CacheGuardModuleOptions } from 'nestjs-cache-guard';
import type { Rig } from '../rig/rig.js';
import { percentile } from '../rig/statistics.js';
import { sendTraffic } from '../rig/traffic.js';
import { defineDrill, exactly, NO_ERRORS, REDIS_IS_LATE, shown, unlessSlow, type Size } from './drill.js';

const PRODUCT = 1;
const QUERY_DELAY_MS = 200;
const REFRESH_LIMIT_MS = 30_000;

/** How many requests a stampede sends, and over how many connections. */
export const STAMPEDE_SIZES = {
  full: { requests: 50_000, connections: 1000 },
  quick: { requests: 3000, connections: 200 },
};

/** The targets of a stampede that a cache meets. */
export const ONE_QUERY = { 'Database queries': unlessSlow(exactly(1), REDIS_IS_LATE), Errors: NO_ERRORS };

/** One way of meeting a stampede. */
export interface Scenario {
  cache: CacheGuardModuleOptions;
  /** Start with the product cached, and expire it halfway through. */
  expiry?: boolean;
}

/** What a stampede measures. */
export type StampedeFigures = Record<
  'Database queries' | 'Errors' | 'Requests that waited' | 'p50, ms' | 'p99, ms' | 'Requests a second',
  number
>;

/** Sends every request for one slow product. */
export async function runStampede(
  rig: Rig,
  { cache, expiry }: Scenario,
  size: Size,
  onProgress?: (sent: number) => void,
): Promise<StampedeFigures> {
  const { requests, connections } = STAMPEDE_SIZES[size];
  const readOnce = (): Promise<unknown> =>
    sendTraffic(rig.urls, { connections: 1, product: (n) => (n === 0 ? PRODUCT : undefined) });
  await rig.start({ slowQueries: { ms: QUERY_DELAY_MS }, cache, prepare: expiry ? readOnce : undefined });

  let startedAt = 0;
  let expired: Promise<unknown> | undefined;
  const product = (n: number): number | undefined => {
    if (n === 0) startedAt = performance.now();
    if (expiry && n === requests / 2) expired = rig.instances[0].call('expire', PRODUCT);
    onProgress?.(n);
    return n < requests ? PRODUCT : undefined;
  };
  const { errors, waited, latenciesMs } = await sendTraffic(rig.urls, { connections, product });
  const seconds = (performance.now() - startedAt) / 1000;
  await expired;
  if (expiry) await untilRefreshed(rig);

  return {
    'Database queries': (await rig.takeQueries()).length,
    Errors: errors,
    'Requests that waited': waited,
    'p50, ms': percentile(latenciesMs, 0.5),
    'p99, ms': percentile(latenciesMs, 0.99),
    'Requests a second': requests / seconds,
  };
}

/** A short run can end before the background refresh does, whose query must still be counted. */
async function untilRefreshed(rig: Rig): Promise<void> {
  const signal = AbortSignal.timeout(REFRESH_LIMIT_MS);
  for (;;) {
    const response = await fetch(new URL(`/products/${PRODUCT}`, rig.urls[0]), { signal });
    await response.arrayBuffer();
    if (response.headers.get('x-cache') !== 'STALE') return;
  }
}

/** Cache breakdown: everyone wants the same cold key. */
export const stampede = defineDrill({
  name: 'stampede',
  title: 'Stampede',
  summary: 'Thousands ask at once for a product that is not cached.',
  describe: (size) =>
    `${shown(STAMPEDE_SIZES[size].requests)} requests ask for one cold product whose query takes ${QUERY_DELAY_MS} ms. ` +
    'Guarded loads it once for all of them; unguarded has no cache.',

  async run(rig, guarded, size) {
    const figures = await runStampede(rig, { cache: { enabled: guarded } }, size);
    return {
      'Database queries': figures['Database queries'],
      Errors: figures.Errors,
      'Median latency, ms': figures['p50, ms'],
    };
  },

  headline: ['Database queries'],
  targets: () => ONE_QUERY,
});
