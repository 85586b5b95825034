import type { Cache } from '../core/cache.js';
import type { Stats, Counters, NameStats, Uncached } from '../core/telemetry/stats.js';
import type { BreakerState } from '../protection/breaker.js';
import { isRecord, type Rule, rule } from '../support/rules.js';

/** How this instance keeps up with the changes that PostgreSQL records. */
export interface PostgresStats {
  /** `'away'` while the changes cannot be read, or a table has lost its triggers. */
  state: 'up' | 'away';
  /** Changed rows whose invalidations Redis does not have yet. It is counted once a second. */
  backlog: number;
  /** The age of the oldest of them. While PostgreSQL is away it grows, since anything may be waiting. */
  lagMs: number;
}

/** What health and the exporters report. `postgres` is there in an app that has the Postgres module. */
export interface ReportedStats extends Stats {
  postgres?: PostgresStats;
}

const postgresStats = new WeakMap<Cache, () => PostgresStats>();

/** Adds the Postgres module's figures to those of its cache. Its own entry point needs `pg`, so none may import it. */
export function reportPostgresStats(cache: Cache, read: () => PostgresStats): void {
  postgresStats.set(cache, read);
}

/** The figures of a cache and of the modules that feed it. */
export function statsOf(cache: Cache): ReportedStats {
  return { ...cache.stats(), postgres: postgresStats.get(cache)?.() };
}

const BREAKER_STATES: readonly BreakerState[] = ['closed', 'open', 'half-open'];

/** The value of one series. */
export interface Sample {
  readonly labels: Readonly<Record<string, string>>;
  readonly value: number;
}

/** A metric with its OpenTelemetry name, from which the Prometheus name is derived. */
export interface MetricDescription {
  readonly name: string;
  readonly type: 'counter' | 'gauge' | 'histogram';
  readonly unit: 's' | 'By' | `{${string}}`;
  readonly help: string;
}

/** A metric that is read from `stats()` when it is collected, so that it adds no cost to a cache read. */
interface Metric extends MetricDescription {
  samples(stats: ReportedStats): Sample[];
}

type Samples = Metric['samples'];

const metricOf =
  (type: Metric['type']) =>
  (name: string, unit: Metric['unit'], help: string, samples: Samples): Metric => ({
    name: `cache_guard.${name}`,
    type,
    unit,
    help,
    samples,
  });
const counter = metricOf('counter');
const gauge = metricOf('gauge');

function single(value: number | boolean): Sample[] {
  return [{ labels: {}, value: Number(value) }];
}

function forEachName(samplesOf: (stats: NameStats) => Sample[]): Samples {
  return ({ names }) =>
    Object.entries(names).flatMap(([name, stats]) =>
      samplesOf(stats).map(({ labels, value }) => ({ labels: { name, ...labels }, value })),
    );
}

function byName(field: keyof Counters | 'running' | 'queued'): Samples {
  return forEachName((stats) => single(stats[field]));
}

// Most reasons never come up for a name, so each has a series only once it has.
function byReason(field: keyof Uncached): Samples {
  return forEachName((stats) =>
    Object.entries(stats[field]).flatMap(([reason, value]) => (value > 0 ? { labels: { reason }, value } : [])),
  );
}

function total(field: 'invalidations' | 'tagOverflows' | 'shardsAway' | 'outbox' | 'warming'): Samples {
  return (stats) => single(stats[field]);
}

function ofMemory(field: 'entries' | 'bytes'): Samples {
  return (stats) => single(stats.memory[field]);
}

// No series in memory-only mode, where a 0 would look like an outage.
function connection(link: 'redis' | 'bus'): Samples {
  return (stats) => (stats[link] === 'none' ? [] : single(stats[link] === 'up'));
}

// No series in an app without the Postgres module.
function ofPostgres(valueOf: (stats: PostgresStats) => number | boolean): Samples {
  return ({ postgres }) => (postgres ? single(valueOf(postgres)) : []);
}

const hitsBySource = forEachName(({ memoryHits, redisHits, staleHits }) => [
  { labels: { source: 'memory' }, value: memoryHits },
  { labels: { source: 'redis' }, value: redisHits },
  { labels: { source: 'stale' }, value: staleHits },
]);

const breakerStates = forEachName(({ breaker }) =>
  BREAKER_STATES.map((state) => ({ labels: { state }, value: Number(state === breaker) })),
);

const postgresUp = ofPostgres(({ state }) => state === 'up');
const postgresBacklog = ofPostgres(({ backlog }) => backlog);
const postgresLag = ofPostgres(({ lagMs }) => lagMs / 1000);

/** Every counter and gauge, for both exporters. */
export const METRICS: readonly Metric[] = [
  counter('hits', '{read}', 'Reads answered from the cache.', hitsBySource),
  counter('misses', '{read}', 'Reads that started or joined a load.', byName('misses')),
  counter('coalesced', '{read}', 'Misses that joined a load on this instance.', byName('coalesced')),
  counter('bloom.rejections', '{read}', 'Reads that a Bloom filter answered as absent.', byName('bloomRejections')),
  counter('stand_ins', '{read}', 'Misses answered with an old value.', byName('standIns')),
  counter('fallbacks', '{read}', 'Misses answered by the fallback.', byName('fallbacks')),
  counter('verified', '{read}', 'Hits that were loaded again and compared.', byName('verified')),
  counter('stale_found', '{read}', 'Verified hits that were stale.', byName('staleFound')),
  counter('bypassed', '{call}', 'Calls that went to their loader without a look at the cache.', byReason('bypassed')),
  counter('unstorable', '{result}', 'Results that were not stored.', byReason('unstorable')),
  counter('loads', '{load}', 'Calls of a loader.', byName('loads')),
  counter('load.failures', '{load}', 'Loads that failed or ran past their timeout.', byName('failures')),
  counter('refusals', '{load}', 'Loads turned away by the breaker, a limit or a timeout.', byName('refusals')),
  counter('refreshes', '{load}', 'Refreshes started in the background.', byName('refreshes')),
  gauge('load.running', '{load}', 'Loads running now.', byName('running')),
  gauge('load.queued', '{load}', 'Loads waiting for a slot.', byName('queued')),
  gauge('breaker.state', '{breaker}', '1 for the state that the breaker is in.', breakerStates),
  counter('invalidations', '{call}', 'Writes and invalidations made on this instance.', total('invalidations')),
  counter(
    'tag.overflows',
    '{entry}',
    'Entries dropped because more tags were invalidated than Redis keeps records of.',
    total('tagOverflows'),
  ),
  gauge('memory.entries', '{entry}', 'Entries in L1.', ofMemory('entries')),
  gauge('memory.usage', 'By', 'Estimated size of L1.', ofMemory('bytes')),
  gauge('redis.up', '{link}', '1 while Redis answers.', connection('redis')),
  gauge('shards.away', '{shard}', 'Primaries of a Cluster that do not answer.', total('shardsAway')),
  gauge('bus.up', '{link}', '1 while the invalidations of other instances are heard.', connection('bus')),
  gauge('outbox.size', '{change}', 'Invalidations and Bloom additions that wait for Redis.', total('outbox')),
  gauge('warming', '{cache}', '1 until warming has ended or timed out.', total('warming')),
  gauge('postgres.up', '{link}', '1 while the changes that PostgreSQL records can be read.', postgresUp),
  gauge('postgres.backlog', '{row}', 'Changed rows whose invalidations Redis does not have yet.', postgresBacklog),
  gauge('postgres.lag', 's', 'How long the oldest change may have been waiting.', postgresLag),
];

/** The one histogram. Each exporter fills it in its own way, as OpenTelemetry cannot observe a histogram. */
export const LOAD_DURATION: MetricDescription = {
  name: 'cache_guard.load.duration',
  type: 'histogram',
  unit: 's',
  help: 'How long loaders took.',
};

const takenBySink = new WeakMap<object, Set<string>>();

/** Keeps apart the series of apps that report to one registry or meter: a second `shop` becomes `shop-2`. */
export function claimCacheLabel(sink: object, wanted = 'default'): { value: string; release(): void } {
  const taken = takenBySink.get(sink) ?? new Set<string>();
  takenBySink.set(sink, taken);
  let value = wanted;
  for (let ordinal = 2; taken.has(value); ordinal++) value = `${wanted}-${ordinal}`;
  taken.add(value);
  return { value, release: () => void taken.delete(value) };
}

/** Validates a monitoring client by one of its methods, since an app may have two copies of the client's package. */
export function clientRule(expected: string, method: string): Rule {
  return rule(expected, (value) => isRecord(value) && typeof value[method] === 'function');
}
