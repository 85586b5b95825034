import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect } from '@jest/globals';
import { withOwnRedis } from '../support/fleet.js';
import { DEFAULT_TIMEOUT, untilConnected, untilStored } from '../support/instance.js';
import { PAUSES } from '../support/pauses.js';
import { Row, times } from '../support/row.js';
import { clientsOf } from '../support/server-view.js';
import { startSingle } from '../support/topologies.js';
import { until } from '../support/until.js';
import { Catalog } from './catalog.js';
import { outagesOf } from './observed.js';
import { Traffic } from './traffic.js';

/** Well past `redisTimeout`, and well short of a lease. */
const PAUSE_MS = 600;
const FILTER = { capacity: 100_000, probeRate: 0, source: () => [1] };

const scenario = withOwnRedis(startSingle, { concurrent: false });

describe.each(Object.entries(PAUSES))('a pause of Redis by %s', (_name, pause) => {
  scenario('costs at most four loads for three reads inside it', async (fleet) => {
    const catalog = await new Catalog(500, { memory: false }).fill(await fleet.start());
    const a = await fleet.start(DEFAULT_TIMEOUT);
    await a.cache.createBloomFilter('ids', FILTER);
    // Every other read is for an id that does not exist, which only the filter keeps from the database.
    const readAbsent = (id: number) => a.cache.getOrLoad(`absent:${id}`, () => null, { bloom: { name: 'ids', id } });
    const traffic = new Traffic(1000, (n) => (n % 2 ? readAbsent(n + 2) : catalog.read(a, catalog.keys[n % 500]!)));
    await until(() => traffic.count > 500);

    const before = a.cache.stats().loads;
    const span = await pause(fleet.server, 300);
    await sleep(3500);
    await traffic.stop();
    expect(traffic.inside(span)).toBeGreaterThan(250);
    expect(a.cache.stats().loads - before).toBeLessThanOrEqual((traffic.inside(span) * 4) / 3);
  });

  scenario('keeps the connections', async (fleet) => {
    const a = await fleet.start(DEFAULT_TIMEOUT);
    const row = new Row({ memory: false });
    await row.read(a);
    const clients = await clientsOf(fleet.server);
    expect(clients.length).toBeGreaterThan(0);
    await pause(fleet.server, PAUSE_MS, () => row.read(a));
    await until(async () => (await a.cache.set('key', 1)).propagated);
    expect(await clientsOf(fleet.server)).toEqual(expect.arrayContaining(clients));
  });

  scenario('keeps a lease, so that its load is the only one and is stored', async (fleet) => {
    const [a, b] = [await fleet.start(DEFAULT_TIMEOUT), await fleet.start()];
    const row = new Row();
    const slow = await row.beginSlowRead(a);
    await pause(fleet.server, PAUSE_MS, () => a.cache.get('other'));
    await until(async () => (await a.cache.set('key', 1)).propagated);
    const waiting = row.read(b);
    // Time for b to take the lease, if it is free.
    await sleep(500);
    expect([await slow.finish(), await waiting, row.loads]).toEqual(['v1', 'v1', 1]);
    await untilStored(a);
    expect(await (await fleet.start()).cache.get(row.key)).toBe('v1');
  });

  scenario('keeps a filter on', async (fleet) => {
    const a = await fleet.start(DEFAULT_TIMEOUT);
    const filter = await a.cache.createBloomFilter('ids', FILTER);
    await pause(fleet.server, PAUSE_MS, () => filter.mightContain(2));
    await until(async () => (await a.cache.set('key', 1)).propagated);
    expect([await filter.mightContain(1), await filter.mightContain(3)]).toEqual([true, false]);
  });

  scenario('does not lose a delete that is followed by close', async (fleet) => {
    const [a, b] = [await fleet.start(DEFAULT_TIMEOUT), await fleet.start()];
    const row = new Row();
    await row.readOn(a, b);
    await untilStored(a);
    await pause(fleet.server, 350, () => a.cache.get('other'));
    row.value = 'v2';
    await a.cache.delete(row.key);
    await a.close();
    expect(await row.read(await fleet.start())).toBe('v2');
    await row.untilCurrentOn(b);
  });

  scenario('does not turn a large delete into a clear', async (fleet) => {
    const [a, b] = [await fleet.start(DEFAULT_TIMEOUT), await fleet.start()];
    const catalog = await new Catalog(100).fill(b);
    const row = new Row({}, 'changed:29999');
    await row.read(b);
    row.value = 'v2';
    await pause(fleet.server, 1000, () => a.cache.delete(times(30_000, (id) => `changed:${id}`)));
    await untilConnected(a.cache);
    await row.untilCurrentOn(b);
    expect(await catalog.reloadsOn([b, await fleet.start()])).toHaveLength(0);
  });
});

describe('a Redis that stays silent', () => {
  scenario('does not hold up reads, writes or close', async (fleet) => {
    const a = await fleet.start(DEFAULT_TIMEOUT);
    fleet.server.freeze();
    const began = performance.now();
    for (let id = 0; id < 20; id++) {
      expect(await new Row({}, `row:${id}`).read(a)).toBe('v1');
      expect(await a.cache.delete(`row:${id}`)).toEqual({ propagated: false });
    }
    // One wait of `redisTimeout` for each call would be 10 s.
    expect(performance.now() - began).toBeLessThan(3000);
    await a.close();
    expect(performance.now() - began).toBeLessThan(8000);
  });
});

describe('a link of 100 Mbit/s', () => {
  scenario('carries six values of 4 MB with no outage', async (fleet) => {
    const a = await fleet.startProxied(DEFAULT_TIMEOUT);
    const clients = await clientsOf(fleet.server);
    a.proxy.throttle(100);
    const keys = times(6, (id) => `large:${id}`);
    for (const key of keys) {
      await a.cache.getOrLoad(key, () => 'x'.repeat(4_000_000));
      await untilStored(a);
      await untilConnected(a.cache);
    }
    const b = await fleet.start();
    const countStored = async () => (await Promise.all(keys.map((key) => b.cache.get(key)))).filter(Boolean).length;
    await until(async () => (await countStored()) === 6, 5000).catch(() => undefined); // The count is checked below.
    expect({ stored: await countStored(), outages: outagesOf(a) }).toEqual({ stored: 6, outages: 0 });
    expect(await clientsOf(fleet.server)).toEqual(expect.arrayContaining(clients));
  });
});
