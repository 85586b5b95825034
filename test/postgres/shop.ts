import { randomUUID } from 'node:crypto';
import { afterAll, afterEach, beforeAll, beforeEach } from '@jest/globals';
import { CacheGuardPostgresModule, CacheGuardPostgresService } from 'nestjs-cache-guard/postgres';
import type { CacheGuardPostgresOptions, WatchedTable } from 'nestjs-cache-guard/postgres';
import pg from 'pg';
import { PostgresWatcher } from '../../libs/cache-guard/src/postgres/watcher.js';
import { PostgresServer } from '../../tools/postgres/postgres-server.js';
import { RedisProcess } from '../../tools/redis/redis-process.js';
import { compile, type Setup } from '../nest/harness.js';
import { untilConnected } from '../support/instance.js';
import { startLink } from './link.js';

export const PRODUCTS = {
  columns: ['id', 'category_id'],
  tags: (row) => [`product:${row.id}`, `category:${row.category_id}`],
} satisfies WatchedTable;

/** Nothing happens but what a test asks for, by `sync` or a request. */
export const NO_POLLING = { pollInterval: '1h' };

const TABLES = `
  CREATE TABLE categories (id integer PRIMARY KEY);
  CREATE TABLE products (
    id integer PRIMARY KEY, category_id integer REFERENCES categories ON DELETE CASCADE, price integer, secret text
  );
  INSERT INTO categories VALUES (1), (2);
  INSERT INTO products VALUES (1, 1, 100, 'hush'), (2, 2, 200, 'hush')`;

type Options = Partial<CacheGuardPostgresOptions>;

/** Gives each test a database with two products, owned by a role that is no superuser, and a namespace in Redis. */
export function useShop() {
  const closers: (() => unknown)[] = [];
  const links: { stop(): unknown }[] = [];
  let pool: pg.Pool;
  let databases = 0;

  const shop = {
    postgres: undefined as unknown as PostgresServer,
    redis: undefined as unknown as RedisProcess,
    namespace: '',
    url: (role = 'app', port?: number): string =>
      `postgres://${role}@127.0.0.1:${port ?? shop.postgres.port}/shop${databases}`,
    onEnd: (close: () => unknown) => void closers.push(close),
    sql: async (text: string, values?: unknown[]): Promise<any[]> => (await pool.query(text, values)).rows,

    /** A session of its own. */
    async connect(url?: string): Promise<pg.Client> {
      const client = new pg.Client(url ?? shop.url()).on('error', () => undefined);
      shop.onEnd(() => client.end());
      await client.connect();
      return client;
    },

    /** A way to one of the servers that a test can break. */
    async link(to: 'postgres' | 'redis') {
      const link = await startLink(shop[to].port);
      links.push(link);
      return { ...link, url: to === 'redis' ? `redis://127.0.0.1:${link.port}` : shop.url('app', link.port) };
    },

    /** The name of the table of records. */
    changes: async (): Promise<string> =>
      (await shop.sql(`SELECT oid::regclass AS name FROM pg_class WHERE relname LIKE 'cache_guard2%changes'`))[0].name,
    /** The records of changes to rows. */
    records: async () =>
      shop.sql(`SELECT * FROM ${await shop.changes()} WHERE operation ~ 'INSERT|UPDATE|DELETE|TRUNCATE|UNKNOWN'`),

    /** What `compile` and `serve` need for an app with the module. */
    setup(options: Options = {}, { imports = [], ...rest }: Setup = {}): Setup {
      const all = { connection: shop.url(), install: true, tables: { products: PRODUCTS }, ...options };
      return {
        ...rest,
        imports: [...imports, CacheGuardPostgresModule.register(all)],
        options: { namespace: shop.namespace, redis: shop.redis.url, ...rest.options },
      };
    },

    /** Starts an instance. */
    async start(options: Options = {}, rest: Setup = {}) {
      const setup = shop.setup(options, rest);
      const { module, cache, logs, clock } = await compile(setup);
      await module.init();
      shop.onEnd(() => module.close());
      if (setup.options?.redis && shop.redis.running) await untilConnected(cache);
      const service = module.get(CacheGuardPostgresService);
      const heard = { tags: [] as string[], keys: [] as string[], clears: 0 };
      cache.events.subscribe((event) => {
        if (event.type !== 'invalidation') return;
        heard.tags.push(...event.tags, ...(event.tracked ?? []));
        heard.keys.push(...event.keys);
        heard.clears += Number(event.all);
      });
      return {
        module,
        cache,
        logs,
        clock,
        service,
        watcher: module.get(PostgresWatcher),
        price: (id: number) => cache.getOrLoad(`price:${id}`, () => shop.price(id), { tags: [`product:${id}`] }),
        /** Syncs, and gives what has been invalidated on this instance since the last call. */
        async invalidated() {
          await service.sync();
          const { tags, keys, clears } = heard;
          Object.assign(heard, { tags: [], keys: [], clears: 0 });
          return clears > 0 ? 'everything' : [...new Set([...tags, ...keys.map((key) => `key ${key}`)])].sort();
        },
      };
    },

    price: async (id: number): Promise<number | 'none'> =>
      (await shop.sql('SELECT price FROM products WHERE id = $1', [id]))[0]?.price ?? 'none',
  };

  async function asSuperuser(text: string) {
    const client = new pg.Client(shop.postgres.url);
    await client.connect();
    await client.query(text).finally(() => client.end());
  }

  beforeAll(async () => {
    [shop.postgres, shop.redis] = await Promise.all([PostgresServer.start(), RedisProcess.start({ persistent: true })]);
    await asSuperuser('CREATE ROLE app LOGIN; CREATE ROLE other LOGIN');
  }, 120_000);
  afterAll(() => Promise.all([shop.postgres?.stop(), shop.redis?.stop()]));

  beforeEach(async () => {
    await asSuperuser(`CREATE DATABASE shop${++databases} OWNER app`);
    shop.namespace = randomUUID();
    pool = new pg.Pool({ connectionString: shop.url() }).on('error', () => undefined);
    await shop.sql(TABLES);
  });
  afterEach(async () => {
    for (const close of closers.splice(0).reverse()) await close();
    await Promise.all([pool.end(), ...links.splice(0).map((link) => link.stop())]);
  });
  return shop;
}
