import { SUBJECTS } from '../subjects/index.mjs';
import { figure, medianOf } from './figures.mjs';
import { boldIf, table } from './markdown.mjs';
import { comparisonTable } from './tables.mjs';

const millis = (ms) => ms.toFixed(ms < 0.1 ? 3 : 2);

/** A row for each subject, with our figure marked wherever a peer's is lower. `columns` are heads, fields and formats. */
function subjectTable(head, results, columns, { title, cellOf }) {
  const rows = Object.entries(results).map(([subject, rounds]) => {
    const cells = columns.map(([, field, format]) => {
      const own = medianOf(rounds, field);
      const isBeaten = Object.values(results).some((other) => medianOf(other, field) < own);
      return boldIf(SUBJECTS[subject].ours && isBeaten, format(own));
    });
    return [subject, cellOf(subject, rounds), ...cells];
  });
  return table([head, title, ...columns.map(([name]) => name)], rows, 2);
}

function linkLine(runs) {
  const times = runs.map(({ roundTripMs }) => roundTripMs);
  const range = new Set([Math.min(...times), Math.max(...times)].map(millis));
  return `A PING over the link took ${[...range].join(' to ')} ms.`;
}

/** Where a cold load's time goes. The loader answers at once, so nearly all of it is a wait for Redis. */
function coldTable({ results, roundTripMs }) {
  const columns = [
    ['Before the loader', 'beforeLoadMs', millis],
    ['After it', 'afterLoadMs', millis],
  ];
  const cellOf = (_, rounds) => (medianOf(rounds, 'afterLoadMs') > roundTripMs / 2 ? 'yes' : 'no');
  return subjectTable("A cold load's wait, ms", results, columns, { title: 'Waits for its write', cellOf });
}

/** The latency of each kind of call. */
export function latencyTables(runs) {
  const cell = (rounds) => `${millis(medianOf(rounds, 'meanMs'))} (${millis(medianOf(rounds, 'p99Ms'))})`;
  const cold = runs.filter(({ scenario }) => scenario.detail).map(coldTable);
  return [comparisonTable(runs, 'Mean (p99), ms', 'meanMs', cell), ...cold, linkLine(runs)];
}

/** Latency, queries and stale reads in the mixed workload. */
export function trafficTables(runs) {
  const columns = [
    ['Read, mean ms', 'meanMs', millis],
    ['Read, p99 ms', 'p99Ms', millis],
    ['Write, mean ms', 'writeMs', millis],
    ['Queries', 'queries', (count) => count.toLocaleString('en')],
    ['Stale reads', 'staleReads', (count) => count.toLocaleString('en')],
    ['Stalest, ms', 'stalestMs', figure],
    ['CPU, µs', 'cpuUs', figure],
  ];
  const means = { title: 'Pages are dropped by', cellOf: (subject) => SUBJECTS[subject].dropsPagesBy };
  const tables = runs.map(({ results, requests }) =>
    subjectTable(`${requests.toLocaleString('en')} requests`, results, columns, means),
  );
  return [...tables, linkLine(runs)];
}
