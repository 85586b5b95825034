// npm run bench:postgres: what the triggers add to a write, and how soon a change is invalidated.
import { setTimeout as sleep } from 'node:timers/promises';
import { createRequire } from 'node:module';
import { PostgresServer } from '../build/tools/postgres/postgres-server.js';
import { RedisProcess } from '../build/tools/redis/redis-process.js';
import { CacheGuardModule, CacheGuardService } from '../dist/esm/index.js';
import {
  CacheGuardPostgresModule,
  CacheGuardPostgresService,
  migrationSql,
} from '../dist/esm/integrations/postgres/index.js';

// The library's own copies, not those that the other benchmarks install here.
const require = createRequire(new URL('../package.json', import.meta.url));
const pg = require('pg');
const { NestFactory } = require('@nestjs/core');

const COLUMNS = '(id integer PRIMARY KEY, category_id integer, price integer, name text)';
const WATCHED = { columns: ['id', 'category_id'], tags: (row) => [`product:${row.id}`, `category:${row.category_id}`] };
const CASES = [
  { title: 'Update of one row', rows: 1, rounds: 5000 },
  { title: 'The same, with fsync', rows: 1, rounds: 2000, fsync: true },
  { title: 'The same, partitioned, no fsync', rows: 1, rounds: 5000, partitioned: true },
  { title: 'Update of 10,000 rows', rows: 10_000, rounds: 21 },
  { title: 'The same, partitioned', rows: 10_000, rounds: 21, partitioned: true },
  { title: 'Update of 1,000,000 rows', rows: 1_000_000, rounds: 3 },
];

const quantile = (times, share) => times.toSorted((a, b) => a - b)[Math.floor(times.length * share)];
const shown = (ms) => Number(ms.toPrecision(3)).toLocaleString('en-US');

async function timed(work) {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

async function withDatabase(settings, work) {
  const server = await PostgresServer.start(['shared_buffers=256MB', ...settings]);
  const client = new pg.Client(server.url);
  try {
    await client.connect();
    await work(client, server.url);
  } finally {
    await client.end();
    await server.stop();
  }
}

async function createTable(client, name, rows, partitioned) {
  const partitions = `PARTITION BY RANGE (id); CREATE TABLE ${name}_all PARTITION OF ${name} DEFAULT`;
  await client.query(`CREATE TABLE ${name} ${COLUMNS} ${partitioned ? partitions : ''};
    INSERT INTO ${name} SELECT id, id % 100, 0, 'Product ' || id FROM generate_series(1, ${rows}) id; ANALYZE ${name}`);
}

const update = (client, table, from, rows) =>
  client.query(`UPDATE ${table} SET price = price + 1 WHERE id BETWEEN $1 AND $2`, [from, from + rows - 1]);

/** Equal tables with and without triggers take turns, so that the machine's noise falls on both. */
async function measureWrite(client, { title, rows, rounds, partitioned }) {
  const times = { bare: [], watched: [] };
  for (const table in times) await createTable(client, table, Math.max(rows, 10_000), partitioned);
  await client.query(migrationSql({ tables: { watched: WATCHED } }).up);
  for (let round = 0; round < rounds; round++) {
    for (const table of round % 2 ? ['bare', 'watched'] : ['watched', 'bare']) {
      times[table].push(await timed(() => update(client, table, rows === 1 ? round + 1 : 1, rows)));
    }
  }
  const [bare, watched] = [quantile(times.bare, 0.5), quantile(times.watched, 0.5)];
  console.log(`| ${title} | ${shown(bare)} | ${shown(watched)} | ${(watched / bare).toFixed(2)} |`);
}

async function measureDelays(client, connection, redis) {
  await createTable(client, 'products', 1_000_000);
  const imports = [
    CacheGuardModule.forRoot({ namespace: 'bench', redis, redisTimeout: '5s' }),
    CacheGuardPostgresModule.register({ connection, install: true, tables: { products: WATCHED } }),
  ];
  const app = await NestFactory.createApplicationContext({ module: class {}, imports }, { logger: false });
  let onInvalidation;
  app.get(CacheGuardService).events.subscribe(({ type }) => type === 'invalidation' && onInvalidation?.());
  const sync = () => app.get(CacheGuardPostgresService).sync();
  const poll = () => new Promise((resolve) => (onInvalidation = resolve));
  const row = async (title, rounds, rows, wait) => {
    const times = [];
    for (let round = 0; round < rounds; round++) {
      await sleep(round % 50);
      if (rows > 0) await update(client, 'products', 1, rows);
      times.push(await timed(wait));
    }
    console.log(`| ${title} | ${shown(quantile(times, 0.5))} | ${shown(Math.max(...times))} |`);
  };
  await row('One row, by polling', 300, 1, poll);
  await row('`sync()` or a response, after no write', 200, 0, sync);
  await row('The same, after one row', 200, 1, sync);
  await row('The same, after 10,000 rows', 9, 10_000, sync);
  await row('The same, after 100,000 rows', 3, 100_000, sync);
  await row('The same, after 1,000,000 rows', 3, 1_000_000, sync);
  await app.close();
}

console.log('| Write | Without triggers, ms | With, ms | Ratio |\n| - | - | - | - |');
for (const each of CASES) await withDatabase(each.fsync ? ['fsync=on'] : [], (client) => measureWrite(client, each));

console.log('\n| From the commit to the invalidation | Median, ms | Slowest, ms |\n| - | - | - |');
const redis = await RedisProcess.start();
await withDatabase([], (client, url) => measureDelays(client, url, redis.url)).finally(() => redis.stop());
