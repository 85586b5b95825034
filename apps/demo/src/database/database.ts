import { Inject, Injectable, ServiceUnavailableException, type OnApplicationShutdown } from '@nestjs/common';
import { CacheGuardService } from 'nestjs-cache-guard';
import pg from 'pg';
import { SHOP_CONFIG, type ShopConfig } from '../config.js';

/** How many connections each instance has. */
export const POOL_SIZE = 10;

/** Where SQL can be sent: the database, or one transaction on it. */
export interface Sql {
  query<Row extends object>(text: string, values?: unknown[]): Promise<Row[]>;
}

/** PostgreSQL, through a pool. */
@Injectable()
export class Database implements Sql, OnApplicationShutdown {
  private readonly pool: pg.Pool;

  constructor(
    @Inject(SHOP_CONFIG) config: ShopConfig,
    private readonly cache: CacheGuardService,
  ) {
    this.pool = new pg.Pool({ connectionString: config.databaseUrl, max: POOL_SIZE, connectionTimeoutMillis: 10_000 });
    // A broken connection fails the query that meets it; unheard, its event would also end the process.
    const ignore = (): void => undefined;
    this.pool.on('error', ignore).on('connect', (client) => client.on('error', ignore));
  }

  query<Row extends object>(text: string, values?: unknown[]): Promise<Row[]> {
    return this.send(this.pool, text, values);
  }

  /** Cached methods that `work` calls store nothing, so a row that is rolled back is never served. */
  transaction<T>(work: (sql: Sql) => Promise<T>): Promise<T> {
    return this.cache.transaction(async () => {
      const client = await this.pool.connect().catch(explain);
      const sql: Sql = { query: (text, values) => this.send(client, text, values) };
      try {
        await sql.query('BEGIN');
        const result = await work(sql);
        await sql.query('COMMIT');
        return result;
      } catch (error) {
        await sql.query('ROLLBACK');
        throw error;
      } finally {
        client.release();
      }
    });
  }

  onApplicationShutdown(): Promise<void> {
    return this.pool.end();
  }

  protected async send<Row extends object>(
    to: pg.Pool | pg.PoolClient,
    text: string,
    values: unknown[] = [],
  ): Promise<Row[]> {
    const { rows } = await to.query<Row>(text, values).catch(explain);
    return rows;
  }
}

/** An error that PostgreSQL itself did not send means that it could not be reached. */
function explain(cause: unknown): never {
  if (cause instanceof pg.DatabaseError) throw cause;
  throw new ServiceUnavailableException('The database cannot be reached.', { cause });
}
