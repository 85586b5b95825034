import { storedNames } from '../../core/model/cache-key.js';
import { isPartitionTag } from '../../core/model/partitions.js';
import { writtenTags } from '../../core/model/tags.js';
import { changesByTable, isTrackedTag, trackingOf } from '../../core/model/tracked-tags.js';
import { MOST_VARIANTS, variantParts, type VariantParts } from '../../core/model/variant-info.js';
import type { TrackingInfo } from '../../core/telemetry/explanation.js';
import { isLive, timesLeft, type Finding, type State } from '../../redis/inspection.js';
import { MARK } from '../../values/format.js';
import type { Invocation } from './command.js';

/** What a route stores beside its value. */
interface Notes {
  status?: number;
  headers?: [name: string, value: unknown][];
  inputs?: { names: string[] };
}

/** One variant, as `inspect --json` prints it. An unreadable one has only its name, state and size. */
export interface VariantReport extends VariantParts, TrackingInfo {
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
export interface KeyReport {
  key: string;
  live: number;
  dead: number;
  loads: number;
  variants: VariantReport[];
}

/** Finds a key's variants, live ones first. */
export async function reportKey(invocation: Invocation): Promise<KeyReport> {
  const { operands, session, terminal } = invocation;
  const report: KeyReport = { key: operands[0]!, live: 0, dead: 0, loads: 0, variants: [] };
  const kept = { live: new Map<string, Finding>(), dead: new Map<string, Finding>() };
  for (const key of storedNames(report.key, 'inspect')) {
    for await (const { entries, others } of terminal.track(session.browser.of(key, 'all'))) {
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

async function reportVariant(finding: Finding, { flags, session: { browser } }: Invocation): Promise<VariantReport> {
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
