import { latencyTables, trafficTables } from './latency-tables.mjs';
import { scaleTable, stampedeTable } from './scale-tables.mjs';
import { systemTable } from './system-table.mjs';
import { boundTable, bytesTables, cpuTables, hitRatioTable } from './tables.mjs';

const LAYOUTS = {
  system: (runs) => runs.map(systemTable),
  latency: latencyTables,
  mixed: trafficTables,
  stampede: (runs) => runs.map(stampedeTable),
  scale: (runs) => [scaleTable(runs)],
  bytes: bytesTables,
  bound: (runs) => [boundTable(runs)],
  'hit-ratio': (runs) => [hitRatioTable(runs)],
};

/** A section's tables, as its page shows them. */
export const tablesOf = (section, runs) =>
  runs.length > 0 ? (LAYOUTS[section] ?? cpuTables)(runs).filter(Boolean) : [];
