// npm run bench:postgres [cpu] [polls] [memory] [writes] [delays]: what the triggers and the relay cost PostgreSQL, and how
// soon a change is invalidated. The first two read CPU times from /proc, so they need Linux.
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { createRequire } from 'node:module';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { RedisProcess } from '../build/tools/redis/redis-process.js';
import { CacheGuardModule, CacheGuardService } from '../dist/esm/index.js';
import { CacheGuardPostgresModule, CacheGuardPostgresService, migrationSql } from '../dist/esm/postgres/index.js';
import { cpuOfProcess, withPostgres } from './harness/postgres.mjs';

// The library's own copies, not those that the other benchmarks install here.
const require = createRequire(new URL('../package.json', import.meta.url));
const pg = require('pg');
const { NestFactory } = require('@nestjs/core');
const { Redis } = require('ioredis');

setFlagsFromString('--expose-gc');
const collectGarbage = runInNewContext('gc');

const COLUMNS = '(id integer PRIMARY KEY, category_id integer, price integer, name text)';
const WATCHED = { columns: ['id', 'category_id'], tags: (row) => [`product:${row.id}`, `category:${row.category_id}`] };
const CASES = [
  { title: 'Update of one row', rows: 1, rounds: 5000 },
  { title: 'The same, with fsync', rows: 1, rounds: 2000, fsync: true },
  { title: 'The same, partitioned, no fsync', rows: 1, rounds: 5000, partitioned: true },
  { title: 'Update of 10,000 rows', rows: 10_000, rounds: 21 },
  { title: 'Update of 1,000,000 rows', rows: 1_000_000, rounds: 3 },
];

const quantile = (times, share) => times.toSorted((a, b) => a - b)[Math.floor(times.length * share)];
const shown = (ms) => Number(ms.toPrecision(3)).toLocaleString('en-US');
const heading = (...titles) => console.log(`\n| ${titles.join(' | ')} |\n|${' - |'.repeat(titles.length)}`);

async function timed(work) {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

const withDatabase = (settings, work) => withPostgres(['shared_buffers=256MB', ...settings], work);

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

let namespaces = 0;

/** Starts instances that share a new namespace. */
async function startApps(count, redis, options) {
  const namespace = `bench${++namespaces}`;
  const apps = [];
  while (apps.length < count) {
    const imports = [
      CacheGuardModule.forRoot({ namespace, redis, redisTimeout: '5s' }),
      CacheGuardPostgresModule.register({ install: true, ...options }),
    ];
    apps.push(await NestFactory.createApplicationContext({ module: class {}, imports }, { logger: false }));
  }
  return apps;
}

/** The CPU time of the server's processes so far, in microseconds, and the position of its WAL. */
async function usage(client, only = 'true') {
  const { rows } = await client.query(`SELECT pid, pg_current_wal_insert_lsn() - '0/0' AS wal FROM pg_stat_activity
    WHERE backend_type <> 'autovacuum worker' AND ${only}`);
  const stat = (pid) => readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ')[1].split(' ').map(Number);
  // Processes that have ended, such as autovacuum's, are counted with their parent, in hundredths of a second.
  const parent = stat(stat(rows[0].pid)[1]);
  const ended = only === 'true' ? (parent[13] + parent[14]) * 10_000 : 0;
  return { cpu: rows.reduce((sum, { pid }) => sum + cpuOfProcess(pid), ended), wal: Number(rows[0].wal) };
}

/**
 * Two servers get the same commits in turn, and one has triggers and two instances. It counts from when old records are
 * being removed, so it includes the polls, the receipts, the removals and the looks at the schema.
 */
async function measureCpu([bare, watched], connection, redis, { title, options, perSecond }) {
  for (const client of [bare, watched]) await createTable(client, 'products', 10_000);
  const apps = await startApps(2, redis, { connection, ...options });
  let commits = 0;
  const write = async (seconds) => {
    const [start, first] = [performance.now(), commits];
    while (performance.now() < start + seconds * 1000) {
      const id = (commits++ % 10_000) + 1;
      for (const client of [bare, watched])
        await client.query('UPDATE products SET price = price + 1 WHERE id = $1', [id]);
      const early = start + ((commits - first) * 1000) / perSecond - performance.now();
      if (early > 1) await sleep(early);
    }
    return commits - first;
  };
  await write(10);
  const before = [await usage(bare), await usage(watched)];
  const count = await write(15);
  const after = [await usage(bare), await usage(watched)];
  const [[cpu, wal], [cpuWith, walWith]] = after.map((used, at) => [
    used.cpu - before[at].cpu,
    used.wal - before[at].wal,
  ]);
  const figures = [count / 15, cpu / count, cpuWith / count, cpuWith / cpu, walWith / wal];
  console.log(`| ${title} | ${figures.map(shown).join(' | ')} |`);
  await Promise.all(apps.map((app) => app.close()));
}

/** A snapshot stays open, as under pg_dump, so vacuum can remove none of the records. */
async function measurePolls(client, connection, redis) {
  await createTable(client, 'products', 50_000);
  const [app] = await startApps(1, redis, { connection, tables: { products: { columns: [], tags: ['all'] } } });
  const sync = () => app.get(CacheGuardPostgresService).sync();
  const dump = new pg.Client(connection);
  await dump.connect();
  await dump.query('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
  const relay = `application_name = 'nestjs-cache-guard'`;
  for (const writes of [0, 600_000]) {
    for (let done = 0; done < writes; done += 50_000) await update(client, 'products', 1, 50_000).then(sync);
    // Until the records have been removed.
    if (writes > 0) await sleep(15_000);
    const before = await usage(client, relay);
    for (let poll = 0; poll < 2000; poll++) await sync();
    console.log(`| ${shown(writes)} | ${shown(((await usage(client, relay)).cpu - before.cpu) / 2000)} |`);
  }
  await Promise.all([dump.end(), app.close()]);
}

/** A thousand different rows change each second, beside an entry that is never read. */
async function measureMemory(client, connection, redis) {
  await createTable(client, 'products', 300_000);
  const [app] = await startApps(1, redis, { connection, track: true });
  const cache = app.get(CacheGuardService);
  await cache.set('idle', 1, { ttl: '1h', tags: ['idle'] });
  const probe = new Redis(redis);
  const start = performance.now();
  for (let tick = 1; tick <= 3000; tick++) {
    await update(client, 'products', tick * 100 - 99, 100);
    await sleep(start + tick * 100 - performance.now());
    if (tick % 600 > 0) continue;
    collectGarbage();
    const { rows } = await client.query(`SELECT sum(pg_total_relation_size(oid)) AS bytes FROM pg_class
      WHERE relname LIKE 'cache_guard%changes'`);
    const bytes = [process.memoryUsage().heapUsed, /used_memory:(\d+)/.exec(await probe.info())[1], rows[0].bytes];
    console.log(`| ${tick / 600} | ${bytes.map((each) => shown(each / 1e6)).join(' | ')} |`);
  }
  console.log(`\nThe idle entry is ${(await cache.get('idle')) ? 'still there' : 'lost'}.`);
  await Promise.all([probe.quit(), app.close()]);
}

async function measureDelays(client, connection, redis) {
  await createTable(client, 'products', 1_000_000);
  const [app] = await startApps(1, redis, { connection, tables: { products: WATCHED } });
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

const PARTS = {
  async cpu(redis) {
    heading('One-row commits', 'A second', 'CPU without, µs', 'With, µs', 'Ratio', 'Ratio of WAL');
    for (const perSecond of [Infinity, 1000]) {
      for (const [title, options] of Object.entries({
        tables: { tables: { products: WATCHED } },
        track: { track: true },
      })) {
        await withDatabase([], (bare) =>
          withDatabase([], (watched, url) => measureCpu([bare, watched], url, redis, { title, options, perSecond })),
        );
      }
    }
  },
  async polls(redis) {
    heading('Row changes behind an open snapshot', 'CPU of a poll, µs');
    await withDatabase([], (client, url) => measurePolls(client, url, redis));
  },
  async memory(redis) {
    heading('Minutes of 1,000 row changes a second', 'Heap, MB', 'Redis, MB', 'Table of records, MB');
    await withDatabase([], (client, url) => measureMemory(client, url, redis));
  },
  async writes() {
    heading('Write', 'Without triggers, ms', 'With, ms', 'Ratio');
    for (const each of CASES)
      await withDatabase(each.fsync ? ['fsync=on'] : [], (client) => measureWrite(client, each));
  },
  async delays(redis) {
    heading('From the commit to the invalidation', 'Median, ms', 'Slowest, ms');
    await withDatabase([], (client, url) => measureDelays(client, url, redis));
  },
};

const redis = await RedisProcess.start();
try {
  for (const part of process.argv.length > 2 ? process.argv.slice(2) : Object.keys(PARTS)) await PARTS[part](redis.url);
} finally {
  await redis.stop();
}
