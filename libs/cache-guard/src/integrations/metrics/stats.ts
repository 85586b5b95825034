import type { Cache } from '../../core/cache.js';
import type { Stats } from '../../core/telemetry/stats.js';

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
