import { storedNames } from '../core/model/cache-key.js';
import { isPartitionTag } from '../core/model/partitions.js';
import { writtenTags } from '../core/model/tags.js';
import { changesByTable, isTrackedTag, trackingOf } from '../core/model/tracked-tags.js';
import { MOST_VARIANTS, variantParts, type VariantParts } from '../core/model/variant-info.js';
import type { TrackingInfo } from '../core/telemetry/explanation.js';
import { type State, isLive, timesLeft, type Finding } from '../redis/inspection.js';
import { FingerprintSet } from '../support/fingerprint-set.js';
import { MARK } from '../values/format.js';
import type { Invocation } from './namespace-client.js';
import { count, counted, duration, json, shown, size, table } from './terminal.js';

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

/** What a route stores beside its value. */
interface Notes {
  status?: number;
  headers?: [name: string, value: unknown][];
  inputs?: { names: string[] };
}

/** One variant, as `inspect --json` prints it. An unreadable one has only its name, state and size. */
interface VariantReport extends VariantParts, TrackingInfo {
  variant: string;
  state: State;
  bytes: number;
  ageMs?: number;
  freshForMs?: number;
  expiresInMs?: number;
  /** Whether `expire` was called on it. */
  markedExpired?: boolean;
  loadMs?: number;
  tags?: readonly string[];
  builtFrom?: readonly string[];
  /** The digests of the methods that made it. It is a miss for an instance whose methods have others. */
  code?: readonly string[];
  invalidatedBy?: { tags: string[]; keys: string[]; tables?: string[] };
  notFound?: boolean;
  memory?: boolean;
  /** What a route's handler set and read. The headers' values are part of the value. */
  response?: { status?: number; headers: string[]; varies: string[] };
  headers?: Notes['headers'];
  value?: unknown;
}

/** What `inspect --json` prints. The counts are of all variants, also those that are not listed. */
interface KeyReport {
  key: string;
  live: number;
  dead: number;
  loads: number;
  variants: VariantReport[];
}

/** Prints each key that has a live entry, as the scan finds it. After a failure the JSON array is left open. */
export async function keys({ operands: [prefix = ''], flags, redis, terminal }: Invocation): Promise<void> {
  const seen = new FingerprintSet();
  let printed = 0;
  const lineOf = flags.json ? (key: string): string => `${printed++ === 0 ? '[' : ','}${json(key)}` : shown;
  for await (const { entries } of terminal.track(redis.browser.from(prefix))) {
    await terminal.print(entries.filter((entry) => isLive(entry) && seen.add(entry.key)).map(({ key }) => lineOf(key)));
  }
  if (flags.json) await terminal.print([printed === 0 ? '[]' : ']']);
}

/** Prints each variant of a key, with what a read would make of it. */
export async function inspect(invocation: Invocation): Promise<void> {
  const { flags, terminal } = invocation;
  const report = await reportKey(invocation);
  if (flags.json) return terminal.print([json(report, 2)]);
  await terminal.print(summary(report));
  for (const variant of report.variants)
    await terminal.print(['', ...details(variant), ...valueOf(variant, flags.value)]);
}

/** Finds a key's variants, live ones first. */
async function reportKey(invocation: Invocation): Promise<KeyReport> {
  const { operands, redis, terminal } = invocation;
  const report: KeyReport = { key: operands[0]!, live: 0, dead: 0, loads: 0, variants: [] };
  const kept = { live: new Map<string, Finding>(), dead: new Map<string, Finding>() };
  for (const key of storedNames(report.key, 'inspect')) {
    for await (const { entries, others } of terminal.track(redis.browser.of(key, 'all'))) {
      report.loads += others.length;
      for (const finding of entries) {
        const kind = isLive(finding) ? 'live' : 'dead';
        if (!kept[kind].has(finding.name)) report[kind]++;
        if (kept[kind].size < MOST_VARIANTS) kept[kind].set(finding.name, finding);
      }
    }
  }
  const sorted = (found: Map<string, Finding>): Finding[] => [...found.keys()].sort().map((name) => found.get(name)!);
  for (const finding of [...sorted(kept.live), ...sorted(kept.dead)].slice(0, MOST_VARIANTS)) {
    report.variants.push(await reportVariant(finding, invocation));
  }
  return report;
}

async function reportVariant(finding: Finding, { flags, redis: { browser } }: Invocation): Promise<VariantReport> {
  const { variant, state, bytes, entry } = finding;
  const known = { variant, ...variantParts(variant), state, bytes };
  if (!entry) return known;
  const { freshForMs, expiresInMs } = timesLeft(entry);
  const notes = entry.notes as Notes | undefined;
  const text = flags.value ? await browser.valueOf(finding) : undefined;
  return {
    ...known,
    ageMs: Math.round(entry.ageMs),
    freshForMs: Math.round(freshForMs),
    expiresInMs: Math.round(expiresInMs),
    markedExpired: entry.expiredMsAgo !== undefined,
    loadMs: entry.loadMs,
    // A variant that is a hash does not name its partition, so only the tag says how to clear that.
    tags: ownTags(entry.tags).filter((tag) => known.partition === undefined || !isPartitionTag(tag)),
    ...trackingOf(entry.tags),
    builtFrom: entry.builtFrom,
    code: entry.code,
    invalidatedBy: state === 'invalidated' ? withTables(await browser.causesOf(entry)) : undefined,
    notFound: entry.thrown,
    memory: entry.memory,
    response: notes && {
      status: notes.status,
      headers: notes.headers?.map(([name]) => name) ?? [],
      varies: notes.inputs?.names ?? [],
    },
    ...(text !== undefined && { headers: notes?.headers, value: parsed(text) }),
  };
}

function ownTags(tags: readonly string[]): string[] {
  return writtenTags(tags).filter((tag) => !isTrackedTag(tag));
}

function withTables({ tags, keys }: { tags: string[]; keys: string[] }): VariantReport['invalidatedBy'] {
  const tables = Array.from(changesByTable(tags), ([table, change]) => `${table}: ${change}`);
  return { tags: tags.filter((tag) => !isTrackedTag(tag)), keys, ...(tables.length > 0 && { tables }) };
}

/** The app's classes are not known here, so a value that holds some stays in its stored form, which names them. */
function parsed(text: string): unknown {
  try {
    return JSON.parse(text.startsWith(MARK) ? text.slice(MARK.length) : text);
  } catch {
    return text;
  }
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
    ['Tags', report.tags && (list(report.tags) || 'none')],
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
  return abridged(all).map((line, at) => [at === 0 ? title : '', line]);
}

function list(names: readonly string[] = []): string {
  return abridged(names).join(', ');
}

function abridged(names: readonly string[]): string[] {
  const more = names.length > MOST_NAMES ? [`and ${count(names.length - MOST_NAMES)} more that --json lists`] : [];
  return [...names.slice(0, MOST_NAMES).map((name) => shown(String(name))), ...more];
}
