import { describe, expect } from '@jest/globals';
import { RedisProcess } from '../../tools/redis/redis-process.js';
import { withOwnRedis } from '../support/fleet.js';
import { untilConnected } from '../support/instance.js';
import { command } from '../support/redis-address.js';
import { INVALIDATIONS, Row, times } from '../support/row.js';
import { startCluster, startSingle } from '../support/topologies.js';
import { until } from '../support/until.js';
import { expectEverythingToWork } from './workout.js';

describe.each([
  ['one Redis', startSingle],
  ['Cluster', startCluster],
])('SCRIPT FLUSH on %s', (_name, start) => {
  withOwnRedis(start)('changes no answer, and keeps the order of writes', async (fleet) => {
    const [a, b] = await fleet.pair();
    const row = new Row({ tags: ['rows'] });
    for (const invalidate of Object.values(INVALIDATIONS)) {
      await a.cache.delete(row.key);
      const slow = await row.beginSlowRead(a);
      await fleet.topology.onPrimaries('SCRIPT', 'FLUSH');
      row.value += '+';
      const [, , late] = await Promise.all([slow.finish(), invalidate(a, row), row.read(a)]);
      expect([late, await row.read(a)]).toEqual([row.value, row.value]);
      await row.untilCurrentOn(b);
    }
    await untilConnected(a.cache, b.cache);
    await expectEverythingToWork(a, b);
  });
});

describe('a Redis in trouble', () => {
  const scenario = withOwnRedis(startSingle);

  for (const [name, invalidate] of Object.entries(INVALIDATIONS)) {
    scenario(`gives right answers at maxmemory, where ${name} still reaches everyone`, async (fleet) => {
      const [a, b] = await fleet.pair();
      const row = new Row({ tags: ['rows'] });
      await row.readOn(a, b);
      await command(fleet.server, 'CONFIG', 'SET', 'maxmemory', 1);
      const cold = new Row({}, 'row:2');
      expect(await Promise.all(times(20, () => cold.read(a)))).toEqual(times(20, () => 'v1'));
      expect([await cold.read(a), cold.loads]).toEqual(['v1', 1]);

      row.value = 'v2';
      await invalidate(a, row);
      expect(await row.read(a)).toBe('v2');
      await row.untilCurrentOn(b);
      await command(fleet.server, 'CONFIG', 'SET', 'maxmemory', 0);
      expect(await row.read(await fleet.start())).toBe('v2');
    });
  }

  scenario('gives right answers while it evicts keys at random', async (fleet) => {
    const [a, b] = await fleet.pair();
    const used = Number(/used_memory:(\d+)/.exec(await command(fleet.server, 'INFO', 'memory'))![1]);
    await command(fleet.server, 'CONFIG', 'SET', 'maxmemory-policy', 'allkeys-random');
    await command(fleet.server, 'CONFIG', 'SET', 'maxmemory', used + 1_000_000);
    const rows = times(40, (id) => new Row({ tags: [`group:${id % 4}`], memory: false }, `row:${id}`));
    for (let round = 0; round < 12; round++) {
      for (const row of rows.filter((_, id) => round === 0 || id % 4 === round % 4))
        row.value = `${round}`.padEnd(40_000);
      await a.cache.invalidateTags(`group:${round % 4}`);
      await untilConnected(a.cache);
      for (const row of rows) expect((await row.read(b)).trim()).toBe(row.value.trim());
    }
    expect(await command(fleet.server, 'INFO', 'stats')).toMatch(/evicted_keys:[1-9]/);
  });

  scenario('gives right answers while it is read-only, and takes the invalidations afterwards', async (fleet) => {
    const [a, b] = await fleet.pair();
    const row = new Row();
    await row.readOn(a, b);
    const deadPrimary = await RedisProcess.start();
    await deadPrimary.stop();
    await command(fleet.server, 'REPLICAOF', '127.0.0.1', deadPrimary.port);

    row.value = 'v2';
    expect(await a.cache.delete(row.key)).toEqual({ propagated: false });
    expect([await row.read(a), await new Row({}, 'row:2').read(b)]).toEqual(['v2', 'v1']);
    await command(fleet.server, 'REPLICAOF', 'NO', 'ONE');
    await row.untilCurrentOn(b, a);
    await untilConnected(a.cache, b.cache);
    await expectEverythingToWork(a, b);
  });

  scenario('holds each recent change once, however often a read-only server is connected to', async (fleet) => {
    const a = await fleet.start();
    const deadPrimary = await RedisProcess.start();
    await deadPrimary.stop();
    await a.cache.delete(times(100, (id) => `row:${id}`));
    await command(
      fleet.server,
      'EVAL',
      `for _, key in ipairs(redis.call('KEYS', '*{s:*')) do redis.call('DEL', key) end`,
      0,
    );
    await command(fleet.server, 'REPLICAOF', '127.0.0.1', deadPrimary.port);
    const refusals = async () =>
      /errorstat_READONLY:count=(\d+)/.exec(await command(fleet.server, 'INFO', 'errorstats'));
    await until(async () => Number((await refusals())?.[1]) > 6);
    expect(a.cache.stats().outbox).toBeLessThanOrEqual(100);
  });

  scenario('still delivers invalidations after FLUSHALL', async (fleet) => {
    const [a, b] = await fleet.pair();
    const row = new Row({ tags: ['rows'] });
    for (const invalidate of Object.values(INVALIDATIONS)) {
      await row.readOn(a, b);
      await command(fleet.server, 'FLUSHALL');
      row.value += '+';
      await invalidate(a, row);
      expect(await row.read(a)).toBe(row.value);
      await row.untilCurrentOn(b);
    }
  });
});
