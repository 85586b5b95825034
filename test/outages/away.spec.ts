import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect } from '@jest/globals';
import { withOwnRedis, withSharedRedis } from '../support/fleet.js';
import { untilConnected, untilRecovered, type Instance } from '../support/instance.js';
import { command } from '../support/redis-address.js';
import { INVALIDATIONS, Row, times } from '../support/row.js';
import { startCluster, startSentinel, startSingle } from '../support/topologies.js';
import { until } from '../support/until.js';

const redisTimeout = 1500;

async function timed(work: () => Promise<unknown>): Promise<number> {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

async function expectToShare(a: Instance, b: Instance): Promise<void> {
  await untilConnected(a.cache, b.cache);
  const row = new Row({}, 'shared:1');
  await row.readOn(a, b);
  expect(row.loads).toBe(1);
  row.value = 'v2';
  expect(await a.cache.delete(row.key)).toEqual({ propagated: true });
  await row.untilCurrentOn(b);
}

describe.each([
  ['one Redis', startSingle],
  ['Sentinel', startSentinel],
  ['Cluster', startCluster],
])('the links to %s', (_name, start) => {
  const scenario = withSharedRedis(start);

  scenario('cost one wait of redisTimeout when they go silent, and then none', async (fleet) => {
    const a = await fleet.startProxied({ redisTimeout });
    a.proxy.silence();
    expect(await timed(() => new Row().read(a))).toBeLessThan(2 * redisTimeout);
    const twentyMore = async () => {
      for (let id = 0; id < 20; id++) {
        expect(await new Row({ tags: ['rows'] }, `cold:${id}`).read(a)).toBe('v1');
        expect(await a.cache.delete(`other:${id}`)).toEqual({ propagated: false });
      }
    };
    expect(await timed(twentyMore)).toBeLessThan(redisTimeout);
    a.proxy.heal();
    await expectToShare(a, await fleet.start());
  });

  for (const fault of ['cut', 'silence'] as const) {
    scenario(`let the app start under ${fault}, and are taken up later`, async (fleet) => {
      const proxy = await fleet.proxy();
      proxy[fault]();
      const a = await fleet.start({ address: proxy.address, redisTimeout, connected: false });
      const row = new Row();
      expect(await row.readOn(a, a)).toEqual(['v1', 'v1']);
      expect([row.loads, a.cache.stats().redis]).toEqual([1, 'away']);
      proxy.heal();
      await expectToShare(a, await fleet.start());
    });

    for (const links of ['all', 'subscribers'] as const) {
      scenario(`do not let L1 outlive a message lost in a ${fault} of ${links}`, async (fleet) => {
        const [a, b] = [await fleet.start(), await fleet.startProxied({ redisTimeout })];
        const [changed, untouched] = [new Row(), new Row({}, 'row:2')];
        for (const row of [changed, untouched]) await row.readOn(a, b);
        b.proxy[fault](links);
        changed.value = 'v2';
        await a.cache.delete(changed.key);
        await until(() => b.cache.stats().bus === 'away');
        b.proxy.cut(links);
        b.proxy.heal();
        await untilConnected(b.cache);
        expect([await changed.read(b), await untouched.read(b)]).toEqual(['v2', 'v1']);
        expect(untouched.loads).toBe(1);
      });
    }
  }
});

describe('an instance that is cut off', () => {
  const scenario = withSharedRedis(startSingle);

  for (const [name, invalidate] of Object.entries(INVALIDATIONS)) {
    scenario(`follows a ${name} that it missed for 2 s`, async (fleet) => {
      const [a, b] = [await fleet.start(), await fleet.startProxied()];
      const row = new Row({ tags: ['rows'] });
      await row.readOn(a, b);
      b.proxy.cut();
      row.value = 'v2';
      await invalidate(a, row);
      await sleep(2000);
      b.proxy.heal();
      await untilConnected(b.cache);
      expect(await row.read(b)).toBe('v2');
    });

    scenario(`keeps nothing from a load that spans the outage and a missed ${name}`, async (fleet) => {
      const [a, b] = [await fleet.start(), await fleet.startProxied()];
      const row = new Row({ tags: ['rows'] });
      b.proxy.cut();
      const slow = await row.beginSlowRead(b);
      row.value = 'v2';
      await invalidate(a, row);
      b.proxy.heal();
      await untilConnected(b.cache);
      const late = row.read(b);
      await slow.finish();
      expect([await late, ...(await row.readOn(b, a))]).toEqual(['v2', 'v2', 'v2']);
    });
  }

  scenario("stops waiting for another instance's load", async (fleet) => {
    const [a, b] = [await fleet.start(), await fleet.startProxied()];
    const row = new Row({ maxWait: '10m', timeout: '20s' });
    const slow = await row.beginSlowRead(a);
    const waiting = row.read(b);
    await b.cache.get('a round trip');
    b.proxy.cut();
    expect(await waiting).toBe('v1');
    await slow.finish();
  });
});

describe('a stalled Cluster node', () => {
  withOwnRedis(startCluster)('costs one wait, and the instance recovers', async (fleet) => {
    const [a, b] = await fleet.pair({ redisTimeout });
    await command(fleet.server, 'CLIENT', 'PAUSE', 3 * redisTimeout);
    const readInTurn = async () => {
      for (let id = 0; id < 30; id++) expect(await new Row({}, `row:${id}`).read(a)).toBe('v1');
    };
    expect(await timed(readInTurn)).toBeLessThan(2 * redisTimeout);
    await expectToShare(a, b);
  });
});

describe('a stalled event loop', () => {
  withOwnRedis(startSingle)('is not taken for an outage', async (fleet) => {
    const a = await fleet.startProxied({ redisTimeout: '1s' });
    a.proxy.delay(50);
    const read = new Row().read(a);
    await sleep(10);
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1200);
    await read;
    expect(a.logs.filter((line) => line.includes('away'))).toEqual([]);
  });
});

describe('a Redis that dies', () => {
  const scenario = withOwnRedis(startSingle);

  scenario('leaves L1 serving, and one load an instance', async (fleet) => {
    const [a, b] = await fleet.pair();
    const [warm, cold] = [new Row(), new Row({}, 'row:2')];
    await warm.readOn(a, b);
    await fleet.server.kill();
    expect(await Promise.all(times(100, (index) => cold.read(index % 2 ? a : b)))).toEqual(times(100, () => 'v1'));
    await until(() => [a, b].every(({ cache }) => cache.stats().redis === 'away'));
    await warm.readOn(a, b);
    await cold.readOn(a, b);
    expect([warm.loads, cold.loads]).toEqual([1, 2]);
    await fleet.server.restart();
    await expectToShare(a, b);
  });

  scenario('does not cost a load in flight its callers', async (fleet) => {
    const a = await fleet.start();
    const slow = await new Row().beginSlowRead(a);
    await fleet.server.kill();
    expect(await slow.finish()).toBe('v1');
  });

  scenario('may be absent at start-up', async (fleet) => {
    await fleet.server.kill();
    const a = await fleet.start({ connected: false });
    expect(await new Row().read(a)).toBe('v1');
    await fleet.server.restart();
    await expectToShare(a, await fleet.start());
  });

  scenario('does not let a load from before it came back empty store its result', async (fleet) => {
    const [a, b] = await fleet.pair();
    const row = new Row({ tags: ['rows'] });
    const slow = await row.beginSlowRead(a);
    row.value = 'v2';
    await b.cache.invalidateTags('rows');
    await fleet.server.restart();
    await untilRecovered(a, b);
    await slow.finish();
    expect(await row.readOn(b, a)).toEqual(['v2', 'v2']);
  });
});
