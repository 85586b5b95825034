import { figure, medianOf } from './figures.mjs';
import { table } from './markdown.mjs';

const COSTS = {
  'Wait, ms': 'waitMs',
  'CPU, ms': 'cpuMs',
  'Peak heap, MiB': 'heapMiB',
  'Held after, MiB': 'heldMiB',
  "Redis's CPU, ms": 'redisCpuMs',
  Commands: 'commands',
};

/** What each large call costs. */
export function scaleTable(runs) {
  const rows = runs.map(({ scenario, results }) => [
    scenario.title,
    ...Object.values(COSTS).map((field) => figure(medianOf(results.ours, field))),
  ]);
  return table(['One call', ...Object.keys(COSTS)], rows);
}

/** The median and the worst of a stampede's rounds. */
export function stampedeTable({ results: { ours, prototype } }) {
  const row = (title, field) => [
    title,
    figure(medianOf(ours, field)),
    figure(Math.max(...ours.map((round) => round[field]))),
    prototype ? figure(medianOf(prototype, field)) : '',
  ];
  return table(
    ['50,000 callers', 'Median', 'Worst', "Prototype's median"],
    [
      row('Loads', 'loads'),
      row("Last answer / the loader's time, in new processes", 'firstWait'),
      row('The same, in their second stampede', 'secondWait'),
      row('Takeover from a killed process, ms', 'takeoverMs'),
      row('Loads after the kill', 'takeoverLoads'),
    ],
  );
}
