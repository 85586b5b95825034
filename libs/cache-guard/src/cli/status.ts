import { DESCRIBE } from '../redis/bloom-store.js';
import { Incomplete, isLive, type Page } from '../redis/inspection.js';
import { literal, TOKEN_LENGTH } from '../redis/keyspace.js';
import type { Invocation, NamespaceClient } from './namespace-client.js';
import { count, counted, duration, escaped, json, shown, size, table } from './terminal.js';

/** Keys that begin with an id would each make a prefix of their own. */
const MOST_PREFIXES = { counted: 1000, printed: 20 };

/** Entries and their sizes. `dead` ones are invalidated or expired, but still in Redis. */
const EMPTY_TALLY = { entries: 0, stale: 0, bytes: 0, deadEntries: 0, deadBytes: 0 };
type Tally = typeof EMPTY_TALLY;

/** What `status --json` prints. */
interface StatusReport extends Tally {
  namespace: string;
  /** `null` if Redis would not say. */
  instances: number | null;
  /** Those that sent a heartbeat in the last seconds. */
  busyInstances: number;
  loads: number;
  tagRecords: number;
  /** Whether the entries of a `clear` are still to be removed. */
  sweeping: boolean;
  /** The largest first. `null` stands for keys without a prefix, and for the prefixes that there was no room for. */
  prefixes: ({ prefix: string | null } & Tally)[];
  /** The Bloom filters, as their last builds left them. */
  filters: { name: string; bytes: number; ids: number; ageMs: number }[];
  /** Each primary's memory. `maxBytes` is 0 where there is no limit. */
  servers: { server: string; usedBytes: number; maxBytes: number; evictionPolicy: string; evictedKeys: number }[];
  warnings: string[];
}

/** Prints what the namespace holds, and who uses it. If part of Redis cannot be scanned, it prints the rest and fails. */
export async function status({ flags, redis, terminal }: Invocation): Promise<void> {
  const { keys } = redis;
  const warnings = new Set<string>();
  const [instances, servers, [busyInstances, tagRecords, sweeps]] = await Promise.all([
    countInstances(redis, warnings),
    readMemory(redis, warnings),
    redis.ask((head) =>
      Promise.all([
        head.send<number>('zcard', [keys.instances]),
        // The ledger's floor has a score below zero.
        head.send<number>('zcount', [keys.tags, '(0', '+inf']),
        head.send<number>('exists', [keys.sweep]),
      ]),
    ),
  ]);
  if (instances?.firstRelease) {
    warnings.add(
      `Instances of release 0.1.0 (${instances.firstRelease}) may serve an entry whose inner key was deleted.`,
    );
  }

  const census = new Census();
  let gap: Incomplete | undefined;
  try {
    for await (const page of terminal.track(redis.browser.all())) census.add(page);
  } catch (error) {
    if (!(error instanceof Incomplete)) throw error;
    gap = error;
  }
  const byPrefix = Array.from(census.byPrefix, ([prefix, tally]) => ({ prefix, ...tally }));
  const report: StatusReport = {
    namespace: redis.target.namespace,
    instances: instances?.all ?? null,
    busyInstances,
    ...census.total,
    loads: census.leases,
    tagRecords,
    sweeping: sweeps > 0,
    prefixes: byPrefix.sort((a, b) => b.bytes + b.deadBytes - (a.bytes + a.deadBytes)),
    filters: (await Promise.all([...census.filters].sort().map((name) => describeFilter(redis, name)))).flat(),
    servers,
    warnings: [...warnings],
  };
  await terminal.print(flags.json ? [json(report, 2)] : linesOf(report));
  if (gap) throw gap;
}

/** Adds up what a scan finds. */
class Census {
  readonly total = { ...EMPTY_TALLY };
  readonly byPrefix = new Map<string | null, Tally>();
  readonly filters = new Set<string>();
  leases = 0;

  add({ entries, others }: Page): void {
    for (const role of others) {
      if (role.kind === 'filter') this.filters.add(role.name);
      else this.leases++;
    }
    for (const entry of entries.filter(({ state }) => state !== 'unchecked')) {
      for (const tally of [this.total, this.tallyOf(entry.key)]) {
        tally[isLive(entry) ? 'entries' : 'deadEntries']++;
        tally[isLive(entry) ? 'bytes' : 'deadBytes'] += entry.bytes;
        if (entry.state === 'stale') tally.stale++;
      }
    }
  }

  private tallyOf(key: string): Tally {
    const own = key.slice(0, key.indexOf(':') + 1);
    const prefix = own !== '' && (this.byPrefix.has(own) || this.byPrefix.size < MOST_PREFIXES.counted) ? own : null;
    if (!this.byPrefix.has(prefix)) this.byPrefix.set(prefix, { ...EMPTY_TALLY });
    return this.byPrefix.get(prefix)!;
  }
}

/** A filter that has gone since the scan, or is unreadable, gives nothing. */
async function describeFilter(redis: NamespaceClient, name: string): Promise<StatusReport['filters']> {
  const keys = redis.keys.filterKeys(name);
  const shape = await redis.router.use(keys[0], (connection) => connection.run(DESCRIBE, { keys, args: [] }));
  const [bytes, ids = 0, builtAt = 0] = (shape ?? []) as number[];
  return bytes === undefined ? [] : [{ name, bytes, ids, ageMs: Math.max(0, Math.round(redis.now - builtAt)) }];
}

/**
 * The instances that listen to the bus, idle ones too; `undefined` if no server says. Each has a channel of its own,
 * which 0.1.0 names differently. On a Cluster, an idle one stays on its node when the head's slot moves away.
 */
async function countInstances(
  redis: NamespaceClient,
  warnings: Set<string>,
): Promise<{ all: number; firstRelease: number } | undefined> {
  const patterns = [redis.keys.headChannel, redis.keys.channel].map(
    (bus) => `${literal(bus)}:${'?'.repeat(TOKEN_LENGTH)}`,
  );
  const lists = await redis.askEach(
    redis.router.nodes,
    (client) => Promise.all(patterns.map((pattern) => client.pubsub('CHANNELS', pattern))),
    (failure) => warnings.add(`Idle instances may be missing, as PUBSUB CHANNELS ${failure}.`),
  );
  if (lists.length === 0) return undefined;
  return { all: new Set(lists.flat(2)).size, firstRelease: new Set(lists.flatMap(([, old]) => old)).size };
}

/** Each primary's memory, with a warning where its eviction does not suit a cache. */
async function readMemory(redis: NamespaceClient, warnings: Set<string>): Promise<StatusReport['servers']> {
  const all = await redis.askEach(
    redis.router.shards.map(({ address }) => address),
    async (client) => {
      const info = (await Promise.all([client.info('memory'), client.info('stats')])).join('\n');
      const field = (name: string): string | undefined => new RegExp(`^${name}:(\\S+)`, 'm').exec(info)?.[1];
      return {
        server: `${client.stream.remoteAddress}:${client.stream.remotePort}`,
        usedBytes: Number(field('used_memory') ?? 0),
        maxBytes: Number(field('maxmemory') ?? 0),
        evictionPolicy: field('maxmemory_policy') ?? 'unknown',
        evictedKeys: Number(field('evicted_keys') ?? 0),
      };
    },
    (failure) => warnings.add(`The eviction policy is unchecked, as INFO ${failure}.`),
  );
  for (const { maxBytes, evictionPolicy } of all) {
    if (maxBytes === 0)
      warnings.add('Redis reports no maxmemory, so it may grow until the machine is out of memory. Set one.');
    if (/lru|lfu|unknown/.test(evictionPolicy)) continue;
    const effect = evictionPolicy === 'noeviction' ? 'stores no new entries' : 'evicts hot entries too';
    warnings.add(`The eviction policy is ${evictionPolicy}, so a full Redis ${effect}. Use an lru or lfu policy.`);
  }
  return all;
}

function linesOf(report: StatusReport): string[] {
  const { instances, busyInstances, entries, stale, bytes, deadEntries, deadBytes } = report;
  const sweep = report.sweeping ? '; a clear is still being swept' : '';
  const summary = table([
    ['Namespace', shown(report.namespace)],
    ['Instances', `${instances === null ? 'unknown' : count(instances)} (${count(busyInstances)} busy)`],
    ['Live entries', `${count(entries)} (${count(stale)} stale), ${size(bytes)}`],
    ['Dead entries', `${count(deadEntries)}, ${size(deadBytes)}${sweep}`],
    ['Loads under way', count(report.loads)],
    ['Tag records', count(report.tagRecords)],
  ]);

  const prefixes = tableOf(
    report.prefixes.slice(0, MOST_PREFIXES.printed),
    ['KEY PREFIX', 'LIVE', 'SIZE', 'DEAD', 'SIZE'],
    (row) => {
      const prefix = row.prefix === null ? '(others)' : shown(row.prefix);
      return [prefix, count(row.entries), size(row.bytes), count(row.deadEntries), size(row.deadBytes)];
    },
  );
  const more = report.prefixes.length - MOST_PREFIXES.printed;
  if (more > 0) prefixes.push(`and ${counted(more, 'smaller prefix', 'smaller prefixes')}, which --json lists`);

  const filters = tableOf(report.filters, ['BLOOM FILTER', 'IDS AT BUILD', 'SIZE', 'AGE'], (row) => {
    return [shown(row.name), count(row.ids), size(row.bytes), duration(row.ageMs)];
  });
  const servers = tableOf(report.servers, ['SERVER', 'USED', 'MAXMEMORY', 'POLICY', 'EVICTED'], (row) => {
    const limit = row.maxBytes ? size(row.maxBytes) : 'none';
    return [row.server, size(row.usedBytes), limit, shown(row.evictionPolicy), count(row.evictedKeys)];
  });
  const warnings = report.warnings.map((warning) => `Warning: ${escaped(warning)}`);
  return [summary, prefixes, filters, servers, warnings]
    .flatMap((lines) => (lines.length > 0 ? ['', ...lines] : []))
    .slice(1);
}

function tableOf<Row>(rows: Row[], titles: string[], cellsOf: (row: Row) => string[]): string[] {
  return rows.length > 0 ? table([titles, ...rows.map(cellsOf)], 1) : [];
}
