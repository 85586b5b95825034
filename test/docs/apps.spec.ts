import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { describe, expect, it } from '@jest/globals';
import { NestFactory } from '@nestjs/core';
import { CacheGuardService } from 'nestjs-cache-guard';
import { useShop } from '../postgres/shop.js';
import { untilConnected } from '../support/instance.js';
import { until } from '../support/until.js';
import { appFilesIn, blockIn, examplesIn } from './markdown.js';

const PAGE = 'docs/example.md';
const [ADA, BOB, CY] = [1, 2, 3];
const [ANN, BEN] = [11, 12];

const shop = useShop();

/** Sets up the example's tables, and gives all that the files export. Ann follows Ada, and Ben follows Bob. */
async function load(files: [name: string, source: string][]) {
  await shop.sql(`${blockIn(PAGE, 'sql')}
    INSERT INTO authors (name) VALUES ('Ada'), ('Bob'), ('Cy');
    INSERT INTO articles (author_id, title) VALUES (${ADA}, 'Engines'), (${BOB}, 'Boats');
    INSERT INTO follows VALUES (${ANN}, ${ADA}), (${BEN}, ${BOB})`);
  Object.assign(process.env, { DATABASE_URL: shop.url(), REDIS_URL: shop.redis.url });
  // Inside the repository, so that imports find its packages.
  mkdirSync('build', { recursive: true });
  const directory = resolve(mkdtempSync('build/app-'));
  shop.onEnd(() => rmSync(directory, { recursive: true }));
  const exported: any = {};
  for (const [name, source] of files) {
    // The tests share one Redis, and a busy machine must not look like an outage of it.
    const options = `namespace: '${shop.namespace}', redisTimeout: '10s'`;
    writeFileSync(join(directory, name), source.replace("namespace: 'blog'", options));
    Object.assign(exported, await import(join(directory, name)));
  }
  shop.onEnd(() => (exported.pool ?? exported.db).end());
  return exported;
}

/** Two instances of one of the page's blogs. */
async function startBlogs(file: string, edit = (source: string) => source) {
  const sources = new Map(appFilesIn(PAGE));
  const { AppModule, Blog, ...queries } = await load([
    ['queries.ts', sources.get('queries.ts')!],
    [file, edit(sources.get(file)!)],
  ]);
  const warnings: string[] = [];
  const logger = { log() {}, warn: (line: string) => warnings.push(line), error() {} };
  const start = async () => {
    const app = await NestFactory.createApplicationContext(AppModule, { logger, abortOnError: false });
    shop.onEnd(() => app.close());
    const cache = app.get(CacheGuardService);
    await untilConnected(cache);
    return { blog: app.get(Blog), cache };
  };
  return { a: await start(), b: await start(), queries, warnings };
}

const viewOf = async (blog: any, viewer: number) => ({
  first: await blog.article(1, viewer),
  third: await blog.article(3, viewer),
  feed: (await blog.feed(viewer)).map(({ title, author }: any) => `${title} by ${author}`),
});
const viewsOf = async (blog: any) => ({ ann: await viewOf(blog, ANN), ben: await viewOf(blog, BEN) });

const BY_SQL = {
  like: (...values: unknown[]) => shop.sql('INSERT INTO likes VALUES ($1, $2)', values),
  follow: (...values: unknown[]) => shop.sql('INSERT INTO follows VALUES ($1, $2)', values),
  rename: (...values: unknown[]) => shop.sql('UPDATE authors SET name = $2 WHERE id = $1', values),
  publish: (...values: unknown[]) => shop.sql('INSERT INTO articles (author_id, title) VALUES ($1, $2)', values),
};

describe('the worked example', () => {
  it.each(['tracked-blog.ts', 'tagged-blog.ts'])('gives each viewer their own fresh answer in %s', async (file) => {
    // `verify` would put a forgotten tag right, and so hide it from this test.
    const { a, b, queries } = await startBlogs(file, (source) => source.replace('verify: 1', 'verify: 0'));
    const writer = file === 'tracked-blog.ts' ? BY_SQL : a.blog;
    const uncached = {
      article: queries.findArticle,
      feed: async (viewer: number) => queries.findLatest(await queries.findFollowed(viewer)),
    };
    /** The writer's instance must agree with the database at once, and the other soon. Both must come to hit. */
    async function freshViews() {
      const truth = await viewsOf(uncached);
      expect(await viewsOf(a.blog)).toEqual(truth);
      for (const { blog, cache } of [a, b]) {
        await until(async () => {
          const { misses, memoryHits } = cache.stats();
          expect(await viewsOf(blog)).toEqual(truth);
          return cache.stats().misses === misses && cache.stats().memoryHits === memoryHits + 6;
        });
      }
      return truth;
    }

    expect(await freshViews()).toMatchObject({
      ann: { first: { author: 'Ada', likes: 0, following: true }, third: undefined, feed: ['Engines by Ada'] },
      ben: { first: { author: 'Ada', likes: 0, following: false }, third: undefined, feed: ['Boats by Bob'] },
    });

    await writer.like(1, BEN);
    expect(await freshViews()).toMatchObject({
      ann: { first: { likes: 1, liked: false } },
      ben: { first: { likes: 1, liked: true } },
    });

    await writer.follow(ANN, CY);
    await freshViews();
    const feedLoads = () => a.cache.stats().names['Blog.feed']!.loads;
    const loadsBefore = feedLoads();
    await writer.publish(CY, 'Clocks');
    expect(await freshViews()).toMatchObject({
      ann: { third: { following: true }, feed: ['Clocks by Cy', 'Engines by Ada'] },
      ben: { third: { following: false }, feed: ['Boats by Bob'] },
    });
    // Ben does not follow Cy, so only Ann's feed was loaded again.
    expect(feedLoads() - loadsBefore).toBe(1);

    await writer.follow(BEN, ADA);
    expect((await freshViews()).ben).toMatchObject({
      first: { following: true },
      feed: ['Boats by Bob', 'Engines by Ada'],
    });

    await writer.rename(ADA, 'Grace');
    expect((await freshViews()).ann).toMatchObject({
      first: { author: 'Grace' },
      feed: ['Clocks by Cy', 'Engines by Grace'],
    });
  });

  it('has verify report a forgotten tag, in the words of the page', async () => {
    const forget = (source: string) => source.replace(', `author:${row?.author_id}`', '');
    const { a, warnings } = await startBlogs('tagged-blog.ts', forget);
    await a.blog.article(1, ANN);
    await a.blog.rename(ADA, 'Grace');
    expect(await a.blog.article(1, ANN)).toMatchObject({ author: 'Ada' });

    await until(() => a.cache.stats().staleFound === 1);
    expect(warnings).toContain(blockIn(PAGE, 'text').trim());
    expect(await a.blog.article(1, ANN)).toMatchObject({ author: 'Grace' });
  });
});

describe("the README's app", () => {
  it('answers from the cache until the row is changed in SQL', async () => {
    const { AppModule } = await load([['app.ts', examplesIn('README.md')[0]!]]);
    const app = await NestFactory.create(AppModule, { logger: false, abortOnError: false });
    shop.onEnd(() => app.close());
    await app.listen(0, '127.0.0.1');
    const get = async () => {
      const response = await fetch(`${await app.getUrl()}/authors/1`);
      return `${response.headers.get('x-cache')} ${await response.text()}`;
    };

    expect(await get()).toBe('MISS {"name":"Ada"}');
    expect(await get()).toBe('HIT {"name":"Ada"}');
    await shop.sql(/psql -c "(.*)"/.exec(blockIn('README.md', 'sh'))![1]!);
    await until(async () => (await get()) === 'HIT {"name":"Grace"}');
  });
});
