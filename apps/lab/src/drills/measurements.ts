import { Child } from '../../../../tools/child.js';
import { RedisProcess } from '../../../../tools/redis/redis-process.js';
import type { OnExit } from '../program.js';
import {
  atMost,
  compare,
  exactly,
  shown,
  unlessSlow,
  type Figures,
  type Row,
  type Size,
  type Target,
} from './drill.js';
import type { MemoryApi } from './memory-main.js';

const HEAP_CAP_MB = 128;
const L1_ENTRIES = 10_000;
const COUNTS = { full: 10_000_000, quick: 200_000 };
// The first reading is the baseline, so it comes well after L1 has filled.
const READINGS_AFTER = { full: [100_000, 1_000_000], quick: [100_000] };

/** A figure of the library alone, taken in a process with a capped heap. It has no unguarded side. */
interface Measurement {
  name: string;
  title: string;
  describe(size: Size): string;
  run(size: Size, onExit: OnExit): Promise<Row[]>;
  /** The figures that sum it up. */
  headline(size: Size): string[];
}

function cappedProcess(onExit: OnExit): Child<MemoryApi> {
  const flags = [`--max-old-space-size=${HEAP_CAP_MB}`, '--expose-gc'];
  const child = new Child<MemoryApi>(new URL('./memory-main.js', import.meta.url), flags);
  onExit(() => child.stop());
  return child;
}

const row = (figure: string, value: Figures[string], target?: Target): Row[] =>
  compare({}, { [figure]: value }, { [figure]: target });

const memory: Measurement = {
  name: 'memory',
  title: 'Distinct keys',
  describe: (size) =>
    `${shown(COUNTS[size])} keys are loaded and never read again, memory only, under a heap cap of ${HEAP_CAP_MB} MiB. ` +
    'Memory is the heap and buffers after a collection.',

  async run(size, onExit) {
    const readings = await cappedProcess(onExit).call('loadDistinctKeys', [...READINGS_AFTER[size], COUNTS[size]]);
    const flat = atMost(Math.ceil((readings[0]?.megabytes ?? 0) + 4));
    return [
      ...readings.flatMap(({ total, megabytes }, index) =>
        row(`MiB after ${shown(total)} keys`, megabytes.toFixed(1), index > 0 ? flat : undefined),
      ),
      ...row('Most entries in L1', Math.max(...readings.map(({ entries }) => entries)), atMost(L1_ENTRIES)),
    ];
  },

  headline: (size) => [READINGS_AFTER[size][0], COUNTS[size]].map((total) => `MiB after ${shown(total)} keys`),
};

const filter: Measurement = {
  name: 'filter',
  title: 'Large Bloom filter',
  describe: (size) =>
    `A filter of ${shown(COUNTS[size])} ids is built under the same cap, in memory and in Redis. It is then asked ` +
    'for 10,000 ids that it holds, and 10,000 others.',

  async run(size, onExit) {
    const redis = await RedisProcess.start();
    onExit(() => redis.stop());
    const rows: Row[] = [];
    for (const [where, url] of [['In memory'], ['In Redis', redis.url]]) {
      const built = await cappedProcess(onExit).call('buildFilter', COUNTS[size], url);
      rows.push(
        ...row(
          `${where}: longest event-loop stall, ms`,
          built.stallMs,
          unlessSlow(atMost(50), 'the process waits for a core'),
        ),
        ...row(`${where}: build, ms`, built.buildMs),
        ...row(`${where}: existing ids refused`, built.refused, exactly(0)),
        ...row(`${where}: missing ids let through`, built.falsePositives, atMost(30)),
      );
    }
    return rows;
  },

  headline: () => ['In memory', 'In Redis'].map((where) => `${where}: longest event-loop stall, ms`),
};

/** Every measurement. */
export const MEASUREMENTS: readonly Measurement[] = [memory, filter];
