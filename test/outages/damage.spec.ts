import { describe, expect } from '@jest/globals';
import { withOwnRedis, type Fleet } from '../support/fleet.js';
import { untilConnected, type Instance } from '../support/instance.js';
import { command } from '../support/redis-address.js';
import { Row } from '../support/row.js';
import { startSingle } from '../support/topologies.js';
import { until } from '../support/until.js';
import { expectEverythingToWork } from './workout.js';

type Damage = (run: (name: string, ...args: (string | number | Buffer)[]) => Promise<any>, key: string) => Promise<any>;

const replaceWith =
  (name: string, ...args: (string | Buffer)[]): Damage =>
  (run, key) =>
    run('EVAL', 'redis.call("DEL", KEYS[1]) redis.call(ARGV[1], KEYS[1], unpack(ARGV, 2))', 1, key, name, ...args);

const DAMAGES: Record<string, Damage> = {
  evicted: (run, key) => run('DEL', key),
  'replaced with text': replaceWith('SET', 'garbage'),
  'replaced with nothing': replaceWith('SET', ''),
  'replaced with bytes': replaceWith('SET', Buffer.from([0xff, 0, 0xfe, 10, 0x80, 58, 124])),
  'replaced with a list': replaceWith('RPUSH', 'garbage'),
  'replaced with a hash': replaceWith('HSET', 'garbage', 'garbage'),
  'replaced with a sorted set': replaceWith('ZADD', '1', 'garbage'),
  'cut short': async (run, key) => {
    const script = 'local v = redis.call("GET", KEYS[1]) redis.call("SET", KEYS[1], v:sub(1, #v / 2))';
    if ((await run('TYPE', key)) === 'string') await run('EVAL', script, 1, key);
  },
};

const POLICY = { memory: false, partition: false, rateLimit: { perSecond: 1000 } };

/** Leaves every kind of key in Redis, with old values behind a clear, a tag and a variant's delete. */
async function furnish(fleet: Fleet, a: Instance) {
  const rows = [
    new Row(POLICY, 'row:cleared'),
    new Row({ ...POLICY, tags: ['changed'] }, 'row:tagged'),
    new Row({ ...POLICY, partition: true }, 'row:variant'),
    new Row({ ...POLICY, tags: ['kept'], bloom: { name: 'ids', id: 7, absent: () => 'refused' } }, 'row:kept'),
    new Row({ ...POLICY, partition: true }, 'row:kept-variant'),
  ];
  await command(fleet.server, 'FLUSHALL');
  await a.cache.bloomFilter('ids').rebuild();
  await rows[0]!.read(a);
  await a.cache.clear();
  for (const row of rows.slice(1)) await row.read(a);
  await a.cache.invalidateTags('changed');
  await a.cache.delete('row:variant');
  for (const row of rows.slice(0, 3)) row.value = 'v2';
  const loading = new Row({ ...POLICY, maxWait: '10m', timeout: '20s' }, 'row:loading');
  const slow = await loading.beginSlowRead(a);
  const keys = await fleet.keys();
  return { rows: [...rows, loading], keys, finish: slow.finish };
}

describe('any one key in Redis', () => {
  const scenario = withOwnRedis(startSingle);

  for (const [name, damage] of Object.entries(DAMAGES)) {
    scenario(`may be ${name}: no old value returns, no id is refused, and the entries heal`, async (fleet) => {
      const [a, b] = await fleet.pair({ partition: () => 'tenant' });
      for (const { cache } of [a, b]) await cache.createBloomFilter('ids', { capacity: 1000, source: () => [7] });
      const first = await furnish(fleet, a);
      await first.finish();
      expect(first.keys.length).toBeGreaterThan(8);

      for (const key of first.keys) {
        const { rows, finish } = await furnish(fleet, a);
        await damage((...args) => command(fleet.server, ...args), key);
        await finish();
        for (const row of rows) expect([key, ...(await row.readOn(b, a))]).toEqual([key, row.value, row.value]);

        const loads = () => rows.reduce((sum, row) => sum + row.loads, 0);
        const healed = async () => {
          const before = loads();
          for (const row of rows) await row.readOn(a, b);
          return loads() === before && (await a.cache.invalidateTags('other')).propagated;
        };
        await until(healed).catch((cause) => Promise.reject(new Error(`${key} did not heal`, { cause })));
        await untilConnected(a.cache, b.cache);
      }
    });
  }
});

describe('garbage on the channel', () => {
  withOwnRedis(startSingle)('is dropped, and real messages still arrive', async (fleet) => {
    const [a, b] = await fleet.pair();
    const row = new Row();
    await row.readOn(a, b);
    const channels = await command<string[]>(fleet.server, 'PUBSUB', 'CHANNELS');
    expect(channels.length).toBeGreaterThan(0);
    const garbage = [
      '',
      ' ',
      'null',
      '7',
      '{}',
      '[]',
      '[[[',
      '{"keys":5}',
      '[1,2,3,4]',
      '__proto__',
      Buffer.of(255, 0),
    ];
    for (const channel of channels) {
      for (const message of garbage) await command(fleet.server, 'PUBLISH', channel, message);
    }
    expect([...(await row.readOn(a, b)), row.loads]).toEqual(['v1', 'v1', 1]);
    await expectEverythingToWork(a, b);
  });
});
