import { describe, expect } from '@jest/globals';
import { withOwnRedis, type Fleet } from '../support/fleet.js';
import { untilStored } from '../support/instance.js';
import { command } from '../support/redis-address.js';
import { Row, times } from '../support/row.js';
import { startSingle } from '../support/topologies.js';
import { until } from '../support/until.js';

async function bytesInRedis(fleet: Fleet): Promise<number> {
  const script = `local sum = 0
    for _, key in ipairs(redis.call('KEYS', '*')) do sum = sum + redis.call('MEMORY', 'USAGE', key, 'SAMPLES', 0) end
    return sum`;
  return command(fleet.server, 'EVAL', script, 0);
}

describe('what the cache leaves in Redis', () => {
  const scenario = withOwnRedis(startSingle);

  scenario('stops growing however many tags are invalidated, and no old value comes back', async (fleet) => {
    const a = await fleet.start();
    const row = new Row({ tags: ['rows'], memory: false, ttl: 'never' });
    await row.read(a);
    row.value = 'v2';
    await a.cache.invalidateTags('rows');
    const sizes = [];
    for (let half = 0; half < 2; half++) {
      for (let batch = 0; batch < 300; batch++)
        await a.cache.invalidateTags(times(1000, (id) => `${half}:${batch}:${id}`));
      sizes.push(await bytesInRedis(fleet));
    }
    expect(sizes[1]).toBeLessThan(sizes[0]! * 1.3);
    expect(await row.read(a)).toBe('v2');
  });

  scenario('goes with the entries, variants and failed loads included', async (fleet) => {
    const a = await fleet.start({ partition: () => 'tenant' });
    for (let id = 0; id < 30; id++) {
      const row = new Row({ ttl: 200, tags: [`tag:${id}`], partition: id % 2 === 0, breaker: false }, `row:${id}`);
      if (id % 3 === 0) row.value = new Error('database down');
      await row.read(a).catch(() => undefined);
      await a.cache.delete(`never read:${id}`);
    }
    await until(async () => (await fleet.keys()).length <= 4);
  });

  scenario("lets the records of what a 'never' entry was built from expire", async (fleet) => {
    const a = await fleet.start();
    await a.cache.getOrLoad('page:1', () => new Row().read(a), { ttl: 'never' });
    await untilStored(a);
    const record = (await fleet.keys()).find((key) => key.endsWith('row:1}:g'))!;
    await until(async () => (await command(fleet.server, 'TTL', record)) > 86_400);
    // With the claim's token, a record that a delete has removed could be made again.
    const entry = await command<string>(fleet.server, 'GET', record.slice(0, -2));
    expect(entry).not.toContain(await command(fleet.server, 'GET', record));
  });

  scenario('costs the same to invalidate by tag for ten entries as for two thousand', async (fleet) => {
    const a = await fleet.start();
    const writesFor = async (count: number) => {
      await Promise.all(times(count, (id) => new Row({ tags: [`of ${count}`] }, `row:${count}:${id}`).read(a)));
      await untilStored(a);
      const changes = async () =>
        Number(/rdb_changes_since_last_save:(\d+)/.exec(await command(fleet.server, 'INFO', 'persistence'))![1]);
      const before = await changes();
      await a.cache.invalidateTags(`of ${count}`);
      return (await changes()) - before;
    };
    // The allowance is for heartbeats that fall in between.
    expect(await writesFor(2000)).toBeLessThan((await writesFor(10)) + 20);
  });
});
