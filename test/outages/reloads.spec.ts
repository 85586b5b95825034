import { afterAll, beforeAll, describe, expect, it } from '@jest/globals';
import { Controller, Get, NotFoundException, UseInterceptors, type NestInterceptor } from '@nestjs/common';
import { Cacheable } from 'nestjs-cache-guard';
import { ManualClock } from '../../libs/cache-guard/src/integrations/testing/manual-clock.js';
import { PLATFORMS, serve } from '../nest/harness.js';
import { Source } from '../protection/source.js';
import { Fleet } from '../support/fleet.js';
import { untilStored, type InstanceOptions } from '../support/instance.js';
import { Row, times } from '../support/row.js';
import { startSingle, type Topology } from '../support/topologies.js';
import { until } from '../support/until.js';

let topology: Topology;
beforeAll(async () => void (topology = await startSingle()));
afterAll(() => topology.stop());

async function startCutOff(fleet: Fleet, options: InstanceOptions = {}) {
  const clock = new ManualClock();
  const instance = await fleet.startProxied({ clock, ...options });
  instance.proxy.cut();
  await until(() => instance.cache.stats().redis === 'away');
  return { ...instance, clock };
}

type CutOff = Awaited<ReturnType<typeof startCutOff>>;

function whileAway(name: string, body: (instance: CutOff) => Promise<void>, options?: InstanceOptions) {
  it(name, () => new Fleet(topology).run(async (fleet) => body(await startCutOff(fleet, options))));
}

/** Rows that were read 6 s ago, and have changed since. */
async function changedRows(instance: CutOff, count: number, policy = {}): Promise<Row[]> {
  const rows = times(count, (id) => new Row(policy, `row:${id}`));
  for (const row of rows) await row.read(instance);
  for (const row of rows) row.value = 'v2';
  await instance.clock.advance(6000);
  return rows;
}

describe('while Redis is away, an entry in L1', () => {
  it("follows another instance's delete after 5 s, and is left alone while Redis is up", () =>
    new Fleet(topology).run(async (fleet) => {
      const clock = new ManualClock();
      const [a, b] = [await fleet.start(), await fleet.startProxied({ clock })];
      const [old, young] = [new Row(), new Row({}, 'row:2')];
      await old.read(b);
      await clock.advance(6000);
      expect([await old.read(b), await young.read(b), old.loads]).toEqual(['v1', 'v1', 1]);
      await untilStored(b);
      b.proxy.cut();
      await until(() => b.cache.stats().redis === 'away');
      old.value = young.value = 'v2';
      await a.cache.delete([old.key, young.key]);
      await clock.advance(4900);
      expect([await old.read(b), await young.read(b)]).toEqual(['v2', 'v1']);
      await clock.advance(200);
      expect(await Promise.all(times(20, () => young.read(b)))).toEqual(times(20, () => 'v2'));
      expect([await young.read(b), young.loads]).toEqual(['v2', 2]);
    }));

  for (const policy of [{ logicalTtl: '1s', ttl: '1h' }, { strategy: 'refresh-ahead' }, { concurrency: 1 }]) {
    whileAway(`is loaded again under ${JSON.stringify(policy)}`, async (a) => {
      const [row] = await changedRows(a, 1, policy);
      expect(await row!.read(a)).toBe('v2');
    });
  }

  whileAway("stays with 'never'", async (a) => expect(await (await changedRows(a, 1))[0]!.read(a)).toBe('v1'), {
    memory: { ttlWithoutRedis: 'never' },
  });

  whileAway('is served if its reload fails, which is not tried again at once', async (a) => {
    const [row] = (await changedRows(a, 1, { fallback: () => 'spare' })) as [Row];
    row.value = new Error('down');
    expect([await row.readOn(a, a, a), row.loads]).toEqual([['v1', 'v1', 'v1'], 2]);
    row.value = new NotFoundException();
    await a.clock.advance(300);
    await expect(row.read(a)).rejects.toBeInstanceOf(NotFoundException);
  });

  whileAway('is served once its reload has taken a second, unless it was deleted meanwhile', async (a) => {
    const [kept, deleted] = (await changedRows(a, 2)) as [Row, Row];
    const reads = [await kept.beginSlowRead(a), await deleted.beginSlowRead(a)];
    await a.cache.delete(deleted.key);
    await a.clock.advance(1000);
    expect(await kept.read(a)).toBe('v1');
    expect(await Promise.all(reads.map(({ finish }) => finish()))).toEqual(['v1', 'v2']);
    await kept.untilCurrentOn(a);
    expect(kept.loads).toBe(2);
  });

  whileAway('is loaded again in a burst that is larger than the room', async (a) => {
    const rows = await changedRows(a, 60, { concurrency: 8 });
    expect(await Promise.all(rows.map((row) => row.read(a)))).toEqual(times(60, () => 'v2'));
  });

  whileAway('takes a quarter of the slots of a slow source, and leaves the rest to misses', async (a) => {
    const policy = { concurrency: 8, queue: 0 };
    const rows = await changedRows(a, 100, policy);
    const source = new Source();
    const read = (key: string) => a.cache.getOrLoad(key, () => source.query('v2'), policy);
    const reads = rows.map(({ key }) => read(key));
    expect(await Promise.all(reads.slice(2))).toEqual(times(98, () => 'v1'));
    const misses = times(6, (id) => read(`row:new${id}`));
    source.open();
    await Promise.all([...reads, ...misses]);
    expect([source.queries, a.cache.stats().refusals]).toEqual([8, 0]);
  });

  whileAway('is served while misses take half of the slots', async (a) => {
    const policy = { concurrency: 4 };
    const [row] = await changedRows(a, 1, policy);
    const source = new Source();
    const misses = times(2, (id) => a.cache.getOrLoad(`row:new${id}`, () => source.query(id), policy));
    expect(await row!.read(a)).toBe('v1');
    source.open();
    await Promise.all(misses);
    expect(await row!.read(a)).toBe('v2');
  });

  whileAway('leaves half of a rate limit to misses', async (a) => {
    const policy = { rateLimit: { perSecond: 20 } };
    const rows = await changedRows(a, 20, policy);
    const values = await Promise.all(rows.map((row) => row.read(a)));
    await Promise.all(times(10, (id) => new Row(policy, `row:new${id}`).read(a)));
    expect(values.filter((value) => value === 'v2')).toHaveLength(10);
  });

  whileAway("shares one load with its batch's misses, and is served if that fails", async ({ cache, clock }) => {
    const calls: number[] = [];
    const read = (count: number, value: unknown) => {
      const load = async (ids: number[]) => {
        calls.push(ids.length);
        if (value instanceof Error) throw value;
        return new Map(ids.map((id) => [id, value]));
      };
      return cache.getOrLoadMany(times(count, Number), load, { key: (id) => `row:${id}` });
    };
    await read(100, 'v1');
    await clock.advance(6000);
    expect(await read(110, 'v2')).toEqual(times(110, () => 'v2'));
    await clock.advance(6000);
    expect(await read(110, new Error('down'))).toEqual(times(110, () => 'v2'));
    expect(calls).toEqual([100, 110, 110]);
  });

  whileAway('is as old as the oldest entry that it was built from', async (a) => {
    const row = new Row({ concurrency: 2 });
    const around = (key: string, load: () => Promise<unknown>) => () => a.cache.getOrLoad(key, load, row.policy);
    const page = around(
      'row:page',
      around('row:part', () => row.read(a)),
    );
    await row.read(a);
    row.value = 'v2';
    await a.clock.advance(4000);
    expect(await page()).toBe('v1');
    await a.clock.advance(1100);
    expect(await page()).toBe('v2');
  });

  whileAway('is a miss for get, for so many entries a second', async ({ cache, clock }) => {
    const getAll = () => Promise.all(times(100, (id) => cache.get(`row:${id}`)));
    const missing = async () => (await getAll()).filter((value) => value === undefined).length;
    for (let id = 0; id < 100; id++) await cache.set(`row:${id}`, 'v1');
    expect(await missing()).toBe(0);
    await clock.advance(6000);
    expect([await missing(), await missing()]).toEqual([64, 64]);
    await cache.set('row:0', 'v2');
    await clock.advance(1000);
    expect([await cache.get('row:0'), await missing()]).toEqual(['v2', 99]);
  });
});

it.each(PLATFORMS)('a route at the edge of %s is loaded again, and served if that fails', (platform) =>
  new Fleet(topology).run(async (fleet) => {
    const row = new Row();
    let passes = 0;
    @Controller()
    @UseInterceptors({ intercept: (_context, next) => (passes++, next.handle()) } as NestInterceptor)
    class Rows {
      @Get('row')
      @Cacheable({ scope: 'public', edge: true })
      async find() {
        return { value: await row.load() };
      }
    }
    const proxy = await fleet.proxy();
    const options = { redis: proxy.address as string, namespace: fleet.namespace };
    const { get, cache, clock } = await serve(platform, { controllers: [Rows], options });
    await until(async () => {
      const before = passes;
      await get('/row');
      return passes === before;
    });
    proxy.cut();
    await until(() => cache.stats().redis === 'away');
    row.value = 'v2';
    expect((await get('/row')).body).toEqual({ value: 'v1' });
    await clock.advance(6000);
    expect((await get('/row')).body).toEqual({ value: 'v2' });
    row.value = new Error('down');
    await clock.advance(6000);
    expect(await get('/row')).toMatchObject({ status: 200, body: { value: 'v2' } });
  }),
);
