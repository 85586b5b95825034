import { SUBJECTS } from '../subjects/index.mjs';
import { compare, figure, limitedFigure, medianOf, targetsOf, times } from './figures.mjs';
import { boldIf, table } from './markdown.mjs';

const verdict = (met) => (met ? 'met' : '**missed**');

/** The columns that these runs need, and a function that lays one run's results out under them. */
function columnsOf(runs) {
  const used = new Set(runs.flatMap(({ results }) => Object.keys(results).map((name) => SUBJECTS[name].column)));
  const heads = [...new Set(Object.values(SUBJECTS).map(({ column }) => column))].filter((head) => used.has(head));
  const cells = (results, cell) =>
    heads.map((head) => {
      const subject = Object.keys(results).find((name) => SUBJECTS[name].column === head);
      return subject ? cell(results[subject], SUBJECTS[subject]) : '';
    });
  return { heads, cells };
}

/** Each target, and whether it was met. */
export function targetTable(runs) {
  const rows = targetsOf(runs).map(({ title, peer, ours, theirs, ratio, factor, met }) => [
    ...[title, peer, figure(ours), figure(theirs)],
    ...[times(ratio), `${factor}x`, verdict(met)],
  ]);
  return table(['Work', 'Against', 'Ours', 'Theirs', 'Ratio', 'Target', 'Result'], rows, 2);
}

/** A row for each scenario and a column for each subject, then the best peer's `field` over ours, marked if we lose. */
export function comparisonTable(runs, head, field, cell = (rounds) => figure(medianOf(rounds, field))) {
  const { heads, cells } = columnsOf(runs);
  const rows = runs.map(({ scenario, results }) => {
    const ratio = compare(results, undefined, field)?.ratio;
    const lead = ratio === undefined ? '' : boldIf(ratio < 1, times(ratio));
    return [scenario.title, ...cells(results, (rounds, subject) => cell(rounds, subject, scenario)), lead];
  });
  return table([head, ...heads, 'Best peer / ours'], rows);
}

/** CPU time per call, in the app and in Redis. */
export function cpuTables(runs) {
  const cell = (rounds, { shares }, { callers, work }) =>
    figure(medianOf(rounds, 'cpuUs')) + (shares && callers === undefined && work !== 'promises' ? ' †' : '');
  const inRedis = runs.filter(({ scenario }) => scenario.detail && scenario.work !== 'route');
  return [
    comparisonTable(runs, 'CPU per call, µs', 'cpuUs', cell),
    comparisonTable(inRedis, "Redis's CPU per call, µs", 'redisCpuUs'),
  ];
}

/** Every figure of every subject. */
export function detailTable(runs) {
  const fields = ['cpuUs', 'perSecond', 'p99Ms', 'redisCpuUs', 'commands'];
  const cell = (number) => (Number.isNaN(number) ? '' : figure(Math.round(number * 1000) / 1000));
  const rows = runs.flatMap(({ scenario, results }) =>
    Object.entries(results).map(([subject, rounds], index) => [
      ...[index === 0 ? scenario.title : '', subject],
      ...fields.map((field) => cell(medianOf(rounds, field))),
    ]),
  );
  return table(['Work', 'Subject', 'CPU, µs', 'Calls a second', 'p99, ms', "Redis's CPU, µs", 'Commands'], rows, 2);
}

/** Bytes per entry, in the heap and in Redis. */
export function bytesTables(runs) {
  return [
    comparisonTable(runs, 'Bytes per entry in L1', 'heapBytes'),
    comparisonTable(runs, 'Bytes per entry in Redis', 'redisBytes'),
  ];
}

/** The real heap of a full L1 over `maxBytes`, worst first, and marked where it is above 1. */
export function boundTable(runs) {
  const rows = runs
    .map(({ scenario, results }) => [scenario.title, medianOf(results.ours, 'heapShare')])
    .sort((a, b) => b[1] - a[1])
    .map(([title, share]) => [title, boldIf(share > 1, `${share.toFixed(2)}x`)]);
  return table(['Values', 'Heap / `maxBytes`'], rows);
}

/** Each upper limit on a figure of ours, and whether it was kept. */
export function limitTable(runs) {
  const rows = runs.flatMap(({ scenario, results }) =>
    Object.entries(scenario.atMost ?? {}).flatMap(([field, limit]) => {
      const own = limitedFigure(results, field);
      return own === undefined ? [] : [[scenario.name, field, figure(own), figure(limit), verdict(own <= limit)]];
    }),
  );
  return table(['Scenario', 'Figure', 'Ours', 'At most', 'Result'], rows, 2);
}

/** Hit ratios in percent. */
export function hitRatioTable(replays) {
  const rows = replays.map(({ trace, maxEntries, target, ours, lru }) => [
    ...[trace.name, maxEntries.toLocaleString('en'), boldIf(ours < lru, ours.toFixed(1)), lru.toFixed(1)],
    ...(target ? [target.toFixed(1), verdict(ours >= target)] : ['', '']),
  ]);
  return table(['Trace', 'Entries', 'Ours, %', 'LRU, %', 'Target, %', 'Result'], rows);
}
