import { count, counted, duration, escaped, json, shown, size, table } from '../output/text.js';
import type { Invocation } from './command.js';
import { reportStatus, type StatusReport } from './status-report.js';

const MOST_PREFIXES = 20;

/** Prints what the namespace holds, and who uses it. */
export async function status(invocation: Invocation): Promise<void> {
  const { report, gap } = await reportStatus(invocation);
  await invocation.terminal.print(invocation.flags.json ? [json(report, 2)] : linesOf(report));
  if (gap) throw gap;
}

function linesOf(report: StatusReport): string[] {
  const warnings = report.warnings.map((warning) => `Warning: ${escaped(warning)}`);
  const sections = [summary(report), prefixes(report), filters(report), servers(report), warnings];
  return sections.flatMap((lines) => (lines.length > 0 ? ['', ...lines] : [])).slice(1);
}

function summary(report: StatusReport): string[] {
  const { instances, busyInstances, entries, stale, bytes, deadEntries, deadBytes } = report;
  const sweep = report.sweeping ? '; a clear is still being swept' : '';
  return table([
    ['Namespace', shown(report.namespace)],
    ['Instances', `${instances === null ? 'unknown' : count(instances)} (${count(busyInstances)} busy)`],
    ['Live entries', `${count(entries)} (${count(stale)} stale), ${size(bytes)}`],
    ['Dead entries', `${count(deadEntries)}, ${size(deadBytes)}${sweep}`],
    ['Loads under way', count(report.loads)],
    ['Tag records', count(report.tagRecords)],
  ]);
}

function prefixes(report: StatusReport): string[] {
  const rows = report.prefixes.slice(0, MOST_PREFIXES).map(({ prefix, entries, bytes, deadEntries, deadBytes }) => {
    return [
      prefix === null ? '(others)' : shown(prefix),
      count(entries),
      size(bytes),
      count(deadEntries),
      size(deadBytes),
    ];
  });
  const more = report.prefixes.length - rows.length;
  return [
    ...titled(['KEY PREFIX', 'LIVE', 'SIZE', 'DEAD', 'SIZE'], rows),
    ...(more > 0 ? [`and ${counted(more, 'smaller prefix', 'smaller prefixes')}, which --json lists`] : []),
  ];
}

function filters(report: StatusReport): string[] {
  const rows = report.filters.map(({ name, ids, bytes, ageMs }) => [
    shown(name),
    count(ids),
    size(bytes),
    duration(ageMs),
  ]);
  return titled(['BLOOM FILTER', 'IDS AT BUILD', 'SIZE', 'AGE'], rows);
}

function servers(report: StatusReport): string[] {
  const rows = report.servers.map(({ server, usedBytes, maxBytes, evictionPolicy, evictedKeys }) => {
    return [server, size(usedBytes), maxBytes ? size(maxBytes) : 'none', shown(evictionPolicy), count(evictedKeys)];
  });
  return titled(['SERVER', 'USED', 'MAXMEMORY', 'POLICY', 'EVICTED'], rows);
}

function titled(titles: string[], rows: string[][]): string[] {
  return rows.length > 0 ? table([titles, ...rows], 1) : [];
}
