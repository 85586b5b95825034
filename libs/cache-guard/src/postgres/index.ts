export { CacheGuardPostgresModule } from './postgres.module.js';
export { CacheGuardPostgresService } from './postgres.service.js';
export { migrationSql, type MigrationOptions } from './schema/migration-sql.js';

export type { PostgresStats } from '../integrations/metrics.js';
export type { CacheGuardPostgresOptions, ChangedRow, WatchedTable } from './options.js';
