import { Inject, Injectable } from '@nestjs/common';
import type { PostgresStats } from '../integrations/metrics.js';
import { PostgresWatcher } from './watcher.js';

/** Waits for the changes that PostgreSQL has recorded, and tells how many are left. */
@Injectable()
export class CacheGuardPostgresService {
  constructor(@Inject(PostgresWatcher) private readonly watcher: PostgresWatcher) {}

  /**
   * Resolves when every change that was committed before this call is invalidated on this instance, and in Redis if
   * that is up. It rejects if PostgreSQL cannot be read.
   */
  sync(): Promise<void> {
    return this.watcher.sync();
  }

  /** The state of the connection, the backlog and the lag. It sends no query. */
  stats(): PostgresStats {
    return this.watcher.stats();
  }
}
