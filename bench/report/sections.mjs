import { latencyTables, trafficTables } from './latency-tables.mjs';
import { systemTable } from './system-table.mjs';
import { boundTable, bytesTables, cpuTables, hitRatioTable } from './tables.mjs';

const LAYOUTS = {
  system: (runs) => runs.map(systemTable),
  latency: latencyTables,
  mixed: trafficTables,
  bytes: bytesTables,
  bound: (runs) => [boundTable(runs)],
  'hit-ratio': (runs) => [hitRatioTable(runs)],
};

/** A section's tables, as docs/performance.md shows them. */
export const tablesOf = (section, runs) =>
  runs.length > 0 ? (LAYOUTS[section] ?? cpuTables)(runs).filter(Boolean) : [];
