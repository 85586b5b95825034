// One instance of an app that never invalidates anything itself.
import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { CacheGuardModule, CacheGuardService } from 'nestjs-cache-guard';
import { CacheGuardPostgresModule, CacheGuardPostgresService } from 'nestjs-cache-guard/postgres';
import pg from 'pg';
import { serveParent } from '../../../tools/child.js';
import { now, type Read } from './history.js';
import { MUTANTS, type Mechanism } from './mutants.js';

export interface InstanceOptions {
  database: string;
  redis: string;
  without: Mechanism | undefined;
}

let pool: pg.Pool;
let cache: CacheGuardService;
let postgres: CacheGuardPostgresService;

/** Even ids are invalidated by key, and odd ones by tag. */
const items = {
  columns: ['id'],
  keys: ({ id }: any) => (id % 2 ? [] : `item:${id}`),
  tags: ({ id }: any) => (id % 2 ? `item:${id}` : []),
  addTo: { bloom: 'items', id: ({ id }: any) => id },
};

async function read(id: number, syncedAt: number | undefined): Promise<Read> {
  const start = now();
  const load = async () => (await pool.query('SELECT version FROM items WHERE id = $1', [id])).rows[0]?.version;
  const policy = { ttl: '1h', notFoundTtl: '1h', tags: [`item:${id}`], breaker: false } as const;
  const mayExist = await cache.bloomFilter('items').mightContain(id);
  const version = mayExist ? await cache.getOrLoad(`item:${id}`, load, policy) : undefined;
  return { id, version, start, end: now(), syncedAt };
}

const api = {
  async start({ database, redis, without }: InstanceOptions): Promise<void> {
    if (without) await MUTANTS[without]();
    pool = new pg.Pool({ connectionString: database, max: 3 }).on('error', () => undefined);
    @Module({
      imports: [
        CacheGuardModule.forRoot({ namespace: 'history', redis }),
        CacheGuardPostgresModule.register({ connection: database, install: true, tables: { items } }),
      ],
    })
    class AppModule {}
    const app = await NestFactory.createApplicationContext(AppModule, { logger: false, abortOnError: false });
    [cache, postgres] = [app.get(CacheGuardService), app.get(CacheGuardPostgresService)];
    const source = async () => (await pool.query('SELECT id FROM items')).rows.map(({ id }) => id);
    // With PostgreSQL away the first build fails, and is repeated.
    cache.createBloomFilter('items', { capacity: 50_000, source }).catch(() => undefined);
  },

  /** Leaves out the reads that fail, as they do while PostgreSQL is away. */
  async read(ids: number[], syncFirst: boolean): Promise<Read[]> {
    const start = now();
    const syncedAt = syncFirst
      ? await postgres.sync().then(
          () => start,
          () => undefined,
        )
      : undefined;
    const results = await Promise.allSettled(ids.map((id) => read(id, syncedAt)));
    return results.flatMap((result) => (result.status === 'fulfilled' ? [result.value] : []));
  },
};

export type InstanceApi = typeof api;

serveParent(api);
