// node bench/tracking.mjs [--write], after npm run compile: the CPU time that `track` adds to each kind of call.
// A round trip varies by far more than that, so PostgreSQL answers each statement once, and that result is replayed.
import { createRequire } from 'node:module';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { PostgresServer } from '../build/tools/postgres/postgres-server.js';
import { RedisProcess } from '../build/tools/redis/redis-process.js';
import { CacheGuardModule, CacheGuardService } from '../dist/esm/index.js';
import { CacheGuardPostgresModule } from '../dist/esm/postgres/index.js';
import { writeSection } from './report/docs.mjs';
import { table } from './report/markdown.mjs';

// The library's own copies, not those that the other benchmarks install here.
const require = createRequire(new URL('../package.json', import.meta.url));
const { NestFactory } = require('@nestjs/core');
const pg = require('pg');

const TURNS = 4;
const ROUNDS = 5;
const CALLS = 2000;
/** With one caller, the cost of waking up for each reply from Redis would hide all else. */
const CALLERS = 50;
const TABLES = `
  CREATE TABLE authors (id integer PRIMARY KEY, name text, bio text);
  CREATE TABLE books (id integer PRIMARY KEY, author_id integer REFERENCES authors, title text, year integer);
  INSERT INTO authors VALUES (1, 'Ann', ''); INSERT INTO books VALUES (1, 1, 'Emma', 1815)`;
const BY_ID = `SELECT "b"."id" AS "b_id", "b"."title" AS "b_title", "b"."year" AS "b_year",
  "b"."author_id" AS "b_author_id" FROM "books" "b" WHERE (("b"."id" = $1)) LIMIT 1`;
const JOIN = `SELECT "b"."id" AS "b_id", "b"."title" AS "b_title", "b"."year" AS "b_year", "a"."id" AS "a_id",
  "a"."name" AS "a_name", "a"."bio" AS "a_bio" FROM "books" "b" LEFT JOIN "authors" "a" ON "a"."id"="b"."author_id"
  WHERE (("b"."id" = $1))`;

const results = new Map();
const { query } = pg.Client.prototype;
pg.Client.prototype.query = function (...args) {
  return results.has(args[0]) ? nextTurn(results.get(args[0])) : query.apply(this, args);
};

let lastId = 0;
const load = (text) => (cache, client) => {
  const id = ++lastId;
  return cache.getOrLoad(`book:${id}`, async () => (await client.query(text, [id])).rows);
};
const SUBJECTS = {
  'A load of one row': { call: load(BY_ID) },
  'A load with a join': { call: load(JOIN) },
  'An L1 hit': {
    call: (cache, client) => cache.getOrLoad('hit', () => client.query(BY_ID, [1]).then(() => 1)),
    times: 20,
  },
  'A join outside a load': { call: (_cache, client) => client.query(JOIN, [1]) },
};

/** The microseconds of one call, in the fastest round. */
async function measure({ call, times = 1 }, cache, client) {
  let best = Infinity;
  for (let round = 0; round < ROUNDS; round++) {
    await cache.clear();
    const start = process.cpuUsage();
    const caller = async () => {
      for (let count = 0; count < (CALLS * times) / CALLERS; count++) await call(cache, client);
    };
    await Promise.all(Array.from({ length: CALLERS }, caller));
    const { user, system } = process.cpuUsage(start);
    best = Math.min(best, (user + system) / (CALLS * times));
  }
  return best;
}

async function measureAll(connection, client, { track, redis }, best) {
  const feed = track
    ? [CacheGuardPostgresModule.register({ connection, install: true, track, pollInterval: '1h' })]
    : [];
  const imports = [CacheGuardModule.forRoot(redis && { redis, namespace: 'bench', redisTimeout: '5s' }), ...feed];
  const app = await NestFactory.createApplicationContext({ module: class {}, imports }, { logger: ['warn'] });
  const cache = app.get(CacheGuardService);
  for (const [name, subject] of Object.entries(SUBJECTS)) {
    best[name] = Math.min(best[name] ?? Infinity, await measure(subject, cache, client));
  }
  if (cache.stats().unstorable.untracked > 0) throw new Error('A load was not tracked.');
  await app.close();
}

const [server, redisProcess] = await Promise.all([PostgresServer.start(), RedisProcess.start()]);
const client = new pg.Client(server.url);
try {
  await client.connect();
  await client.query(TABLES);
  for (const text of [BY_ID, JOIN]) results.set(text, await client.query(text, [1]));
  const rows = [];
  for (const redis of [undefined, redisProcess.url]) {
    // They take turns, so that a busy moment does not fall on one side alone.
    const [without, tracked] = [{}, {}];
    for (let turn = 0; turn < TURNS; turn++) {
      await measureAll(server.url, client, { track: false, redis }, without);
      await measureAll(server.url, client, { track: true, redis }, tracked);
    }
    for (const name in SUBJECTS) {
      const figures = [without[name], tracked[name], tracked[name] - without[name]].map((figure) =>
        figure.toFixed(2).replace('-0.00', '0.00'),
      );
      rows.push([redis ? `${name}, with Redis` : name, ...figures]);
    }
  }
  const figures = table(['CPU time, µs', 'Without `track`', 'With', 'Added'], rows);
  console.log(figures);
  if (process.argv.includes('--write')) await writeSection('tracking', [figures], 'node bench/tracking.mjs');
} finally {
  await client.end();
  await Promise.all([server.stop(), redisProcess.stop()]);
}
