import { expect } from '@jest/globals';
import { withOwnRedis } from '../support/fleet.js';
import { command } from '../support/redis-address.js';
import { startSingle } from '../support/topologies.js';

const names = (prefix: string, length: number) => Array.from({ length }, (_, index) => `${prefix}:${index}`);

withOwnRedis(startSingle)('past 250,000 invalidated tags, old entries go gradually and are counted', async (fleet) => {
  const { cache } = await fleet.start();
  const keys = names('row', 500);
  const store = (key: string, memory = false) =>
    cache.set(key, 1, { ttl: '1h', tags: [key, ...names(key, 3)], memory });
  const lost = async () => (await cache.getMany(keys, { memory: false })).filter((value) => !value).length;
  await Promise.all([...keys, 'changed', 'skipped'].map((key) => store(key)));
  for (const key of ['in L1', 'changed in L1']) await cache.set(key, 1, { ttl: '1h', tags: [key] });
  await cache.invalidateTags(['changed', 'changed in L1']);
  await cache.invalidateTags(names('first', 249_999));
  expect([await lost(), await cache.get('changed')]).toEqual([0, undefined]);
  const redisHits = cache.stats().redisHits;
  expect([await cache.get('in L1'), await cache.get('changed in L1')]).toEqual([1, undefined]);
  expect(cache.stats().redisHits).toBe(redisHits);

  const counted = cache.stats().tagOverflows;
  await cache.invalidateTags(names('more', 30_000));
  const some = await lost();
  expect([some > 25, some < 90, cache.stats().tagOverflows - counted]).toEqual([true, true, some]);
  const ledger = `${fleet.namespace}:{ns}:tags`;
  expect(await command(fleet.server, 'ZCARD', ledger)).toBeLessThanOrEqual(250_001);

  // Release 0.2.0 raises the floor and keeps nothing of what it removes.
  await cache.invalidateTags('skipped');
  await command(fleet.server, 'ZADD', ledger, `-${await command(fleet.server, 'ZSCORE', ledger, '#skipped')}`, 'floor');
  await command(fleet.server, 'ZREM', ledger, '#skipped');
  expect(await cache.get('skipped', { memory: false })).toBeUndefined();
  await cache.invalidateTags(names('last', 2000));
  expect(await lost()).toBe(keys.length);
});
