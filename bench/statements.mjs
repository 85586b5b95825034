// node bench/statements.mjs, after npm run compile: what the drivers' adapters add to a statement outside a load.
// A round trip varies by far more than that, so each driver's own method is replaced by one that answers at once.
import { EventEmitter } from 'node:events';
import { createRequire } from 'node:module';
import { Cache } from '../dist/esm/core/cache.js';
import { UnitOfWork } from '../dist/esm/core/scope/load-scope.js';
import { CacheGuardModule } from '../dist/esm/index.js';

// The library's own copies, not those that the other benchmarks install here.
const require = createRequire(new URL('../package.json', import.meta.url));
const { NestFactory } = require('@nestjs/core');
const pg = require('pg');
const mysql = require('mysql2');
const sql = require('postgres').default();

const TEXT = 'SELECT "p"."id", "p"."name", "p"."price" FROM "products" "p" WHERE "p"."id" = $1 LIMIT 1';
const TURNS = 8;
const ROUNDS = 10;
const STATEMENTS = 2000;
const rows = Object.assign([], { command: 'SELECT' });

pg.Client.prototype.query = (_text, _values, reply) => (reply ? reply(null, rows) : Promise.resolve(rows));
const pgClient = new pg.Client();

Object.getPrototypeOf(mysql.Connection.prototype).addCommand = (command) => command.onResult(null, rows);
const mysqlClient = Object.assign(Object.create(mysql.Connection.prototype), { stream: new EventEmitter() });

const connection = { id: 1, status: 'I', backend: { pid: 1 } };
Object.getPrototypeOf(sql.unsafe('')).run = function () {
  this.build();
  this.connection = connection;
  this.resolve(rows);
};

const SUBJECTS = {
  'pg, promise': () => pgClient.query(TEXT, []),
  'pg, callback': () => new Promise((resolve) => pgClient.query(TEXT, [], resolve)),
  mysql2: () => new Promise((onResult) => mysqlClient.addCommand({ sql: TEXT, onResult })),
  'postgres.js': () => sql.unsafe(TEXT),
};

/** The nanoseconds of one statement, in the fastest round. */
async function measure(send) {
  let best = Infinity;
  for (let round = 0; round < ROUNDS; round++) {
    const start = performance.now();
    for (let count = 0; count < STATEMENTS; count++) await send();
    best = Math.min(best, ((performance.now() - start) * 1e6) / STATEMENTS);
  }
  return best;
}

/** A disabled cache has no adapters. */
async function measureAll(enabled) {
  const root = { module: class Root {}, imports: [CacheGuardModule.forRoot({ enabled })] };
  const app = await NestFactory.createApplicationContext(root, { logger: false });
  const { scope } = app.get(Cache);
  const times = {};
  for (const [name, send] of Object.entries(SUBJECTS)) times[name] = { job: await measure(send) };
  for (const [name, send] of Object.entries(SUBJECTS)) {
    times[name].request = await scope.enterUnit(new UnitOfWork(), () => measure(send));
    scope.leave();
  }
  await app.close();
  return times;
}

// They take turns, so that a busy moment does not fall on one side alone.
const [without, watched] = [[], []];
for (let turn = 0; turn < TURNS; turn++) {
  without.push(await measureAll(false));
  watched.push(await measureAll(true));
}
const fastest = (turns, name, place) => Math.min(...turns.slice(1).map((times) => times[name][place]));
const added = (name, place) => Math.round(fastest(watched, name, place) - fastest(without, name, place));
console.log('Nanoseconds that the adapter adds to a statement');
console.table(
  Object.fromEntries(
    Object.keys(SUBJECTS).map((name) => [
      name,
      { 'in a job': added(name, 'job'), 'in a POST': added(name, 'request') },
    ]),
  ),
);
