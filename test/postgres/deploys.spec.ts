import { resolve } from 'node:path';
import { beforeAll, describe, expect, it } from '@jest/globals';
import { Test } from '@nestjs/testing';
import * as present from 'nestjs-cache-guard/postgres';
import { importRelease, RELEASES, type Library } from '../release/releases.js';
import { untilConnected } from '../support/instance.js';
import { until } from '../support/until.js';
import { NO_POLLING, PRODUCTS, useShop } from './shop.js';

const shop = useShop();
const migration = (options: object) => present.migrationSql({ namespace: shop.namespace, ...options });
const reprice = (price: number) => shop.sql('UPDATE products SET price = $1 WHERE id = 1', [price]);
const functions = (prefix: string) => shop.sql('SELECT FROM pg_proc WHERE starts_with(proname, $1)', [prefix]);

const FIRST = { tables: { products: PRODUCTS } };
const SECOND = {
  tables: {
    products: { columns: ['id', 'price'], tags: (row: any) => [`product:${row.id}`, `costs:${row.price}`] },
    categories: { columns: ['id'], tags: (row: any) => `shelf:${row.id}` },
  },
};
const WRITE = 'UPDATE products SET price = 101 WHERE id = 1; INSERT INTO categories VALUES (3)';
const OF_FIRST = ['category:1', 'product:1'];
const OF_BOTH = ['category:1', 'costs:100', 'costs:101', 'product:1', 'shelf:3'];

describe('two releases', () => {
  it.each([
    ['install', true],
    ['migrations', false],
  ])('each get their tags with %s, whichever starts last or relays first', async (_, install) => {
    if (!install) for (const options of [FIRST, SECOND]) await shop.sql(migration(options).up);
    const second = await shop.start({ ...NO_POLLING, ...SECOND, install });
    const first = await shop.start({ ...NO_POLLING, ...FIRST, install });
    await shop.sql(WRITE);
    expect(await first.invalidated()).toEqual(OF_FIRST);
    expect(await second.invalidated()).toEqual(OF_BOTH);
    expect([...first.logs, ...second.logs]).toEqual([]);
  });

  it('are told apart though their functions read the same, and equal ones send a change once', async () => {
    const start = (tag: string) =>
      shop.start({ ...NO_POLLING, tables: { products: { columns: ['id'], tags: (row) => `${tag}:${row.id}` } } });
    const [a, b, c] = [await start('old'), await start('old'), await start('new')];
    await reprice(101);
    expect(await a.invalidated()).toEqual(['old:1']);
    await b.service.sync();
    expect(await a.invalidated()).toEqual([]);
    expect(await c.invalidated()).toEqual(['new:1', 'old:1']);
    expect(await a.invalidated()).toEqual(['new:1']);
  });

  it('share one invalidation for a tracked table', async () => {
    const a = await shop.start({ ...NO_POLLING, track: true, tables: {} });
    const b = await shop.start({ ...NO_POLLING, track: ['products'], tables: {} });
    await a.invalidated();
    await reprice(101);
    expect(await a.invalidated()).toContain('pg:public.products:update:price');
    await b.service.sync();
    expect(await a.invalidated()).toEqual([]);
  });

  it('each go by their own ignore', async () => {
    const first = await shop.start({ ...NO_POLLING, ...FIRST });
    const second = await shop.start({ ...NO_POLLING, tables: { products: { ...PRODUCTS, ignore: ['secret'] } } });
    await shop.sql(`UPDATE products SET secret = '' WHERE id = 1`);
    expect([await second.invalidated(), await first.invalidated()]).toEqual([[], OF_FIRST]);
  });

  it('can be migrated back one by one', async () => {
    for (const options of [FIRST, SECOND]) await shop.sql(migration(options).up);
    await shop.sql(migration(SECOND).down);
    const first = await shop.start({ ...NO_POLLING, ...FIRST, install: false });
    await shop.sql(WRITE);
    expect([await first.invalidated(), (await shop.records()).length]).toEqual([OF_FIRST, 1]);
    await first.module.close();
    await shop.sql(migration(FIRST).down);
    expect(await functions('cache_guard')).toEqual([]);
  });

  it('can be migrated back while the later one still runs', async () => {
    for (const options of [FIRST, SECOND]) await shop.sql(migration(options).up);
    const second = await shop.start({ ...NO_POLLING, ...SECOND, install: false });
    await shop.sql(migration(SECOND).down);
    await shop.sql(WRITE);
    expect(await second.invalidated()).toEqual(['costs:100', 'costs:101', 'product:1', 'shelf:3']);
    await second.module.close();
    await shop.sql(migration(FIRST).down);
    expect(await functions('cache_guard')).toEqual([]);
  });

  it.each([
    ['still runs', {}],
    ['has just stopped', NO_POLLING],
  ])('keep the cache when the later one adds a column, and the earlier one %s', async (_, options) => {
    const first = await shop.start({ ...options, ...FIRST });
    await first.price(2);
    await reprice(101);
    await first.service.sync();
    if (options === NO_POLLING) await first.module.close();
    const second = await shop.start({ ...NO_POLLING, ...SECOND });
    expect([await second.cache.get('price:2'), second.logs]).toEqual([200, []]);
  });

  it('leave what one needs until it has not run for a week', async () => {
    await shop.sql(migration(SECOND).up);
    await (await shop.start({ ...SECOND, install: false })).module.close();
    const age = async (table: string) =>
      shop.sql(`UPDATE ${(await shop.changes()).replace(/changes$/, table)} SET at = at - interval '8 days'`);
    const triggers = () =>
      shop.sql(`SELECT FROM pg_trigger WHERE tgrelid = 'categories'::regclass AND NOT tgisinternal`);
    await age('needs');
    await shop.sql(migration(FIRST).up);
    expect(await triggers()).toHaveLength(2);
    await age('state');
    // This one has no migration of its own, and lives on the triggers of the second.
    const third = await shop.start({ tables: { categories: SECOND.tables.categories }, install: false });
    await third.module.close();
    await shop.sql(migration(FIRST).up);
    expect(await triggers()).toHaveLength(2);
    await age('state');
    await shop.sql(migration(FIRST).up);
    expect(await triggers()).toHaveLength(0);
  });

  // One test, since each case waits for records to be removed.
  it('lose nothing while they are stopped or frozen, whether the records wait for them or not', async () => {
    const stopped = await shop.start(SECOND);
    await stopped.cache.set('shelf', 1, { tags: ['shelf:3'] });
    await stopped.cache.set('other shelf', 1, { tags: ['shelf:4'] });
    await stopped.module.close();
    const shelves = (tag: string) => ({
      tables: { categories: { columns: ['id'], tags: (row: any) => tag + row.id } },
    });
    const frozen = await shop.start({ ...NO_POLLING, ...shelves('new:') });
    await shop.start(shelves('old:'));
    await shop.start(FIRST);
    await shop.start(SECOND, { options: { redis: undefined } });
    await shop.sql(WRITE);
    const state = (await shop.changes()).replace(/changes$/, 'state');
    const checkpoints = async () =>
      JSON.stringify(await shop.sql(`SELECT max(at) FROM ${state} WHERE value ->> 'subject' ~ 'products'`));
    // The others have twice had the chance to remove the records.
    for (let round = 0; round < 2; round++) {
      const before = await checkpoints();
      await reprice(102 + round);
      await until(async () => (await checkpoints()) !== before);
    }
    expect(await frozen.invalidated()).toContain('new:3');
    await frozen.module.close();
    const back = await shop.start({ ...NO_POLLING, ...SECOND });
    expect([await back.cache.get('shelf'), await back.cache.get('other shelf')]).toEqual([undefined, 1]);

    await back.module.close();
    await shop.sql(`INSERT INTO categories VALUES (4); UPDATE ${state} SET at = at - interval '11 minutes'`);
    await until(async () => (await shop.records()).length === 0, 25_000);
    expect(await (await shop.start({ ...NO_POLLING, ...SECOND })).cache.get('other shelf')).toBeUndefined();
  }, 90_000);
});

it('a new instance does not repeat the clear of one that ran alone', async () => {
  const a = await shop.start(NO_POLLING);
  await shop.sql('TRUNCATE products');
  expect(await a.invalidated()).toBe('everything');
  await a.cache.set('loaded since', 1);
  const b = await shop.start(NO_POLLING);
  expect(await b.cache.get('loaded since')).toBe(1);
});

it('an instance without Redis leaves a change for those that have it', async () => {
  const [a, lone] = [await shop.start(NO_POLLING), await shop.start(NO_POLLING, { options: { redis: undefined } })];
  await reprice(101);
  expect([await lone.invalidated(), await a.invalidated()]).toEqual([OF_FIRST, OF_FIRST]);
});

describe('release 0.2.0', () => {
  const release = RELEASES.find(({ version }) => version === '0.2.0')!;
  let old: Library & typeof present;
  beforeAll(async () => {
    const main = await importRelease(release);
    old = {
      ...main,
      ...(await import(resolve(`build/release-${release.commit}/dist/esm/integrations/postgres/index.js`))),
    };
  }, 120_000);

  async function startOld(install: boolean) {
    const module = await Test.createTestingModule({
      imports: [
        old.CacheGuardModule.forRoot({ namespace: shop.namespace, redis: shop.redis.url, redisTimeout: '5s' }),
        old.CacheGuardPostgresModule.register({ connection: shop.url(), install, ...NO_POLLING, ...FIRST }),
      ],
    }).compile();
    shop.onEnd(() => module.close());
    await module.init();
    const cache = module.get(old.CacheGuardService);
    await untilConnected(cache);
    return { module, cache, sync: () => module.get(old.CacheGuardPostgresService).sync() };
  }
  const oldRecords = async () => shop.sql(`SELECT FROM ${(await shop.changes()).replace('guard2', 'guard')}`);

  it.each([
    ['install', { install: true }],
    ['no new migration', { install: false }],
  ])('hands over what it has recorded, and keeps its other entries, with %s', async (_, options) => {
    const before = await startOld(true);
    for (const id of [1, 2, 3]) await before.cache.set(`price:${id}`, 0, { tags: [`product:${id}`] });
    await before.module.close();
    await shop.sql('UPDATE products SET price = 101 WHERE id = 1; DELETE FROM products WHERE id = 2');
    const a = await shop.start({ ...NO_POLLING, ...options });
    expect(await Promise.all([1, 2, 3].map(a.price))).toEqual([101, 'none', 0]);
    await reprice(102);
    expect(await a.invalidated()).toEqual(OF_FIRST);
  });

  it('has its records read once, though the server crashes', async () => {
    await shop.sql(old.migrationSql({ namespace: shop.namespace, ...FIRST }).up);
    const a = await shop.start({ ...NO_POLLING, install: false });
    await reprice(101);
    expect(await a.invalidated()).toEqual(OF_FIRST);
    await a.invalidated();
    await shop.postgres.restart();
    await until(() => shop.sql('UPDATE products SET price = 201 WHERE id = 2'));
    expect(await until(a.invalidated)).toEqual(['category:2', 'product:2']);
  });

  it('keeps working beside this release and can restart, and its records are removed once it has gone', async () => {
    const running = await startOld(true);
    const a = await shop.start({ ...NO_POLLING, ...SECOND, track: true });
    await Promise.all([startOld(false), startOld(true)].map(async (each) => (await each).module.close()));
    await running.cache.set('list', 1, { tags: ['category:1'] });
    await shop.sql(WRITE);
    await running.sync();
    expect(await running.cache.get('list')).toBeUndefined();
    expect(await a.invalidated()).toEqual(expect.arrayContaining([...OF_BOTH, 'pg:public.categories:insert']));
    await running.module.close();
    await a.module.close();
    await reprice(102);
    // Its triggers also go on recording a table that no later release lists.
    await shop.sql(`INSERT INTO ${(await shop.changes()).replace('guard2', 'guard')} (source, operation, size, recorded_at)
      VALUES ('"unlisted"', 'TRUNCATE', 1, now() - interval '11 minutes')`);
    await shop.start({ ...SECOND, track: true });
    await until(async () => (await oldRecords()).length === 0, 25_000);
  }, 60_000);

  it('shares entries and invalidations with 0.1.0 and this release, all running at once', async () => {
    // 0.1.0 has no Postgres module, so it hears of rows through Redis.
    const { CacheGuardModule, CacheGuardService } = await importRelease(RELEASES[0]!);
    const module = await Test.createTestingModule({
      imports: [CacheGuardModule.forRoot({ namespace: shop.namespace, redis: shop.redis.url, redisTimeout: '5s' })],
    }).compile();
    shop.onEnd(() => module.close());
    await module.init();
    const first = module.get(CacheGuardService);
    await untilConnected(first);
    const second = await startOld(true);
    const caches = [first, second.cache];
    const value = { name: 'é', added: new Date(1e12), sizes: new Map([[1n, new Set(['S'])]]) };
    const everywhere = (key: string, expected: unknown) =>
      until(async () => {
        for (const cache of caches) expect(await cache.get(key)).toEqual(expected);
        return true;
      });

    // Stored before this release first starts and installs its triggers.
    for (const [i, cache] of caches.entries()) await cache.set(`kept:${i}`, value, { tags: ['product:2'] });
    const third = await shop.start({ ...NO_POLLING, track: true });
    caches.push(third.cache);

    const invalidations = [
      ...caches.flatMap((cache) => [(key: string) => cache.delete(key), () => cache.invalidateTags(['product:1'])]),
      ...[second.sync, () => third.service.sync()].map((sync) => async () => {
        await shop.sql('UPDATE products SET price = price + 1 WHERE id = 1');
        await sync();
      }),
    ];
    for (const [i, invalidate] of invalidations.entries()) {
      for (const [j, writer] of caches.entries()) {
        const key = `price:${i}:${j}`;
        await writer.set(key, value, { tags: ['product:1'] });
        await everywhere(key, value);
        await invalidate(key);
        await everywhere(key, undefined);
      }
    }
    for (const key of ['kept:0', 'kept:1']) await everywhere(key, value);
  }, 120_000);

  it('is left by a role that may not install, once the migration has run, and is there again after its down', async () => {
    await shop.sql(old.migrationSql({ namespace: shop.namespace, ...FIRST }).up);
    await shop.sql('GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO other');
    const other = { connection: shop.url('other'), install: false };
    await expect(shop.start({ ...other, ...SECOND })).rejects.toThrow('are not installed');
    const a = await shop.start(other);
    expect(a.logs).toEqual([expect.stringContaining('those of release 0.2.0')]);
    await shop.sql(migration(FIRST).up);
    await until(
      async () => (await shop.sql(`SELECT FROM ${(await shop.changes()).replace(/changes$/, 'state')}`)).length > 1,
    );
    await a.price(1);
    await shop.sql('ALTER TABLE products ALTER price TYPE integer USING price + 1');
    await until(async () => (await a.price(1)) === 101);
    await shop.sql(migration(FIRST).down);
    expect(await functions('cache_guard2')).toEqual([]);
    await until(() => a.logs.filter((line) => line.includes('those of release 0.2.0')).length === 2);
    await until(() => a.service.stats().state === 'up');
    await a.price(1);
    await reprice(102);
    await until(async () => (await a.price(1)) === 102);
    await a.module.close();
    await (await startOld(false)).module.close();
    await shop.sql(migration(FIRST).down);
    expect(await functions('cache_guard')).toEqual([]);
  });
});
