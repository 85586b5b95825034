import { expect, it } from '@jest/globals';
import { until } from '../support/until.js';
import { start } from './harness.js';

const POLICY = { logicalTtl: 1000, ttl: 9000, staleIfError: 9000, jitter: 0 };

it.each([
  ['stands in for a failed load', (cache) => cache.getOrLoad('part', () => Promise.reject(new Error('down')), POLICY)],
  ['`get` has found', (cache) => cache.get('part')],
])('gives a caller who comes after an invalidation no page with a stale part that %s', async (_, readPart) => {
  const { cache, clock } = await start({});
  await cache.getOrLoad('part', () => cache.getOrLoad('row', () => 'old row'), POLICY);
  await clock.advance(1000);
  let finish;
  const early = cache.getOrLoad('page', async () => {
    const part = await readPart(cache);
    await new Promise((resolve) => (finish = resolve));
    return part;
  });
  await until(() => finish);
  await cache.delete('row');
  const late = cache.getOrLoad('page', () => 'new row');
  finish();
  expect([await early, await late]).toEqual(['old row', 'new row']);
});
