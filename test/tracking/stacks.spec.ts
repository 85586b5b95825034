import { afterAll, beforeAll, describe, expect, it, jest } from '@jest/globals';
import { Controller, Post, type INestApplication } from '@nestjs/common';
import type { CacheGuardService } from 'nestjs-cache-guard';
import { CacheGuardPostgresModule, CacheGuardPostgresService } from 'nestjs-cache-guard/postgres';
import pg from 'pg';
import { PostgresWatcher } from '../../libs/cache-guard/src/postgres/watcher.js';
import { PgBouncer } from '../../tools/postgres/pgbouncer.js';
import { PostgresServer } from '../../tools/postgres/postgres-server.js';
import { RedisProcess } from '../../tools/redis/redis-process.js';
import { compile, gate } from '../nest/harness.js';
import { NO_POLLING } from '../postgres/shop.js';
import { untilConnected } from '../support/instance.js';
import { connectKnex, connectKysely } from './stacks/builders.js';
import { connectPg, connectPostgresJs } from './stacks/drivers.js';
import { connectDrizzle } from './stacks/drizzle.js';
import { connectMikroOrm } from './stacks/mikro-orm.js';
import { connectPrisma } from './stacks/prisma.js';
import { connectSequelize } from './stacks/sequelize.js';
import type { Stack } from './stacks/stack.js';
import { connectTypeOrm } from './stacks/typeorm.js';

const STACKS: Record<string, (url: string) => Promise<Stack>> = {
  TypeORM: connectTypeOrm,
  'TypeORM with lazy relations': (url) => connectTypeOrm(url, true),
  'Prisma that no provider holds': (url) => connectPrisma(url, 'none'),
  Prisma: connectPrisma,
  'Prisma with $extends': (url) => connectPrisma(url, 'extended'),
  Drizzle: connectDrizzle,
  'Drizzle on postgres.js': (url) => connectDrizzle(url, 'postgres'),
  MikroORM: connectMikroOrm,
  Sequelize: connectSequelize,
  Knex: connectKnex,
  Kysely: connectKysely,
  pg: connectPg,
  'pg through PgBouncer': (url) => connectPg(url.replace(`:${server.port}/`, `:${bouncer.port}/`)),
  'postgres.js': connectPostgresJs,
};

const TABLES = `
  CREATE TABLE authors (id integer PRIMARY KEY, name text NOT NULL);
  CREATE TABLE books (id integer PRIMARY KEY, author_id integer NOT NULL REFERENCES authors, title text NOT NULL);
  CREATE INDEX ON books (author_id)`;
const ROWS = `
  DELETE FROM books; DELETE FROM authors;
  INSERT INTO authors SELECT id, 'Author ' || id FROM generate_series(1, 11) id;
  INSERT INTO books SELECT id, (id + 1) / 2, 'Book ' || id FROM generate_series(1, 20) id`;
/** The last has no row, and the one before it no books. */
const IDS = Array.from({ length: 12 }, (_, index) => index + 1);

/** Each change, with the ids whose answer it alters. */
const CHANGES: [what: string, sql: string, ids: number[]][] = [
  ['a changed row', `UPDATE authors SET name = 'Ann' WHERE id = 3`, [3]],
  ['a changed related row', `UPDATE books SET title = 'Emma' WHERE id = 8`, [4]],
  ['a first related row', `INSERT INTO books VALUES (21, 11, 'Ulysses')`, [11]],
  ['a related row that moves', 'UPDATE books SET author_id = 6 WHERE id = 9', [5, 6]],
  ['a deleted related row', 'DELETE FROM books WHERE id = 14', [7]],
  ['a row that was missing', `INSERT INTO authors VALUES (12, 'Bob')`, [12]],
];

let server: PostgresServer;
let bouncer: PgBouncer;
let redis: RedisProcess;
let sql: pg.Client;
beforeAll(async () => {
  [server, redis] = await Promise.all([PostgresServer.start(), RedisProcess.start()]);
  bouncer = await PgBouncer.start(server.port, 'postgres');
  await (sql = new pg.Client(server.url)).connect();
  await sql.query(TABLES);
}, 120_000);
afterAll(async () => {
  await sql.end();
  await Promise.all([bouncer.stop(), server.stop(), redis.stop()]);
});

async function truth(): Promise<string[]> {
  const { rows } = await sql.query(`SELECT concat(name, ': ', string_agg(title, ',' ORDER BY title)) AS text
    FROM authors LEFT JOIN books ON author_id = authors.id GROUP BY authors.id ORDER BY authors.id`);
  return IDS.map((id) => rows[id - 1]?.text ?? 'nobody');
}

describe.each(Object.keys(STACKS))('tracking on %s', (name) => {
  let stack: Stack;
  let app: INestApplication;
  let cache: CacheGuardService;
  let logs: string[];
  let onPost: () => Promise<unknown>;

  @Controller()
  class Routes {
    @Post()
    post() {
      return onPost();
    }
  }

  beforeAll(async () => {
    await sql.query(ROWS);
    stack = await STACKS[name]!(server.url);
    const built = await compile({
      imports: [
        CacheGuardPostgresModule.register({ connection: server.url, install: true, track: true, ...NO_POLLING }),
      ],
      options: { namespace: 'stacks', redis: redis.url },
      controllers: [Routes],
      providers: [{ provide: 'client', useValue: stack.client ?? {} }],
    });
    ({ cache, logs } = built);
    await (app = built.module.createNestApplication()).listen(0, '127.0.0.1');
    await untilConnected(cache);
  });
  afterAll(async () => {
    await app.close();
    await stack.close();
  });

  async function find(way: string, id: number): Promise<string> {
    const author = await stack.reads[way]!(id);
    return author ? `${author.name}: ${Array.from(author.books, ({ title }) => title).sort()}` : 'nobody';
  }

  const read = (way: string, id: number, load = () => find(way, id)) =>
    cache.getOrLoad(`${way}:${name}:${id}`, load, { concurrency: IDS.length });
  const ways = () => Object.keys(stack.reads);

  /** Reads every author in every way, and gives the ids that each way had to load. */
  async function reloads(): Promise<Record<string, number[]>> {
    const loaded = Object.fromEntries(ways().map((way) => [way, [] as number[]]));
    const readAll = (way: string) =>
      Promise.all(IDS.map((id) => read(way, id, () => (loaded[way]!.push(id), find(way, id)))));
    const [expected, ...answers] = await Promise.all([truth(), ...ways().map(readAll)]);
    expect(answers).toEqual(ways().map(() => expected));
    return loaded;
  }

  it('stores each of many loads that begin in one tick, beside a caller outside any load', async () => {
    for (const way of ways()) {
      const start = gate();
      let waiting = 0;
      const outsider = start.opened.then(() => find(way, 1));
      const load = (id: number) => async () => {
        if (++waiting === IDS.length) start.open();
        await start.opened;
        return find(way, id);
      };
      await Promise.all([outsider, ...IDS.map((id) => read(way, id, load(id)))]);
    }
    expect(logs).toEqual([]);
    expect(Object.values(await reloads()).flat()).toEqual([]);
  });

  it.each(CHANGES)('reloads only what shows %s', async (_what, change, ids) => {
    await reloads();
    await sql.query(change);
    await app.get(CacheGuardPostgresService).sync();
    const loaded = await reloads();
    // A new author may move every page.
    const checked = ways().filter((way) => !(change.includes('INTO authors') && way.startsWith('a page')));
    const each = (idsOf: (way: string) => number[]) => Object.fromEntries(checked.map((way) => [way, idsOf(way)]));
    expect(each((way) => loaded[way]!.sort())).toEqual(each(() => ids));
    expect(logs).toEqual([]);
  });

  it('keeps nobody waiting after reads outside a load', async () => {
    await reloads();
    const sync = jest.spyOn(app.get(PostgresWatcher), 'trySync');
    for (const way of ways()) await find(way, 2).then(() => read(way, 2));
    expect(sync).not.toHaveBeenCalled();
  });

  it.each(['a job', 'a request'])('reads its own write in %s, also after a transaction', async (place) => {
    const names: string[] = [];
    const write = (to: string, transaction?: object) => stack.rename(1, `${to} in ${place}`, transaction);
    onPost = async () => {
      for (const step of [() => write('Alone'), () => stack.transaction((handle) => write('Committed', handle))]) {
        await read(ways()[0]!, 1);
        await step();
        names.push((await read(ways()[0]!, 1)).split(':')[0]!);
      }
    };
    await (place === 'a job' ? onPost() : fetch(await app.getUrl(), { method: 'POST' }));
    expect(names).toEqual([`Alone in ${place}`, `Committed in ${place}`]);
  });
});
