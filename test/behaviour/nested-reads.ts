import { expect } from '@jest/globals';
import { NotFoundException } from '@nestjs/common';
import type { CachePolicy } from 'nestjs-cache-guard';
import type { Scenario } from '../support/fleet.js';
import { heardBy, untilStored, type Instance } from '../support/instance.js';
import { Page, ROW_INVALIDATIONS } from '../support/page.js';
import { Row, times } from '../support/row.js';

/** One way for a page's loader to come by a price. */
interface Way {
  /** What the first page shows. By default `v1`. */
  shows?: string;
  policy?: CachePolicy;
  prepare?(instance: Instance, price: Row): unknown;
  /** By default `getOrLoad`. */
  read?(instance: Instance, price: Row): Promise<unknown>;
  Page?: typeof Page;
  /** By default all. */
  invalidations?: string[];
}

class PageOfBatch extends Page {
  override async read(instance: Instance): Promise<unknown> {
    const load = async (ids: number[]) => {
      const page = await this.build(instance);
      return new Map(ids.map((id) => [id, page]));
    };
    return (await instance.cache.getOrLoadMany([1, 2], load, { key: (id) => `${this.key}:${id}` }))[1];
  }
}

async function readInBatch({ cache }: Instance, price: Row): Promise<unknown> {
  const load = (keys: string[]) => new Map(keys.map((key) => [key, price.value]));
  return (await cache.getOrLoadMany([`${price.key}:other`, price.key], load, { key: String, tags: ['rows'] }))[1];
}

const readOrNothing = (instance: Instance, price: Row) => price.read(instance).catch(() => 'nothing');

const WAYS: Record<string, Way> = {
  'that `get` found': {
    prepare: (instance, price) => price.read(instance),
    read: async ({ cache }, price) => (await cache.get(price.key)) ?? price.value,
  },
  'that `get` missed': {
    read: async ({ cache }, price) => (await cache.get(price.key)) ?? price.value,
    // A miss has no tags.
    invalidations: ['delete', 'set', 'expire'],
  },
  'that a batch loaded': { read: readInBatch },
  'that a batch found': { prepare: readInBatch, read: readInBatch },
  'that it read for a batch of pages': { Page: PageOfBatch },
  'whose 404 it caught': {
    shows: 'nothing',
    prepare: (_, price) => (price.value = new NotFoundException()),
    read: readOrNothing,
  },
  'whose cached 404 it caught': {
    shows: 'nothing',
    prepare: (instance, price) => readOrNothing(instance, Object.assign(price, { value: new NotFoundException() })),
    read: readOrNothing,
  },
  'whose failure it caught': {
    shows: 'nothing',
    prepare: (_, price) => (price.value = new Error('database down')),
    read: readOrNothing,
  },
  'that a filter refused': { shows: 'nothing', policy: { bloom: { name: 'rows', id: 1, absent: () => 'nothing' } } },
  'that `unless` kept out': { policy: { unless: (value) => value === 'v1' } },
  'that cannot be copied': { prepare: (_, price) => (price.value = { toString: () => 'v1' }) },
  'that skips L1': { policy: { memory: false } },
};

/** A page depends on a price however its loader came by it, and even if there was none. */
export function nestedReads(scenario: Scenario): void {
  for (const [title, way] of Object.entries(WAYS)) {
    for (const [name, invalidate] of Object.entries(ROW_INVALIDATIONS)) {
      if (way.invalidations?.includes(name) === false) continue;
      scenario(`${title}, on ${name}`, async (fleet) => {
        const [a, b, c] = await fleet.trio();
        const filtered = way.policy?.bloom ? new Set([a, b, c]) : [];
        for (const { cache } of filtered)
          await cache.createBloomFilter('rows', { capacity: 100, probeRate: 0, source: () => [] });
        const price = new Row({ tags: ['rows'], ...way.policy });
        await way.prepare?.(a, price);
        const page = new (way.Page ?? Page)({ read: (on) => way.read?.(on, price) ?? price.read(on) });
        await page.read(a);
        await untilStored(a);
        expect([await page.read(b), page.loads]).toEqual([`page of ${way.shows ?? 'v1'}`, 1]);

        price.value = 'v2';
        if (way.policy?.bloom) await b.cache.bloomFilter('rows').add(1);
        await heardBy([a, b, c], () => invalidate(b, price));
        expect(await page.readOn(c, a, b)).toEqual(times(3, () => 'page of v2'));
      });
    }
  }
}
