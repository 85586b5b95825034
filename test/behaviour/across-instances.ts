import { expect } from '@jest/globals';
import { ManualClock } from '../../libs/cache-guard/src/integrations/testing/manual-clock.js';
import type { Scenario } from '../support/fleet.js';
import { untilInvalidated } from '../support/instance.js';
import { INVALIDATIONS, Row } from '../support/row.js';
import { outlive } from './lifetimes.js';

/** What only instances that share a Redis can show. */
export function acrossInstances(scenario: Scenario): void {
  scenario("reads another instance's entry from Redis once, and then from L1", async (fleet) => {
    const [a, b] = await fleet.pair();
    await new Row().readOn(a, b, b);
    expect(b.cache.stats()).toMatchObject({ redisHits: 1, memoryHits: 1, loads: 0 });
  });

  scenario('keeps an entry in L1 only for what was left of its life', async (fleet) => {
    const [a, b] = await fleet.pair();
    const row = new Row({ ttl: 1000, jitter: 0 });
    await row.read(a);
    const expiry = outlive(1000);
    await outlive(500);
    await row.read(b);
    await expiry;
    await new Row({}, row.key).read(b);
    expect(b.cache.stats().memoryHits).toBe(0);
  });

  scenario('goes back to Redis, not to the loader, after memory.ttl', async (fleet) => {
    const clock = new ManualClock();
    const a = await fleet.start({ clock, memory: { ttl: '1s' } });
    const row = new Row();
    await row.readOn(a, a);
    await clock.advance('1s');
    await row.read(a);
    expect(a.cache.stats()).toMatchObject({ loads: 1, memoryHits: 1, redisHits: 1 });
  });

  for (const [name, invalidate] of Object.entries(INVALIDATIONS)) {
    scenario(`${name} is seen at once with memory: false, however late its message is`, async (fleet) => {
      const [a, b] = [await fleet.start(), await fleet.startProxied()];
      const row = new Row({ memory: false, tags: ['rows'] });
      await row.readOn(a, b);
      b.proxy.delay(300, 'subscribers');
      row.value = 'v2';
      await invalidate(a, row);
      expect(await row.read(b)).toBe('v2');
    });

    scenario(`with memory: false, a read made after ${name} does not join an older load`, async (fleet) => {
      const [a, b] = [await fleet.start(), await fleet.startProxied()];
      const row = new Row({ memory: false, tags: ['rows'] });
      const slow = await row.beginSlowRead(b);
      b.proxy.delay(300, 'subscribers');
      row.value = 'v2';
      await invalidate(a, row);
      const late = row.read(b);
      await slow.finish();
      expect(await late).toBe('v2');
    });

    scenario(`keeps a Redis reply that ${name} overtook out of L1`, async (fleet) => {
      const [a, b] = [await fleet.start(), await fleet.startProxied()];
      const row = new Row({ tags: ['rows'] });
      await row.read(a);
      b.proxy.delay(400, 'commands', { repliesOnly: true });
      const overtaken = row.read(b);
      await outlive(100);
      row.value = 'v2';
      await invalidate(a, row);
      await untilInvalidated(b);
      const late = row.read(b);
      await overtaken;
      b.proxy.heal();
      expect([await late, await row.read(b)]).toEqual(['v2', 'v2']);
    });

    scenario(`keeps versions apart, while ${name} reaches both`, async (fleet) => {
      const [old, next] = [await fleet.start(), await fleet.start({ version: 2 })];
      const row = new Row({ tags: ['rows'] });
      await row.readOn(old, next, old, next);
      expect(row.loads).toBe(2);
      for (const [writer, reader] of [[old, next] as const, [next, old] as const]) {
        row.value += ' changed';
        await invalidate(writer, row);
        await row.untilCurrentOn(reader, writer);
      }
    });
  }

  scenario("loads here when another instance's load fails", async (fleet) => {
    const [a, b] = await fleet.pair();
    const row = Object.assign(new Row(), { value: new Error('database down') as unknown });
    const failing = await row.beginSlowRead(a);
    row.value = 'v2';
    const waiting = row.read(b);
    await expect(failing.finish()).rejects.toThrow('database down');
    expect(await waiting).toBe('v2');
  });

  scenario("waits for another instance's load until maxWait, and then runs one of its own", async (fleet) => {
    const [a, b] = await fleet.pair();
    const row = new Row({ maxWait: 400 });
    const slow = await row.beginSlowRead(a);
    const askedAt = performance.now();
    expect(await Promise.all([row.read(b), row.read(b)])).toEqual(['v1', 'v1']);
    expect(row.loads).toBe(2);
    expect(row.loadTimes[1]! - askedAt).toBeGreaterThan(390);
    await slow.finish();
  });

  scenario('sends what nobody awaited and gives up its leases when it closes', async (fleet) => {
    const [a, b] = await fleet.pair();
    const [changed, loading] = [new Row(), new Row({}, 'row:2')];
    await changed.readOn(a, b);
    await loading.beginSlowRead(a);
    changed.value = 'v2';
    void a.cache.delete(changed.key);
    await a.close();
    expect((await fleet.keys()).filter((key) => key.endsWith(':l'))).toEqual([]);
    await changed.untilCurrentOn(b);
  });

  scenario('clears its own namespace only, without KEYS or FLUSHDB', async (fleet) => {
    const [a, neighbour] = [await fleet.start(), await fleet.start({ namespace: `${fleet.namespace}:other` })];
    const row = new Row({ memory: false });
    await row.read(neighbour);
    row.value = 'v2';
    expect(await row.read(a)).toBe('v2');
    await a.cache.clear();
    expect(await row.read(neighbour)).toBe('v1');
    expect(neighbour.events.filter((event) => event.type === 'invalidation')).toEqual([]);
    expect((await fleet.topology.onPrimaries('INFO', 'commandstats')).join()).not.toMatch(/cmdstat_(keys|flush)/);
  });
}
