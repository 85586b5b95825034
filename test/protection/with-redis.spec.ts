import { describe, expect } from '@jest/globals';
import { ForbiddenException } from '@nestjs/common';
import { withOwnRedis, type Fleet } from '../support/fleet.js';
import { untilConnected, untilStored, type Instance } from '../support/instance.js';
import { command } from '../support/redis-address.js';
import { Row, times } from '../support/row.js';
import { startSingle } from '../support/topologies.js';
import { until } from '../support/until.js';
import { failing, outcome, Source } from './source.js';

const scenario = withOwnRedis(startSingle);
const untilAway = ({ cache }: Instance) => until(() => cache.stats().redis === 'away');

async function filterKey(fleet: Fleet, suffix = '}') {
  return (await fleet.keys()).find((key) => key.includes('{b:') && key.endsWith(suffix))!;
}

describe('a Bloom filter in Redis', () => {
  scenario('refuses no id after it was evicted and added to, and is rebuilt', async (fleet) => {
    const { cache } = await fleet.start();
    const rows = times(100, String);
    const filter = await cache.createBloomFilter('rows', { capacity: 200, source: () => rows });
    await command(fleet.server, 'DEL', await filterKey(fleet));
    rows.push('new');
    await filter.add('new');
    expect(await Promise.all(rows.map((id) => filter.mightContain(id)))).not.toContain(false);
    await until(async () => !(await filter.mightContain('stranger')));
    expect(await Promise.all(rows.map((id) => filter.mightContain(id)))).not.toContain(false);
  });

  scenario('does not swap in a build whose additions were evicted', async (fleet) => {
    const { cache } = await fleet.start();
    const source = new Source();
    const created = cache.createBloomFilter('rows', { capacity: 10, source: () => source.query([1]) });
    await until(() => source.queries === 1);
    await cache.bloomFilter('rows').add(2);
    await command(fleet.server, 'DEL', await filterKey(fleet, ':build'));
    source.open();
    expect(await (await created).mightContain(2)).toBe(true);
  });

  for (const losses of [1, 2]) {
    scenario(
      `refuses no id after a rebuild that lost ${losses} of its builds, as a stalled process does`,
      async (fleet) => {
        const [a, b] = await fleet.pair();
        const rows = [1];
        let left = 0;
        const source = async () => {
          if (left-- > 0) await command(fleet.server, 'DEL', await filterKey(fleet, ':build'));
          return rows;
        };
        for (const { cache } of [a, b]) await cache.createBloomFilter('rows', { capacity: 10, source });
        rows.push(2);
        left = losses;
        await a.cache.bloomFilter('rows').rebuild();
        expect(await b.cache.bloomFilter('rows').mightContain(2)).toBe(true);
        await until(async () => !(await b.cache.bloomFilter('rows').mightContain(3)));
      },
    );
  }

  scenario('answers "maybe" while Redis is away, and sends its additions afterwards', async (fleet) => {
    const [cutOff, other] = [await fleet.startProxied(), await fleet.start()];
    const options = { capacity: 100, source: () => [1] };
    const filter = await cutOff.cache.createBloomFilter('rows', options);
    const otherFilter = await other.cache.createBloomFilter('rows', options);
    cutOff.proxy.cut();
    await untilAway(cutOff);
    expect([await filter.mightContain(3), await filter.add(2)]).toEqual([true, { propagated: false }]);
    cutOff.proxy.heal();
    await untilConnected(cutOff.cache);
    expect([await otherFilter.mightContain(2), await otherFilter.mightContain(3)]).toEqual([true, false]);
  });

  scenario('is dropped when more additions queue than the outbox holds', async (fleet) => {
    const cutOff = await fleet.startProxied();
    const rows = [0];
    const filter = await cutOff.cache.createBloomFilter('rows', { capacity: 50_000, source: () => rows });
    cutOff.proxy.cut();
    await untilAway(cutOff);
    rows.push(...times(11_000, (id) => id + 1));
    await filter.add(rows);
    expect(cutOff.cache.stats().outbox).toBe(1);
    cutOff.proxy.heal();
    await until(async () => !(await filter.mightContain('stranger')));
    expect(await Promise.all(rows.map((id) => filter.mightContain(id)))).not.toContain(false);
  });

  scenario('does not keep the app from starting without Redis, and is built when it comes', async (fleet) => {
    await fleet.server.kill();
    const { cache } = await fleet.start({ connected: false });
    const filter = await cache.createBloomFilter('rows', { capacity: 10, source: () => [1] });
    expect(await filter.mightContain(2)).toBe(true);
    await fleet.server.restart();
    await until(async () => !(await filter.mightContain(2)));
    expect(await filter.mightContain(1)).toBe(true);
  });
});

describe('over several instances', () => {
  scenario('keeps each to its share of a rate limit while Redis is away', async (fleet) => {
    await fleet.start();
    // The later of the two has counted both.
    const instance = await fleet.start({ defaults: { rateLimit: { perSecond: 0.01, burst: 10 } } });
    await fleet.server.kill();
    await untilAway(instance);
    const reads = await Promise.all(times(20, (id) => outcome(instance.cache.getOrLoad(`row:${id}`, () => 'ok'))));
    expect(reads.filter((read) => read === 'ok')).toHaveLength(5);
  });

  scenario("sends none of L1's readers to the database on reconnecting after a gap", async (fleet) => {
    const [writer, cutOff] = [await fleet.start(), await fleet.startProxied()];
    const rows = times(20, (id) => new Row({}, `row:${id}`));
    const readAll = () => Promise.all(rows.map((row) => row.read(cutOff)));
    await readAll();
    await untilStored(cutOff);
    cutOff.proxy.cut();
    await untilAway(cutOff);
    await Promise.all([writer.cache.delete('other:1'), cutOff.cache.delete('other:2')]);
    cutOff.proxy.heal();
    cutOff.proxy.delay(30);
    await until(async () => (await readAll()) && cutOff.cache.stats().redisHits > 0);
    expect(cutOff.cache.stats().loads).toBe(20);
  });

  scenario("does not deadlock when each one's loader waits for a load queued on the other", async (fleet) => {
    const [a, b] = await fleet.pair({ defaults: { concurrency: 1, maxWait: '1m' } });
    const source = new Source();
    const outer = ({ cache }: Instance, own: string, other: string) =>
      cache.getOrLoad(`row:${own}-outer`, () => source.query(0).then(() => cache.getOrLoad(`row:${other}`, () => '')));
    const reads = [outer(a, 'a', 'b'), outer(b, 'b', 'a')];
    await until(() => source.queries === 2);
    reads.push(
      a.cache.getOrLoad('row:a', () => 'A'),
      b.cache.getOrLoad('row:b', () => 'B'),
    );
    await until(() => a.cache.stats().queued + b.cache.stats().queued === 2);
    source.open();
    expect(await Promise.all(reads)).toEqual(['B', 'A', 'A', 'B']);
  });

  scenario("stores the first holder's result when a load past maxWait fails", async (fleet) => {
    const [a, b] = await fleet.pair();
    const row = new Row();
    const slow = await row.beginSlowRead(a);
    expect(await outcome(b.cache.getOrLoad(row.key, failing, { maxWait: 0 }))).toBe('down');
    await b.cache.get('row:other');
    await slow.finish();
    expect(await b.cache.get(row.key)).toBe('v1');
  });

  scenario('withdraws an old value for a 403 that came during an outage', async (fleet) => {
    const instance = await fleet.startProxied();
    const row = new Row({ staleIfError: '1h' });
    await row.read(instance);
    await instance.cache.expire(row.key);
    instance.proxy.cut();
    await untilAway(instance);
    row.value = new ForbiddenException('no');
    expect(await outcome(row.read(instance))).toBe('no');
    instance.proxy.heal();
    await untilConnected(instance.cache);
    row.value = new Error('down');
    expect(await outcome(row.read(instance))).toBe('down');
  });

  scenario('refreshes ahead once', async (fleet) => {
    const [a, b] = await fleet.pair();
    const row = new Row({ strategy: 'refresh-ahead', ttl: '4s' });
    await row.readOn(a, a, b);
    row.value = 'v2';
    await until(() => row.loads === 2);
    await row.untilCurrentOn(a, b);
    expect([row.loads, a.cache.stats().misses + b.cache.stats().misses]).toEqual([2, 1]);
  });

  scenario('does not feed a loader an L1 value whose invalidation is still on its way', async (fleet) => {
    const [writer, lagging] = [await fleet.start(), await fleet.startProxied()];
    const row = new Row();
    await row.readOn(lagging, lagging);
    lagging.proxy.silence('subscribers');
    row.value = 'v2';
    await writer.cache.delete(row.key);
    expect(await lagging.cache.getOrLoad('page:1', () => row.read(lagging))).toBe('v2');
  });

  scenario('takes as few commands for a batch of 900 as for one of 9', async (fleet) => {
    const { cache } = await fleet.start();
    const commandsFor = async (count: number) => {
      await command(fleet.server, 'CONFIG', 'RESETSTAT');
      const load = async (ids: number[]) => new Map(ids.map((id) => [id, id]));
      await cache.getOrLoadMany(times(count, Number), load, { key: (id) => `row${count}:${id}` });
      const stats = String(await command(fleet.server, 'INFO', 'commandstats'));
      const calls = (name: string) => Number(new RegExp(`cmdstat_${name}:calls=(\\d+)`).exec(stats)?.[1] ?? 0);
      // A heartbeat is one script that asks the time; a renewal comes with it and may add one more.
      // The script that stores has one MGET of its own, and one DEL.
      return calls('mget') - calls('del') + calls('eval') + calls('evalsha') - 2 * calls('time');
    };
    expect(await commandsFor(9)).toBeLessThanOrEqual(3);
    expect(await commandsFor(900)).toBeLessThanOrEqual(3);
  });
});
