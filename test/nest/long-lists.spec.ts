import { afterAll, beforeAll, beforeEach, expect, it } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { CacheableMany, CacheEvict } from 'nestjs-cache-guard';
import { Cache } from '../../libs/cache-guard/src/core/cache.js';
import { times } from '../support/row.js';
import { compile, start } from './harness.js';

const TOO_MANY = times(250_001, (index) => `row:${index}`);
const LAST = TOO_MANY.at(-1)!;

@Injectable()
class Rows {
  @CacheableMany({
    key: () => {
      throw new Error('The batch was begun');
    },
  })
  async findMany(ids: string[]) {
    return new Map(ids.map((id) => [id, id]));
  }

  @CacheEvict({ key: () => TOO_MANY })
  async byKey() {}

  @CacheEvict({ tags: () => TOO_MANY })
  async byTag() {}

  @CacheEvict({ addTo: { bloom: 'rows', id: () => TOO_MANY } })
  async create() {}
}

let app: Awaited<ReturnType<typeof compile>>;
beforeAll(async () => {
  app = await compile({ providers: [Rows] });
  await app.module.init();
  await app.cache.createBloomFilter('rows', { capacity: 300_000, source: () => [] });
});
beforeEach(() => app.cache.set(LAST, 'old', { tags: [LAST] }));
afterAll(() => app.module.close());

it.each<[string, () => unknown]>([
  ['delete', () => app.cache.delete(TOO_MANY)],
  ['expire', () => app.cache.expire(TOO_MANY)],
  ['invalidateTags', () => app.cache.invalidateTags(TOO_MANY)],
  ['addTags', async () => app.cache.addTags(TOO_MANY)],
  ['setMany', () => app.cache.setMany(new Map(TOO_MANY.map((key) => [key, 'new'])))],
  ['findMany', () => app.module.get(Rows).findMany(TOO_MANY)],
  ['the Bloom filter "rows"', () => app.cache.bloomFilter('rows').add(TOO_MANY)],
])('%s refuses a list past the limit, and changes nothing', async (name, call) => {
  const message = expect.stringMatching(new RegExp(`at most 250000 .*${name}.* was given 250001`));
  await expect(call()).rejects.toMatchObject({ code: 'INVALID_USAGE', message });
  expect([await app.cache.get(LAST), await app.cache.bloomFilter('rows').mightContain(LAST)]).toEqual(['old', false]);
});

it.each(['byKey', 'byTag'] as const)('an eviction %s past the limit clears the cache, and says so', async (method) => {
  await app.module.get(Rows)[method]();
  expect(await app.cache.get(LAST)).toBeUndefined();
  expect(app.logs.join('\n')).toMatch(new RegExp(`${method} named 250001 .* cleared`));
});

it('addTo adds every id of a list past the limit', async () => {
  await app.module.get(Rows).create();
  expect(await app.cache.bloomFilter('rows').mightContain(LAST)).toBe(true);
});

it('a result with too many tags is not stored, and takes its outer entry with it on any of them', async () => {
  let value = 'old';
  const inner = () => app.cache.getOrLoad('inner', () => value, { tags: () => TOO_MANY });
  await app.cache.getOrLoad('outer', inner);
  value = 'new';
  expect(await inner()).toBe('new');
  await app.cache.invalidateTags(LAST);
  expect(await app.cache.getOrLoad('outer', inner)).toBe('new');
});

it('the rest of a long batch goes to its loader if the cache closes between two rounds', async () => {
  const { cache, get } = await start({ options: { memory: { maxEntries: 30_000 } } });
  const ids = times(20_001, Number);
  const read = (wanted: number[]) =>
    cache.getOrLoadMany(wanted, (missing) => new Map(missing.map((id) => [id, id])), { key: String });
  await read(ids.slice(0, -1));
  const [values] = await Promise.all([read(ids), get(Cache).close()]);
  expect(values.slice(-2)).toEqual([19_999, 20_000]);
});
