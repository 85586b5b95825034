import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect } from '@jest/globals';
import { NotFoundException } from '@nestjs/common';
import { ManualClock } from '../../libs/cache-guard/src/integrations/testing/manual-clock.js';
import { withOwnRedis } from '../support/fleet.js';
import { untilConnected } from '../support/instance.js';
import { INVALIDATIONS, Row, times } from '../support/row.js';
import { startSingle } from '../support/topologies.js';
import { until } from '../support/until.js';

describe('invalidations made while Redis is away', () => {
  const scenario = withOwnRedis(() => startSingle({ persistent: true }));

  scenario('land after 15 s, when Redis returns with its data', async (fleet) => {
    const [a, b] = await fleet.pair();
    const [row, untouched] = [new Row(), new Row({}, 'row:2')];
    for (const each of [row, untouched]) await each.readOn(a, b);
    await fleet.server.kill();
    row.value = 'v2';
    expect(await a.cache.delete(row.key)).toEqual({ propagated: false });
    await sleep(15_000);
    await fleet.server.restart();
    await until(() => a.cache.stats().redis === 'up');
    expect(await row.read(a)).toBe('v2');
    await untilConnected(a.cache, b.cache);
    await row.untilCurrentOn(b);
    const fresh = await fleet.start();
    expect([await row.read(fresh), await untouched.read(fresh), untouched.loads]).toEqual(['v2', 'v1', 1]);
  });

  for (const [name, invalidate] of Object.entries(INVALIDATIONS)) {
    scenario(`hold here at once, and never let the old value back: ${name}`, async (fleet) => {
      const [a, b] = [await fleet.startProxied(), await fleet.start()];
      const [row, uncached] = [new Row({ tags: ['rows'] }), new Row({ tags: ['rows'], memory: false })];
      await row.readOn(a, b);
      a.proxy.cut();
      row.value = uncached.value = 'v2';
      expect(await invalidate(a, row)).toEqual({ propagated: false });
      expect(await row.read(a)).toBe('v2');
      expect(a.cache.stats().outbox).toBeGreaterThan(0);

      a.proxy.delay(20);
      const seen = new Set();
      await until(async () => seen.add(await uncached.read(a)) && a.cache.stats().redis === 'up');
      expect(seen).toEqual(new Set(['v2']));
      await untilConnected(a.cache);
      await row.untilCurrentOn(b, a);
    });
  }

  scenario('include expire', async (fleet) => {
    const [a, b] = [await fleet.startProxied(), await fleet.start()];
    const row = new Row();
    await row.readOn(a, b);
    a.proxy.cut();
    row.value = 'v2';
    expect(await a.cache.expire(row.key)).toEqual({ propagated: false });
    a.proxy.heal();
    await row.untilCurrentOn(b);
  });

  scenario('replay a set as a delete, so that it cannot replace a later value', async (fleet) => {
    const [a, b] = [await fleet.startProxied(), await fleet.start()];
    a.proxy.cut();
    await a.cache.set('key', 'earlier');
    await b.cache.set('key', 'later');
    a.proxy.heal();
    await untilConnected(a.cache);
    for (const { cache } of [a, b, await fleet.start()]) expect(await cache.get('key')).not.toBe('earlier');
  });

  scenario('do not let a set that was stuck on its way replace a later value', async (fleet) => {
    const [a, b] = [await fleet.startProxied({ redisTimeout: '1s' }), await fleet.start()];
    await a.cache.set('key', 'first');
    a.proxy.silence();
    expect(await a.cache.set('key', 'stuck')).toEqual({ propagated: false });
    // With its sender gone, no replay can cover for the command that arrives late.
    await a.close();
    await b.cache.set('key', 'later');
    a.proxy.heal();
    await until(() => a.proxy.connections === 0);
    expect(await (await fleet.start()).cache.get('key')).not.toBe('stuck');
  });

  scenario('keep their order while they wait for a set that got no reply', async (fleet) => {
    const a = await fleet.startProxied();
    await a.cache.set('first', 1);
    a.proxy.silence('commands');
    const sent = a.proxy.bytes + 10_000;
    const writes = [a.cache.set('unanswered', 'x'.repeat(10_000))];
    await until(() => a.proxy.bytes >= sent);
    a.proxy.cut('commands');
    a.proxy.heal();
    await until(() => a.events.some((event) => event.type === 'connection' && event.state === 'away'));
    await until(() => a.cache.stats().redis === 'up');
    const keys = times(100, (id) => `row:${id}`);
    for (const key of keys) {
      writes.push(a.cache.set(key, 'old'));
      // Apart, so that they are not sent as one batch.
      await sleep(2);
      writes.push(a.cache.delete(key));
    }
    await Promise.all(writes);
    await untilConnected(a.cache);
    expect(await (await fleet.start()).cache.getMany(keys)).toEqual(keys.map(() => undefined));
  });

  scenario('survive a second outage in the middle of their replay', async (fleet) => {
    const [a, b] = [await fleet.startProxied(), await fleet.start()];
    const row = new Row();
    await row.readOn(a, b);
    a.proxy.cut();
    row.value = 'v2';
    await a.cache.delete(row.key);
    for (let upForMs = 40; upForMs <= 400; upForMs += 40) {
      a.proxy.delay(30);
      await until(() => a.proxy.connections > 0);
      await sleep(upForMs);
      a.proxy.cut();
    }
    a.proxy.heal();
    await row.untilCurrentOn(b);
  });

  scenario('are reported as lost when the app closes before Redis is back', async (fleet) => {
    const a = await fleet.startProxied();
    a.proxy.cut();
    await a.cache.delete('key');
    await a.close();
    expect(a.logs.at(-1)).toMatch(/1 queued/);
  });

  scenario('are not made up for ids that were missing and still are', async (fleet) => {
    const clock = new ManualClock();
    const a = await fleet.startProxied({ clock });
    const rows = [null, undefined, new NotFoundException()].map((value, id) =>
      Object.assign(new Row({}, `row:${id}`), { value }),
    );
    const scan = () => Promise.allSettled(rows.map((row) => row.read(a)));
    a.proxy.cut();
    await scan();
    await clock.advance('2m');
    await scan();
    // A repeated scan would otherwise overflow the outbox, and so clear the whole namespace.
    expect([rows.map((row) => row.loads), a.cache.stats().outbox]).toEqual([[2, 2, 2], 0]);
  });

  scenario('are queued once each', async (fleet) => {
    const a = await fleet.startProxied();
    a.proxy.cut();
    for (let round = 0; round < 100; round++) await Promise.all([a.cache.delete('key'), a.cache.invalidateTags('tag')]);
    expect(a.cache.stats().outbox).toBe(2);
  });

  scenario('become one clear past a million', async (fleet) => {
    const [a, b] = [await fleet.startProxied(), await fleet.start()];
    const rows = [new Row({}, 'row:0'), new Row({}, 'row:1000999'), new Row({}, 'never deleted')];
    for (const row of rows) await row.readOn(a, b);
    a.proxy.cut();
    await until(() => a.cache.stats().redis === 'away');
    for (const row of rows) row.value = 'v2';
    const deleteBatch = (batch: number) => a.cache.delete(times(1000, (id) => `row:${batch * 1000 + id}`));
    for (let batch = 0; batch < 1000; batch++) await deleteBatch(batch);
    expect(a.cache.stats().outbox).toBe(1_000_000);
    await deleteBatch(1000);
    expect(a.cache.stats().outbox).toBe(1);
    a.proxy.heal();
    for (const row of rows) await row.untilCurrentOn(b);
  });

  scenario('include additions to a Bloom filter', async (fleet) => {
    const [a, b] = [await fleet.startProxied(), await fleet.start()];
    const create = ({ cache }: typeof b) => cache.createBloomFilter('ids', { capacity: 1000, source: () => [1] });
    const [here, there] = [await create(a), await create(b)];
    a.proxy.cut();
    expect(await here.add(2)).toEqual({ propagated: false });
    expect(await here.mightContain(2)).toBe(true);
    a.proxy.heal();
    await untilConnected(a.cache);
    expect([await here.mightContain(2), await there.mightContain(2)]).toEqual([true, true]);
  });
});
