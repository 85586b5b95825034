import { afterEach, describe, expect, it, jest } from '@jest/globals';
import { migrationSql } from 'nestjs-cache-guard/postgres';
import { ChangeLog } from '../../libs/cache-guard/src/postgres/relay/change-log.js';
import { until } from '../support/until.js';
import { NO_POLLING, PRODUCTS, useShop } from './shop.js';

const shop = useShop();
const reprice = (price: number) => shop.sql('UPDATE products SET price = $1 WHERE id = 1', [price]);
const untilBack = () => until(() => shop.sql('SELECT').then(() => true));
afterEach(() => void jest.restoreAllMocks());

/** Without `install`, so that the instance commits nothing that would flush the WAL. */
async function start(connection = shop.url()) {
  const instance = await shop.start({ ...NO_POLLING, install: false, connection });
  return { ...instance, caughtUp: () => until(() => instance.service.sync().then(() => true)) };
}

/** An instance that has relayed 2,000 records, and has both prices in its cache. */
async function startWithHistory(connection?: string) {
  await shop.sql(migrationSql({ namespace: shop.namespace, tables: { products: PRODUCTS } }).up);
  const instance = await start(connection);
  await shop.sql('INSERT INTO products SELECT generate_series(3, 2002), 1');
  await instance.caughtUp();
  await instance.cache.set('price:1', 100, { tags: ['product:1'] });
  await instance.cache.set('price:2', 200, { tags: ['product:2'] });
  return instance;
}

/** Counts the changes to rows that any instance reads from now on. */
function countReads() {
  const { results } = jest.spyOn(ChangeLog.prototype, 'since').mock;
  return async () => {
    const scans = await Promise.all(results.map(({ value }: any) => value.catch(() => ({ records: [] }))));
    return scans.flatMap(({ records }) => records).filter(([, source]) => source?.includes('products')).length;
  };
}

describe('records that were relayed are not read again', () => {
  it('after a crash of the server', async () => {
    const a = await startWithHistory();
    const reads = countReads();
    await reprice(101);
    await shop.postgres.restart();
    await a.caughtUp();
    expect([await reads(), await a.cache.get('price:1'), await a.cache.get('price:2')]).toEqual([1, undefined, 200]);
  });

  it.each([
    ['', () => {}],
    [' and of the server', () => shop.postgres.restart().then(untilBack)],
  ])('after a crash of every instance%s', async (_, andThen) => {
    const link = await shop.link('postgres');
    const a = await startWithHistory(link.url);
    link.cut();
    await a.module.close();
    await reprice(101);
    await andThen();
    const reads = countReads();
    const b = await start();
    expect([await reads(), await b.cache.get('price:1'), await b.cache.get('price:2')]).toEqual([1, undefined, 200]);
  });

  it.each(['runs on', 'starts'])('after a failover to a lagging replica, by an instance that %s', async (how) => {
    const link = await shop.link('postgres');
    const a = await startWithHistory(link.url);
    // Flushes the checkpoint.
    await shop.sql('INSERT INTO categories VALUES (3)');
    const replica = await shop.postgres.startReplica(0);
    shop.onEnd(() => replica.stop());
    await (await shop.connect(replica.url)).query('SELECT pg_promote()');
    await reprice(101);
    await a.caughtUp();
    expect(await a.price(1)).toBe(101);
    if (how === 'starts') await a.module.close();
    const reads = countReads();
    link.leadTo(replica.port);
    const b = how === 'starts' ? await start(link.url) : a;
    await b.caughtUp();
    expect([await reads(), await b.cache.get('price:1')]).toEqual([0, undefined]);
  });
});

const nextId = async () => Number((await shop.sql('SELECT pg_snapshot_xmax(pg_current_snapshot()) AS id'))[0].id);
const useIds = (count: number) => shop.sql('BEGIN; SELECT pg_current_xact_id(); ROLLBACK;'.repeat(count));

/** Crashes the server so that it forgets all that `work` has done. */
async function loseInCrash(work: () => Promise<unknown>, andThen: () => Promise<void>) {
  const admin = await shop.connect(shop.postgres.url);
  const ended = new Promise((resolve) => admin.once('end', resolve));
  const [{ pid }] = (await admin.query(`SELECT pid FROM pg_stat_activity WHERE backend_type = 'walwriter'`)).rows;
  await admin.query('CHECKPOINT');
  process.kill(pid, 'SIGSTOP');
  const before = await work()
    .then(nextId)
    .finally(() => process.kill(pid, 'SIGKILL'));
  await ended;
  await untilBack();
  await andThen();
  await untilBack();
  expect(await nextId()).toBeLessThan(before - 10);
}

const forgetCheckpoints = async () =>
  shop.sql(`DELETE FROM ${(await shop.changes()).replace(/changes$/, 'state')} WHERE name ~ '^reader'`);

async function removeRecords(log: ChangeLog) {
  await forgetCheckpoints();
  await until(() => log.now().then(async (now) => !(await log.prune(now))));
  expect(await shop.records()).toEqual([]);
}

describe.each([
  ['one of its processes', async () => {}],
  ['the whole server', () => shop.postgres.restart()],
])('when PostgreSQL gives out transaction ids again, after a crash of %s', (_, andThen) => {
  it('a change that has such an id is invalidated, and nothing else', async () => {
    const a = await startWithHistory();
    await loseInCrash(() => useIds(20).then(a.caughtUp), andThen);
    const reads = countReads();
    await reprice(101);
    await useIds(40);
    await a.caughtUp();
    expect([await reads(), await a.cache.get('price:1'), await a.cache.get('price:2')]).toEqual([1, undefined, 200]);
  });

  it('its record is not removed as one that was read before the crash', async () => {
    const a = await startWithHistory();
    const since = jest.spyOn(ChangeLog.prototype, 'since');
    await loseInCrash(() => useIds(20).then(a.caughtUp), andThen);
    await reprice(101);
    await forgetCheckpoints();
    const { position } = await (since.mock.results.at(-1)!.value as any);
    await (since.mock.contexts[0] as ChangeLog).prune(position);
    expect(await shop.records()).toEqual([expect.objectContaining({ operation: 'UPDATE' })]);
  });

  it('the value of an asynchronous commit that was lost leaves the cache', async () => {
    const a = await startWithHistory();
    await loseInCrash(async () => {
      await useIds(20);
      await shop.sql('SET LOCAL synchronous_commit = off; UPDATE products SET price = 101 WHERE id = 1');
      await a.caughtUp();
      expect(await a.price(1)).toBe(101);
    }, andThen);
    await useIds(40);
    await a.caughtUp();
    expect(await a.price(1)).toBe(100);
  });
});

describe('a crash undoes an asynchronous commit', () => {
  it.each([
    ['that has a lower id than one that lasts', 0, () => {}],
    ['that has a lower id than a record that is removed', 0, removeRecords],
    ['that has too many rows to read', 100_000, () => {}],
  ])('%s', async (_, rows, andThen) => {
    const since = jest.spyOn(ChangeLog.prototype, 'since');
    const a = await startWithHistory();
    const slow = await shop.connect();
    await slow.query(`BEGIN; SET LOCAL synchronous_commit = off; UPDATE products SET price = 101 WHERE id = 1;
      INSERT INTO products SELECT 3000 + generate_series(1, ${rows})`);
    await shop.sql('UPDATE products SET price = 201 WHERE id = 2');
    await a.caughtUp();
    await andThen(since.mock.contexts[0] as ChangeLog);
    await loseInCrash(
      async () => {
        await slow.query('COMMIT');
        await useIds(20).then(a.caughtUp);
        expect(await a.price(1)).toBe(101);
      },
      async () => {},
    );
    await a.caughtUp();
    expect(await a.price(1)).toBe(100);
  });
});

it('a crash that undoes nothing leaves the cache alone, though the last records are removed', async () => {
  const since = jest.spyOn(ChangeLog.prototype, 'since');
  const a = await startWithHistory();
  await removeRecords(since.mock.contexts[0] as ChangeLog);
  await shop.postgres.restart();
  await a.caughtUp();
  expect(await a.cache.get('price:2')).toBe(200);
});

it('a poll on another backend that was there all along looks for no lost commit, as behind PgBouncer', async () => {
  const a = await startWithHistory();
  const since = jest.spyOn(ChangeLog.prototype, 'since');
  await a.caughtUp();
  const { position } = (await since.mock.results[0].value) as any;
  const json = jest.spyOn(a.watcher.connection, 'json');
  await (since.mock.contexts[0] as ChangeLog).since({ ...position, backend: 1 });
  expect(json.mock.calls.filter(([sql]) => sql.includes('AS commits'))).toEqual([]);
});

it('a change whose id was given out again is invalidated, though the clock has been set back', async () => {
  const a = await startWithHistory();
  const since = jest.spyOn(ChangeLog.prototype, 'since');
  await loseInCrash(
    () => useIds(20).then(a.caughtUp),
    async () => {},
  );
  // The last poll now seems to have been an hour ahead.
  ((await since.mock.results.at(-1)!.value) as any).position.at += 3_600_000;
  await reprice(101);
  await useIds(40);
  await a.caughtUp();
  expect(await a.cache.get('price:1')).toBeUndefined();
});

it('an instance notices that it has missed a record whose id was given out again', async () => {
  const a = await startWithHistory();
  const since = jest.spyOn(ChangeLog.prototype, 'since');
  await loseInCrash(
    () => useIds(20).then(a.caughtUp),
    () => shop.postgres.restart(),
  );
  await reprice(101);
  await removeRecords(since.mock.contexts[0] as ChangeLog);
  await a.caughtUp();
  expect(await a.cache.get('price:1')).toBeUndefined();
});
