import { describe, expect, it } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { Cacheable, CacheableMany } from 'nestjs-cache-guard';
import { withSharedRedis, type Fleet } from '../support/fleet.js';
import { redisOption } from '../support/redis-address.js';
import { startSingle } from '../support/topologies.js';
import { until } from '../support/until.js';
import { start } from './harness.js';

class Query {
  page = 1;

  get label() {
    return `page ${this.page}`;
  }
}

/** Each shape of argument: a new one at page 1, with the function that turns its page. */
const SHAPES: Record<string, () => [argument: any, turn: () => unknown]> = {
  'a plain object': (query = { page: 1 }) => [query, () => query.page++],
  'a DTO': (query = new Query()) => [query, () => query.page++],
  'a nested object': (query = { where: { page: 1 } }) => [query, () => query.where.page++],
  'an array': (query = [1]) => [query, () => query[0]!++],
  'a Date': (query = new Date(1)) => [query, () => query.setTime(query.getTime() + 1)],
};

// The DTO's label comes from its prototype.
const labelOf = (query: any): string =>
  query.label ?? `page ${query.constructor === Object ? (query.page ?? query.where.page) : Number(query)}`;

const PAGES = ['page 1', 'page 2', 'page 3'];

@Injectable()
class Lists {
  readonly given: any[] = [];

  @Cacheable({ tags: (_list, query) => [labelOf(query)] })
  async list(query: any) {
    return this.load(query);
  }

  @CacheableMany()
  async many(ids: number[], query: any) {
    const label = this.load(query);
    return new Map(ids.map((id) => [id, label]));
  }

  @Cacheable({ logicalTtl: '10s', ttl: '1h' })
  async logical(query: any) {
    return this.load(query);
  }

  @Cacheable({ strategy: 'refresh-ahead', ttl: '12s' })
  async ahead(query: any) {
    return this.load(query);
  }

  @Cacheable({ key: (query) => `list:${query.page}` })
  async keyed(query: any) {
    return this.load(query);
  }

  readonly gates: (() => void)[] = [];

  /** Looks at its argument only after a wait. */
  @Cacheable({ logicalTtl: '10s', ttl: '1h' })
  async slow(query: any) {
    if (this.given.length === 1 && this.gates.length === 0) await new Promise<void>((open) => this.gates.push(open));
    return this.load(query);
  }

  private load(query: any) {
    this.given.push(query);
    return labelOf(query);
  }
}

/** Calls for three pages with one argument, which it changes as soon as each call has been made. */
function readPages(shape: (typeof SHAPES)[string], read: (query: any) => Promise<unknown>) {
  const [query, turn] = shape();
  return Promise.all(PAGES.map(() => [read(query), turn()][0]));
}

describe.each([
  ['memory only', undefined],
  ['one Redis', startSingle],
])('an argument that changes after the call, on %s', (_name, startRedis) => {
  const scenario = withSharedRedis(startRedis, { concurrent: false });

  async function boot(fleet: Fleet) {
    const redis = startRedis && { redis: redisOption(fleet.topology.address), namespace: fleet.namespace };
    const app = await start({ providers: [Lists], options: redis });
    return { ...app, lists: app.get(Lists) };
  }

  for (const [name, shape] of Object.entries(SHAPES)) {
    scenario(`reaches @Cacheable and its tags as it was: ${name}`, async (fleet) => {
      const { lists, cache } = await boot(fleet);
      const readAll = () => readPages(shape, (query) => lists.list(query));
      expect([await readAll(), await readAll()]).toEqual([PAGES, PAGES]);
      await cache.invalidateTags('page 2');
      await readAll();
      expect(lists.given.map(labelOf)).toEqual([...PAGES, 'page 2']);
      expect(lists.given[0].constructor).toBe(shape()[0].constructor);
    });

    scenario(`reaches @CacheableMany as it was: ${name}`, async (fleet) => {
      const { lists } = await boot(fleet);
      const readAll = () => readPages(shape, async (query) => (await lists.many([1, 2], query)).get(2));
      expect([await readAll(), await readAll(), lists.given.length]).toEqual([PAGES, PAGES, 3]);
    });

    scenario(`reaches a logical refresh as it was: ${name}`, async (fleet) => {
      const { lists, clock, cache } = await boot(fleet);
      const readAll = () => readPages(shape, (query) => lists.logical(query));
      for (const [query, turn] = shape(); lists.given.length < 3; turn()) await lists.logical(query);
      await clock.advance('10s');
      await readAll();
      await until(() => cache.stats().refreshes === 3 && cache.stats().running === 0);
      expect([lists.given.slice(3).map(labelOf), await readAll()]).toEqual([PAGES, PAGES]);
    });

    scenario(`reaches a refresh ahead as it was: ${name}`, async (fleet) => {
      const { lists, clock, cache } = await boot(fleet);
      const [query, turn] = shape();
      // The second read of each page is the hit that plans its refresh.
      for (let page = 1; page <= 3; page++, turn()) for (let read = 0; read < 2; read++) await lists.ahead(query);
      await clock.advance('10s');
      await until(() => cache.stats().refreshes === 3 && cache.stats().running === 0);
      expect([lists.given.slice(3).map(labelOf), await readPages(shape, (each) => lists.ahead(each))]).toEqual([
        PAGES,
        PAGES,
      ]);
    });
  }

  scenario('is the object itself if it has not changed', async (fleet) => {
    const { lists } = await boot(fleet);
    const queries = Object.values(SHAPES).map((shape) => shape()[0]);
    for (const query of queries) await lists.list(query);
    expect(lists.given.map((query) => queries.indexOf(query))).toEqual(queries.map((_, index) => index));
  });

  scenario('does not spoil a refresh that is already running', async (fleet) => {
    const { lists, clock, cache } = await boot(fleet);
    const query = { page: 1 };
    await lists.slow(query);
    await clock.advance('10s');
    await until(async () => (await lists.slow(query)) && lists.gates.length === 1);
    query.page++;
    lists.gates[0]!();
    await until(() => cache.stats().running === 0);
    expect(await lists.slow({ page: 1 })).toBe('page 1');
  });

  scenario('keeps its fields and its function where it holds one', async (fleet) => {
    const { lists } = await boot(fleet);
    const query = { page: 1, onRow() {} };
    const shape = (): [unknown, () => unknown] => [query, () => query.page++];
    expect(await readPages(shape, (each) => lists.keyed(each))).toEqual(PAGES);
    expect(lists.given.map(({ onRow }) => onRow)).toEqual(PAGES.map(() => query.onRow));
  });
});

describe('an argument that cannot be copied', () => {
  it.each([
    ['a plain object', { page: 1, onRow() {} }],
    ['an instance', Object.assign(new Query(), { onRow() {} })],
  ])('reaches the method as itself: %s that holds a function', async (_name, query) => {
    const lists = (await start({ providers: [Lists] })).get(Lists);
    expect(await lists.keyed(query)).toBe('page 1');
    expect(lists.given[0]).toBe(query);
  });
});
