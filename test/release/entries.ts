import { expect } from '@jest/globals';
import { Controller, Get, Header, HttpCode, NotFoundException, Param } from '@nestjs/common';
import type { CachePolicy } from 'nestjs-cache-guard';
import type { Scenario } from '../support/fleet.js';
import type { Instance } from '../support/instance.js';
import { Row, times } from '../support/row.js';
import { untilStored } from './redis-state.js';
import type { Library } from './releases.js';
import type { Side, SideOptions } from './side.js';

class Product {
  constructor(
    readonly id: number,
    readonly added: Date,
  ) {}
}

const ENTRIES: Record<string, { value?: unknown; policy?: CachePolicy<any>; options?: SideOptions }> = {
  'a plain entry': { value: { id: 1, names: ['é', '~a'] } },
  'a tagged entry': { policy: { tags: ['rows', 'others'] } },
  'an entry that never expires': { policy: { ttl: 'never' } },
  'a stale-while-revalidate entry': { policy: { logicalTtl: '1m' } },
  'an entry with memory: false': { policy: { memory: false } },
  'a partitioned entry': { options: { partition: () => 'ann' } },
  'an entry whose partition is hashed': { options: { partition: () => 'ann & bob' } },
  'a versioned entry': { options: { version: 2 } },
  'a tagged, partitioned and versioned entry': {
    policy: { tags: ['rows'] },
    options: { partition: () => 'ann', version: 2 },
  },
  null: { value: null },
  'Dates and other built-in types': { value: [new Date(1e12), new Map([[1n, new Set([NaN])]]), Buffer.from('hi')] },
  'a class instance': { value: new Product(1, new Date(1e12)), options: { types: [Product] } },
};

/** The reader uses what the writer stored, with no load of its own. */
export function entries(scenario: Scenario, writer: Side, reader: Side): void {
  for (const [name, { value = 'v1', policy, options }] of Object.entries(ENTRIES)) {
    scenario(`shares ${name} from a load`, async (fleet) => {
      const [a, b] = [await writer.start(fleet, options), await reader.start(fleet, options)];
      const row = Object.assign(new Row(policy), { value });
      await row.read(a);
      await untilStored(fleet);
      expect(await row.read(b)).toStrictEqual(value);
      expect(row.loads).toBe(1);
    });

    scenario(`shares ${name} from set`, async (fleet) => {
      const [a, b] = [await writer.start(fleet, options), await reader.start(fleet, options)];
      const row = new Row(policy);
      await a.cache.set(row.key, value, policy);
      await untilStored(fleet);
      expect(await row.read(b)).toStrictEqual(value);
      expect(row.loads).toBe(0);
    });
  }

  scenario('keeps partitions and versions apart', async (fleet) => {
    const row = new Row();
    await row.read(await writer.start(fleet, { partition: () => 'ann', version: 2 }));
    await untilStored(fleet);
    row.value = 'v2';
    const others = [{ partition: () => 'bob', version: 2 }, { partition: () => 'ann' }, {}];
    const instances = await Promise.all(others.map((options) => reader.start(fleet, options)));
    expect(await row.readOn(...instances)).toEqual(['v2', 'v2', 'v2']);
  });

  scenario('shares a thrown 404', async (fleet) => {
    const [a, b] = [await writer.start(fleet), await reader.start(fleet)];
    const row = Object.assign(new Row(), { value: new NotFoundException('no such row') });
    await expect(row.read(a)).rejects.toThrow('no such row');
    await untilStored(fleet);
    const error = await row.read(b).catch((thrown) => thrown);
    expect(error).toBeInstanceOf(NotFoundException);
    expect([error.getResponse(), row.loads]).toEqual([row.value.getResponse(), 1]);
  });

  scenario('shares the entries of a batch, and its missing ids, with batches and single reads', async (fleet) => {
    const [a, b] = [await writer.start(fleet), await reader.start(fleet)];
    const ids = times(20, Number);
    const asked: number[] = [];
    const loadOdd = (missing: number[]) => {
      asked.push(...missing);
      return new Map(missing.filter((id) => id % 2).map((id) => [id, `row ${id}`]));
    };
    const readAll = ({ cache }: Instance) =>
      cache.getOrLoadMany(ids, loadOdd, { key: (id) => `row:${id}`, tags: ['rows'] });
    await readAll(a);
    await untilStored(fleet, ids.length);
    expect(await b.cache.getOrLoad('row:7', () => 'loaded again')).toBe('row 7');
    expect(await readAll(b)).toEqual(ids.map((id) => (id % 2 ? `row ${id}` : undefined)));
    expect(asked).toHaveLength(ids.length);
  });

  scenario("shares a route's status, headers and body under its default key", async (fleet) => {
    let loads = 0;
    const controllerOf = ({ Cacheable }: Library) => {
      @Controller('products')
      class Products {
        @Get(':id')
        @HttpCode(203)
        @Header('content-language', 'en')
        @Cacheable({ scope: 'public' })
        findOne(@Param('id') id: string) {
          return { id, load: ++loads };
        }
      }
      return Products;
    };
    const [a, b] = [await writer.serve(fleet, controllerOf), await reader.serve(fleet, controllerOf)];
    const miss = await fetch(`${a}/products/7`);
    await miss.text();
    await untilStored(fleet);
    const hit = await fetch(`${b}/products/7`);
    expect([hit.status, await hit.text()]).toEqual([203, '{"id":"7","load":1}']);
    expect(Object.fromEntries(hit.headers)).toMatchObject({
      'x-cache': 'HIT',
      'content-language': 'en',
      etag: miss.headers.get('etag'),
    });
  });
}
