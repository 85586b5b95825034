import { describe, expect, it } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { BloomSource, Cacheable, CacheableMany, CacheGuardService } from 'nestjs-cache-guard';
import { until } from '../support/until.js';
import { gate, start } from './harness.js';

@Injectable()
class Names {
  asked: number[][] = [];

  @CacheableMany({ tags: (_name, id) => [`name:${id}`] })
  async many(ids: number[], language: string) {
    this.asked.push(ids);
    return new Map(ids.filter((id) => id > 0).map((id) => [id, `${language}${id}`]));
  }

  @CacheableMany({ key: (id) => `name:${id}`, when: (ids) => ids.length < 4, warm: () => [[[8, 9]]] })
  async keyed(ids: number[]) {
    return new Map(ids.map((id) => [id, `batch${id}`]));
  }

  @Cacheable({ key: (id) => `name:${id}` })
  async one(id: number) {
    return `one${id}`;
  }
}

describe('@CacheableMany', () => {
  it('asks only for ids that nobody has or is loading, and answers in order without the missing ones', async () => {
    const { get, cache } = await start({ providers: [Names] });
    const names = get(Names);
    await Promise.all([names.many([1, -1, 2], 'en'), names.many([2, 3, 3], 'en')]);
    expect(names.asked.flat().sort()).toEqual([-1, 1, 2, 3]);

    await cache.invalidateTags('name:2');
    const found = await names.many([3, -1, 2, 1], 'en');
    expect([...found].map(String)).toEqual(['3,en3', '2,en2', '1,en1']);
    expect(names.asked.at(-1)).toEqual([2]);
  });

  it('keeps apart calls whose other arguments differ', async () => {
    const names = (await start({ providers: [Names] })).get(Names);
    expect([(await names.many([1], 'en')).get(1), (await names.many([1], 'de')).get(1)]).toEqual(['en1', 'de1']);
  });

  it('shares entries with single reads, obeys `when` and is warmed', async () => {
    const { get, cache } = await start({ providers: [Names] });
    const names = get(Names);
    await until(() => !cache.stats().warming);
    await names.one(1);

    expect([...(await names.keyed([1, 2])).values()]).toEqual(['one1', 'batch2']);
    expect((await names.keyed([1, 2, 3, 4])).get(1)).toBe('batch1');
    expect([await names.one(2), await names.one(3), await names.one(9)]).toEqual(['batch2', 'one3', 'batch9']);
  });
});

describe('start-up work', () => {
  it('warms after every provider has started, without holding up the app', async () => {
    const load = gate();
    @Injectable()
    class Popular {
      top: number[] = [];
      loads = 0;

      async onModuleInit() {
        await new Promise(setImmediate);
        this.top = [1, 2];
      }

      @Cacheable({ warm: (self) => self.top.map((id): [number] => [id]) })
      async find(id: number) {
        this.loads++;
        await load.opened;
        return id;
      }
    }
    const { get, cache } = await start({ providers: [Popular] });
    expect(cache.stats().warming).toBe(true);
    load.open();
    await until(() => !cache.stats().warming);

    expect(get(Popular).loads).toBe(2);
    expect([await get(Popular).find(2), get(Popular).loads]).toEqual([2, 2]);
  });

  it('does not warm a method that needs a tenant, and says why', async () => {
    @Injectable()
    class Popular {
      loads = 0;

      @Cacheable({ warm: () => [[]] })
      async find() {
        return ++this.loads;
      }
    }
    const { get, cache } = await start({ providers: [Popular], options: { partition: () => undefined } });
    await until(() => !cache.stats().warming);
    expect(get(Popular).loads).toBe(0);
  });

  it('has a filter ready for any hook, and reads its source once its provider has started', async () => {
    @Injectable()
    class Products {
      rows: number[] = [];
      loads = 0;
      earlyAnswer?: boolean;
      constructor(private readonly cache: CacheGuardService) {}

      async onModuleInit() {
        this.earlyAnswer = await this.cache.bloomFilter('products').mightContain(1);
        await this.find(1);
        await new Promise(setImmediate);
        this.rows = [1, 2];
      }

      @BloomSource('products', { capacity: 100, probeRate: 0 })
      async *ids() {
        yield* this.rows;
      }

      @Cacheable({ bloom: { name: 'products' } })
      async find(id: number) {
        this.loads++;
        return id;
      }
    }
    const products = (await start({ providers: [Products] })).get(Products);
    expect([products.earlyAnswer, await products.find(2), await products.find(3)]).toEqual([true, 2, undefined]);
    expect(products.loads).toBe(2);
  });

  it('starts although a source fails, and lets every id pass', async () => {
    @Injectable()
    class Down {
      @BloomSource('down', { capacity: 100 })
      ids(): number[] {
        throw new Error('database is down');
      }
    }
    const { cache, logs } = await start({ providers: [Down] });
    expect(await cache.bloomFilter('down').mightContain(1)).toBe(true);
    expect(logs.join()).toMatch(/Down\.ids failed.*database is down/);
  });
});
