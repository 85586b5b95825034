import { SUBJECTS } from '../subjects/index.mjs';
import { compare, figure, medianOf, targetsOf, times } from './figures.mjs';

/** A Markdown table that also reads well in a terminal. The first `labels` columns are text, and the rest figures. */
function table(heads, rows, labels = 1) {
  if (rows.length === 0) return '';
  const widths = heads.map((head, column) => Math.max(4, head.length, ...rows.map((row) => row[column].length)));
  const pad = (cell, column) => (column < labels ? cell.padEnd(widths[column]) : cell.padStart(widths[column]));
  const rule = widths.map((width, column) => (column < labels ? '-' : ':').padStart(width, '-'));
  return [heads, rule, ...rows].map((row) => `| ${row.map(pad).join(' | ')} |`).join('\n');
}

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
  const rows = targetsOf(runs).map(({ title, peer, oursUs, peerUs, ratio, factor, met }) => [
    ...[title, peer, figure(oursUs), figure(peerUs)],
    ...[times(ratio), `${factor}x`, verdict(met)],
  ]);
  return table(['Work', 'Against', 'Ours, µs', 'Theirs, µs', 'Ratio', 'Target', 'Result'], rows, 2);
}

/** CPU time per call: a row for each scenario, and a column for each subject. */
export function cpuTable(runs) {
  const { heads, cells } = columnsOf(runs);
  const rows = runs.map(({ scenario, results }) => {
    const isFromMemory = scenario.callers === undefined && scenario.work !== 'promises';
    const cell = (rounds, { shares }) => figure(medianOf(rounds, 'cpuUs')) + (shares && isFromMemory ? ' †' : '');
    const ratio = compare(results)?.ratio;
    const lead = ratio === undefined ? '' : ratio < 1 ? `**${times(ratio)}**` : times(ratio);
    return [scenario.title, ...cells(results, cell), lead];
  });
  return table(['CPU per call, µs', ...heads, 'Fastest peer / ours'], rows);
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
export function bytesTable(runs) {
  const { heads, cells } = columnsOf(runs);
  const rows = runs.flatMap(({ scenario, results }) => [
    [`${scenario.title}, in L1`, ...cells(results, ({ heapBytes }) => figure(heapBytes))],
    [`${scenario.title}, in Redis`, ...cells(results, ({ redisBytes }) => figure(redisBytes))],
  ]);
  return table(['Bytes per entry', ...heads], rows);
}

/** The real heap of a full L1, over `maxBytes`. */
export function boundTable(runs) {
  const rows = runs.map(({ scenario, heapBytes }) => [
    scenario.title,
    `${(heapBytes / scenario.maxBytes).toFixed(2)}x`,
  ]);
  return table(['Values', 'Heap / `maxBytes`'], rows);
}

/** Hit ratios in percent. */
export function hitRatioTable(replays) {
  const rows = replays.map(({ trace, maxEntries, target, ours, lru }) => [
    ...[trace.name, maxEntries.toLocaleString('en'), ours.toFixed(1), lru.toFixed(1)],
    ...(target ? [target.toFixed(1), verdict(ours >= target)] : ['', '']),
  ]);
  return table(['Trace', 'Entries', 'Ours, %', 'LRU, %', 'Target, %', 'Result'], rows);
}
