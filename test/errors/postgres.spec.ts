import { afterAll, beforeAll, describe, expect, it } from '@jest/globals';
import pg from 'pg';
import { PostgresServer } from '../../tools/postgres/postgres-server.js';
import type { Attempt } from './client.js';
import { connectDrizzle } from './clients/drizzle.js';
import { CREATE_ITEMS } from './clients/items.js';
import { connectMikroOrm } from './clients/mikro-orm.js';
import { connectPg } from './clients/pg.js';
import { connectPrisma } from './clients/prisma.js';
import { connectSequelize } from './clients/sequelize.js';
import { connectTypeOrm } from './clients/typeorm.js';
import { errorsOf, whileKilled } from './suite.js';
import { expectClass, thrownBy } from './thrown.js';

let server: PostgresServer;

async function inSession<T>(work: (session: pg.Client) => Promise<T>, url = server.url): Promise<T> {
  const session = new pg.Client(url).on('error', () => undefined);
  await session.connect();
  return work(session).finally(() => session.end());
}

beforeAll(async () => {
  server = await PostgresServer.start(['deadlock_timeout=10ms']);
  await inSession((session) =>
    session.query([...CREATE_ITEMS, 'CREATE ROLE crowded LOGIN CONNECTION LIMIT 0'].join(';')),
  );
});
afterAll(() => server.stop());

describe.each([
  ['pg', connectPg, false],
  ['Drizzle', connectDrizzle, false],
  ['TypeORM', connectTypeOrm, true],
  ['Prisma', connectPrisma, true],
  ['MikroORM', connectMikroOrm, true],
  ['Sequelize', connectSequelize, true],
])('%s on PostgreSQL', (_name, connect, throwsNotFound) => {
  const client = errorsOf({
    connect: () => connect(server.url),
    whileDown: (work) => whileKilled(server, work),
    throwsNotFound,
  });
  const raw =
    (sql: string): Attempt =>
    () =>
      client().query(sql);

  it('knows bad values in raw queries', () =>
    expectClass('client-error', {
      number: raw("SELECT 'x'::integer"),
      range: raw('SELECT 99999999999::integer'),
      date: raw("SELECT '2020-13-45'::date"),
      'no rows in a function': raw('DO $$ DECLARE n int; BEGIN SELECT 1 INTO STRICT n WHERE false; END $$'),
    }));

  it("takes the app's faults for failures", () => expectClass('failure', { ...client().failures }));

  it('knows bad queries', () =>
    expectClass('bad-query', {
      'missing table': raw('SELECT * FROM nothing'),
      'missing column': raw('SELECT nothing FROM items'),
      syntax: raw('SELEC 1'),
    }));

  it('knows trouble', () =>
    expectClass('trouble', {
      cancelled: raw('SELECT pg_cancel_backend(pg_backend_pid()), pg_sleep(10)::text'),
      'too many connections': async () => {
        const crowded = await connect(server.url.replace('postgres@', 'crowded@'));
        await crowded.find('1').finally(() => crowded.close());
      },
      shutdown: raw('SELECT pg_terminate_backend(pg_backend_pid()), pg_sleep(10)::text'),
    }));
});

describe("PostgreSQL's sessions", () => {
  async function expectFailure(code: string, attempt: Attempt): Promise<void> {
    const error = await thrownBy(attempt);
    expect(error.code).toBe(code);
    await expectClass('trouble', { [code]: () => Promise.reject(error) });
  }

  it('fail in a deadlock', () =>
    expectFailure('40P01', () =>
      inSession((first) =>
        inSession(async (second) => {
          const lock = (session: pg.Client, id: number): Promise<unknown> =>
            session.query(`BEGIN; SELECT pg_advisory_xact_lock(${id})`);
          await Promise.all([lock(first, 1), lock(second, 2)]);
          await Promise.all([lock(first, 2), lock(second, 1)]);
        }),
      ),
    ));

  it('fail by a timeout', () =>
    expectFailure('57014', () =>
      inSession((session) => session.query('SELECT pg_sleep(10)'), `${server.url}?statement_timeout=20`),
    ));

  it("fail by a bad setting, although it has a bad value's code", () =>
    expectFailure('22023', () => inSession(async () => undefined, `${server.url}?options=-c%20work_mem%3Dx`)));
});
