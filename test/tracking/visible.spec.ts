import { describe, expect, it } from '@jest/globals';
import { Controller, Get } from '@nestjs/common';
import { Cacheable, type CacheGuardEvent } from 'nestjs-cache-guard';
import { Cli, redisFlags } from '../cli/bin.js';
import { serve } from '../nest/harness.js';
import { NO_POLLING, useShop } from '../postgres/shop.js';
import type { Fleet } from '../support/fleet.js';
import { until } from '../support/until.js';

const shop = useShop();
const TRACKED = { tables: undefined, track: { except: ['categories'] }, ...NO_POLLING };
const cli = () =>
  new Cli({ namespace: shop.namespace, atEnd: shop.onEnd } as unknown as Fleet, redisFlags(shop.redis.url));
const cheap = () => shop.sql(`SELECT id, price FROM products WHERE price < 1000 AND secret = 'hush'`);
const categories = () => shop.sql('SELECT id FROM categories');

const ALL_CHEAP = 'public.products, any row: insert, delete, update of price, secret';
const NO_EQUALITY = 'public.products: no equality on an indexed column';
const NOT_TRACKED = 'it reads public.categories, which is not tracked';

/** An instance whose `page` entry is in Redis, and was built from a tracked, a widened and an untracked load. */
async function startWithPage() {
  const app = await shop.start(TRACKED);
  const { cache } = app;
  const page = async () => [await shop.price(1), await cache.getOrLoad('cheap', cheap), await categories()];
  await cache.getOrLoad('page', page, { tags: ['Mine', 'pg:1'] });
  await until(async () => (await cache.inspect('page'))[0]!.inRedis);
  return app;
}
const PAGE = {
  tags: ['Mine', 'pg:1'],
  dependsOn: [ALL_CHEAP, 'public.products, rows by id (2 values): insert, delete, update of id, price'],
  widened: [NO_EQUALITY],
  untracked: [NOT_TRACKED],
};

describe('inspect', () => {
  it('tells of tracked rows apart from the tags, on every instance and in the command', async () => {
    for (const { cache } of [await startWithPage(), await shop.start(TRACKED)])
      expect(await cache.inspect('page')).toMatchObject([PAGE]);
    expect((await cli().json('inspect', 'page')).variants).toMatchObject([PAGE]);
    const text = (await cli().text('inspect', 'page')).replace(/ +/g, ' ');
    expect(text).toContain(`Tags Mine, pg:1\nDepends on ${PAGE.dependsOn.join('\n ')}\n`);
    expect(text).toContain(`Widened ${NO_EQUALITY}\nNot tracked ${NOT_TRACKED}\n`);
    expect(text).not.toContain('hush');
  });

  it('stays short for many rows, and names views, functions and whole tables', async () => {
    await shop.sql(`INSERT INTO products SELECT generate_series(3, 900), 1, 5;
      CREATE VIEW prices AS SELECT id, price FROM products;
      CREATE FUNCTION total() RETURNS bigint STABLE LANGUAGE sql AS 'SELECT sum(price) FROM products'`);
    const { cache } = await shop.start(TRACKED);
    const about = async (sql: string) => {
      await cache.getOrLoad(sql, () => shop.sql(sql));
      const [{ dependsOn, widened }] = (await cache.inspect(sql)) as [any];
      return [...dependsOn, ...(widened ?? [])];
    };
    expect(await about('SELECT id, price FROM prices ORDER BY id LIMIT 800')).toEqual([
      'public.prices: definition',
      'public.products, any row: insert, delete, update of id',
      'public.products, rows by id (800 values): insert, delete, update of id, price',
      NO_EQUALITY,
    ]);
    expect(await about('SELECT total()')).toEqual([
      'functions and types: definition',
      'public.products, any row: insert, delete, update',
      'public.products: total() may read it',
    ]);
  });
});

describe('a change', () => {
  it("is one line in watch, apart from the user's tags in an event, and the cause that the command gives", async () => {
    const { cache, service } = await startWithPage();
    const events: CacheGuardEvent[] = [];
    cache.events.subscribe((event) => events.push(event));
    const { outcome } = await cli().watch();
    await shop.sql('UPDATE products SET price = price + 1');
    await service.sync();
    await cache.invalidateTags('last');
    await until(() => outcome.stdout.includes('last'));

    expect(outcome.stdout).toMatch(/^\S+ +\S+ +table +public.products: update of price\n.* tag +last\n$/);
    expect(events).toMatchObject([
      { tags: [], tracked: expect.arrayContaining(['pg:public.products:update:price']) },
      { tags: ['last'] },
    ]);
    expect(await cli().text('inspect', 'page')).toMatch(/a miss\nInvalid by table +public.products: update of price\n/);
  });

  it('can be made up, to purge all that read a table', async () => {
    const { cache } = await startWithPage();
    await cache.getOrLoad('other', () => 1);
    await cli().text('invalidate-tag', 'pg:public.products');
    await until(async () => (await cache.get('page')) === undefined);
    expect(await cache.getMany(['cheap', 'other'])).toEqual([undefined, 1]);
  });
});

it("explains in a small header, whatever the tables' names", async () => {
  const odd = `"é\r\n""\\\x1b[31m"`;
  const columns = Array.from({ length: 100 }, (_, at) => `column_${at}`);
  await shop.sql(`CREATE TABLE ${odd} (other integer, ${columns.map((name) => `${name} integer`)})`);

  @Controller()
  class Shop {
    @Get('cheap')
    @Cacheable({ scope: 'public' })
    cheap() {
      return cheap();
    }

    @Get('categories')
    @Cacheable({ scope: 'public' })
    categories() {
      return categories();
    }

    @Get('odd')
    @Cacheable({ scope: 'public', key: 'odd' })
    odd() {
      return shop.sql(`SELECT ${columns} FROM ${odd}`);
    }
  }
  const app = await serve('express', shop.setup(TRACKED, { controllers: [Shop], options: { explain: true } }));
  const status = async (path: string) => String((await app.get(path)).headers['cache-status']);
  for (const start of ['fwd=miss', 'hit'])
    expect(await status('/cheap')).toMatch(
      RegExp(`; ${start};.*depends-on="${ALL_CHEAP}.*; widened="${NO_EQUALITY}"$`),
    );
  expect(await status('/categories')).toMatch(RegExp(`unstorable=untracked;.*; untracked="${NOT_TRACKED}"$`));

  const header = await status('/odd');
  expect(header).toMatch(/^[ -~]{400,800}$/);
  expect(header).toContain('widened="public.\\"%C3%A9%0D%0A\\"\\"\\\\%1B[31m\\": no equality');
  await until(async () => (await cli().json('inspect', 'odd')).live === 1);
  expect(await cli().text('inspect', 'odd')).toMatch(/^[ -~é\n]*\\u001b\[31m[ -~é\n]*$/);
});
