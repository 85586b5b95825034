import type { State } from '../../redis/inspection.js';
import { count, counted, duration, json, shown, size, table } from '../output/text.js';
import type { Invocation } from './command.js';
import { reportKey, type KeyReport, type VariantReport } from './inspect-report.js';

const MOST_NAMES = 20;

type Row = [title: string, text: string | false | undefined];

const MEANINGS: Record<State, string> = {
  fresh: 'a hit',
  stale: 'served while it is refreshed',
  expired: 'a miss, though stale-if-error may serve it',
  deleted: 'a miss, as its key was deleted or set since, or its generation record was evicted',
  invalidated: 'a miss',
  cleared: 'a miss, as the namespace was cleared since',
  unreadable: 'a miss, as this is no entry that this release can read',
  unchecked: 'a shard gave no answer',
};

const NO_ENTRY =
  'Redis holds no entry: it was never stored, or has expired, or was deleted or evicted. ' +
  '"cache-guard keys PREFIX" shows how keys are spelt, and the app\'s log says why a result is not cached.';

/** Prints each variant of a key, with what a read would make of it. */
export async function inspect(invocation: Invocation): Promise<void> {
  const { flags, terminal } = invocation;
  const report = await reportKey(invocation);
  if (flags.json) return terminal.print([json(report, 2)]);
  await terminal.print(summary(report));
  for (const variant of report.variants)
    await terminal.print(['', ...details(variant), ...valueOf(variant, flags.value)]);
}

function summary({ key, live, dead, loads, variants }: KeyReport): string[] {
  const loading = loads > 0 ? `, ${counted(loads, 'load')} under way` : '';
  const cut = live + dead > variants.length ? `; the first ${variants.length} follow` : '';
  const line = `${shown(key)}: ${counted(live, 'live variant')}, ${count(dead)} dead${loading}${cut}`;
  return variants.length > 0 ? [line] : [line, NO_ENTRY];
}

function details(report: VariantReport): string[] {
  const { state, ageMs, freshForMs, expiresInMs, loadMs, invalidatedBy, response } = report;
  const rows: Row[] = [
    ['Variant', variantOf(report)],
    ['State', `${state}: ${MEANINGS[state]}`],
    ['Invalid by tag', list(invalidatedBy?.tags)],
    ['Invalid by key', list(invalidatedBy?.keys)],
    ...lines('Invalid by table', invalidatedBy?.tables),
    ['Stored', ageMs !== undefined && `${duration(ageMs)} ago${loadMs ? `, after a load of ${duration(loadMs)}` : ''}`],
    ['Stale', freshForMs !== expiresInMs && moment(freshForMs!)],
    ['Expires', expiresInMs !== undefined && moment(expiresInMs)],
    ['Marked', report.markedExpired && 'by expire()'],
    ['Tags', report.tags && (list(report.tags) ?? 'none')],
    ...lines('Depends on', report.dependsOn),
    ...lines('Widened', report.widened),
    ...lines('Not tracked', report.untracked),
    ['Built from', list(report.builtFrom)],
    ['Made by code', list(report.code)],
    ['Holds', report.notFound && 'a not-found error'],
    ['Kept in L1', report.memory === false && 'never'],
    ['HTTP status', response?.status !== undefined && json(response.status)],
    ['Sets headers', list(response?.headers)],
    ['Varies by', list(response?.varies)],
    ['Size', size(report.bytes)],
  ];
  return table(rows.filter((row): row is [string, string] => Boolean(row[1])));
}

function variantOf({ variant, version, partition, scope }: VariantReport): string {
  const parts = Object.entries({ version, partition, caller: scope }).filter(([, text]) => text !== undefined);
  if (parts.length > 0) return parts.map(([name, text]) => `${name} ${shown(text!)}`).join(', ');
  return variant === '' ? 'shared by all callers' : shown(variant);
}

function valueOf(report: VariantReport, isWanted: boolean | undefined): string[] {
  if (!isWanted || report.ageMs === undefined) return [];
  if (!('value' in report)) return ['The value could not be read: the entry has just been replaced, or Redis is away.'];
  const headers = (report.headers ?? []).map(([name, value]) => `Header ${shown(String(name))}: ${json(value)}`);
  return [...headers, json(report.value, 2)];
}

function moment(inMs: number): string {
  if (inMs === Infinity) return 'never';
  return inMs > 0 ? `in ${duration(inMs)}` : `${duration(-inMs)} ago`;
}

/** A row for each line, under one title. */
function lines(title: string, all: readonly string[] = []): Row[] {
  const more = all.length > MOST_NAMES ? [`and ${count(all.length - MOST_NAMES)} more that --json lists`] : [];
  return [...all.slice(0, MOST_NAMES).map(shown), ...more].map((line, at) => [at === 0 ? title : '', line]);
}

function list(names: readonly string[] = []): string | undefined {
  const more = names.length > MOST_NAMES ? `, and ${count(names.length - MOST_NAMES)} more that --json lists` : '';
  return names.length > 0
    ? names
        .slice(0, MOST_NAMES)
        .map((name) => shown(String(name)))
        .join(', ') + more
    : undefined;
}
