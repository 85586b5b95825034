import { expect } from '@jest/globals';
import { Controller, Get } from '@nestjs/common';
import { Cacheable, type CachePolicy } from 'nestjs-cache-guard';
import { serve } from '../nest/harness.js';
import type { Scenario } from '../support/fleet.js';
import { untilStored } from '../support/instance.js';
import { Page } from '../support/page.js';
import { redisOption } from '../support/redis-address.js';
import { countRoundTrips } from '../support/round-trips.js';
import { Row, times } from '../support/row.js';

const IDS = times(20, Number);
const bloom = { name: 'rows', id: 1 };

const KINDS: Record<string, CachePolicy> = {
  plain: { partition: false },
  tagged: { partition: false, tags: ['rows'] },
  'tagged by its result': { partition: false, tags: (value) => [`value:${value}`] },
  partitioned: {},
  'behind a Bloom filter': { partition: false, bloom },
  'tagged, partitioned and behind a Bloom filter': { tags: ['rows'], bloom },
};

@Controller()
class Accounts {
  @Get('me')
  @Cacheable({ scope: 'private' })
  async me() {
    return 'me';
  }
}

/** A caller who misses both tiers waits for one round trip and the loader. The store goes on behind. */
export function coldLoads(scenario: Scenario): void {
  for (const [kind, policy] of Object.entries(KINDS)) {
    scenario(`takes one when it is ${kind}`, async (fleet) => {
      const options = { partition: () => 'ann' };
      const [a, b] = [await fleet.startProxied(options), await fleet.start(options)];
      for (const { cache } of [a, b]) await cache.createBloomFilter('rows', { capacity: 100, source: () => IDS });
      const row = new Row(policy);
      expect(await countRoundTrips(a.proxy, () => row.read(a))).toBe(1);
      await untilStored(a);
      expect([await row.read(b), row.loads]).toEqual(['v1', 1]);
    });

    scenario(`takes one for a batch that is ${kind}`, async (fleet) => {
      const a = await fleet.startProxied({ partition: () => 'ann' });
      await a.cache.createBloomFilter('rows', { capacity: 100, source: () => IDS });
      const asked: number[][] = [];
      const load = (ids: number[]) => (asked.push(ids), new Map(ids.map((id) => [id, id])));
      const options = { ...(policy as object), key: (id: number) => `row:${id}` };
      expect(await countRoundTrips(a.proxy, () => a.cache.getOrLoadMany(IDS, load, options))).toBe(1);
      expect(asked).toEqual([IDS]);
    });
  }

  scenario('takes one for a route with a private scope', async (fleet) => {
    const proxy = await fleet.proxy();
    const options = { redis: redisOption(proxy.address), namespace: fleet.namespace };
    const { app, get } = await serve('express', { controllers: [Accounts], options });
    fleet.atEnd(() => app.close());
    const states: unknown[] = [];
    const visit = async (user: string) => states.push((await get('/me', { authorization: user })).cache);
    await visit('ann');
    expect(await countRoundTrips(proxy, () => visit('bob'))).toBe(1);
    expect(await countRoundTrips(proxy, () => visit('bob'))).toBe(0);
    expect(states).toEqual(['MISS', 'MISS', 'HIT']);
  });

  scenario('takes one when its loader reads five entries from L1', async (fleet) => {
    const [a, b] = [await fleet.startProxied(), await fleet.start()];
    const rows = times(5, (id) => new Row({ tags: [`tag:${id}`] }, `row:${id}`));
    const readRows = async () => {
      for (const row of rows) await row.read(a);
      return 'five rows';
    };
    await readRows();
    await untilStored(a);
    const page = new Page({ read: readRows });
    expect(await countRoundTrips(a.proxy, () => page.read(a))).toBe(1);
    await untilStored(a);
    expect([await page.read(b), page.loads]).toEqual(['page of five rows', 1]);
  });
}
