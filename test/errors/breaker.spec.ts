import { afterAll, beforeAll, describe, expect, it } from '@jest/globals';
import { InternalServerErrorException } from '@nestjs/common';
import { createPool } from 'mysql2/promise';
import postgres from 'postgres';
import { MariaDbServer } from '../../tools/mariadb/mariadb-server.js';
import { PostgresServer } from '../../tools/postgres/postgres-server.js';
import { startInstance, type Instance } from '../support/instance.js';
import { poolOf } from './clients/pg.js';

type Query = (sql: string) => Promise<unknown>;

const PG_TIMEOUT = 'SELECT pg_cancel_backend(pg_backend_pid()), pg_sleep(10)';
const TIMEOUTS = {
  pg: PG_TIMEOUT,
  postgres: PG_TIMEOUT,
  mysql2: 'SET STATEMENT max_statement_time = 0.001 FOR SELECT SLEEP(10) FROM seq_1_to_2',
};
const DRIVERS = ['pg', 'postgres', 'mysql2'] as const;

let servers: [PostgresServer, MariaDbServer];
let pools: { end(): Promise<unknown> }[];
let queries: Record<(typeof DRIVERS)[number], Query>;
let instance: Instance;

beforeAll(async () => {
  servers = await Promise.all([PostgresServer.start(), MariaDbServer.start()]);
  const [pg, sql, mysql] = [
    poolOf(servers[0].url),
    postgres(servers[0].url, { backoff: () => 0, onnotice: () => {} }),
    createPool(servers[1].url),
  ];
  pools = [pg, sql, mysql];
  queries = { pg: (text) => pg.query(text), postgres: (text) => sql.unsafe(text), mysql2: (text) => mysql.query(text) };
  instance = await startInstance({ defaults: { breaker: { rollingCountTimeout: '1h' } } });
  instance.cache.watchTransactions(pg);
  instance.cache.watchTransactions(sql);
  instance.cache.watchTransactions(mysql);
  await mysql.query('SELECT 1');
});
afterAll(async () => {
  await instance.close();
  await Promise.allSettled(pools.map((pool) => pool.end()));
  await Promise.all(servers.map((server) => server.stop()));
});

/** The app's catch-all hides the driver's error. */
function hidden(loader: () => Promise<unknown>) {
  return () => loader().catch(() => Promise.reject(new InternalServerErrorException()));
}

let lastId = 0;
const load = (name: string, loader: () => Promise<unknown>) => instance.cache.getOrLoad(`${name}:${++lastId}`, loader);
const hasOpened = (name: string) => instance.events.some((event) => event.type === 'breaker' && event.name === name);

async function failTen(name: string, loader: () => Promise<unknown>) {
  for (let count = 0; count < 10; count++) await load(name, loader).catch(() => undefined);
}

describe.each(DRIVERS)('the breaker on %s', (driver) => {
  const query = (sql: string) => queries[driver](sql).then(() => 'ok');
  const unknownId = () => query('SELECT 1').then(() => Promise.reject(new Error('No such row')));

  it.each<[string, () => Promise<unknown>]>([
    ['an unknown id', unknownId],
    ['a bad query', hidden(() => query('SELECT 1 LIMIT abc'))],
    ['a nested load', () => load(`${driver} inner`, unknownId)],
  ])('stays closed for %s, although no load has succeeded yet', async (kind, bad) => {
    const name = `${driver} ${kind}`;
    await failTen(name, bad);
    expect([hasOpened(name), await load(name, () => query('SELECT 1'))]).toEqual([false, 'ok']);
  });

  it('opens for hidden timeouts, although other statements are answered', async () => {
    const name = `${driver} slow`;
    await load(name, () => query('SELECT 1'));
    await failTen(
      name,
      hidden(() => query(TIMEOUTS[driver]).finally(() => query('SELECT 1'))),
    );
    expect(hasOpened(name)).toBe(true);
  });
});

it('opens at once for a dead database whose errors the app hides', async () => {
  for (const driver of DRIVERS) await load(`${driver} dead`, () => queries[driver]('SELECT 1').then(() => 'ok'));
  await Promise.all(servers.map((server) => server.kill()));
  for (const driver of DRIVERS)
    await failTen(
      `${driver} dead`,
      hidden(() => queries[driver]('SELECT 1')),
    );
  expect(DRIVERS.filter((driver) => !hasOpened(`${driver} dead`))).toEqual([]);
});
