import { randomUUID } from 'node:crypto';
import { expect } from '@jest/globals';
import type { Instance } from '../support/instance.js';
import { INVALIDATIONS, Row, times } from '../support/row.js';

/** Uses every feature that talks to Redis, and expects each to work across the two instances with no outage. */
export async function expectEverythingToWork(a: Instance, b: Instance): Promise<void> {
  const marks = [a.events.length, b.events.length];
  const name = randomUUID();
  const row = new Row({ tags: ['rows'], rateLimit: { perSecond: 1000 } }, `${name}:1`);
  const slow = await row.beginSlowRead(a);
  expect(await Promise.all([row.read(b), slow.finish()])).toEqual(['v1', 'v1']);
  expect(row.loads).toBe(1);

  for (const invalidate of [...Object.values(INVALIDATIONS), () => a.cache.expire(row.key)]) {
    row.value += '+';
    expect(await invalidate(a, row)).toEqual({ propagated: true });
    await row.untilCurrentOn(b, a);
  }

  const ids = times(50, Number);
  const asked: number[] = [];
  const load = async (missing: number[]) => (asked.push(...missing), new Map(missing.map((id) => [id, id])));
  for (const { cache } of [a, b]) {
    expect(await cache.getOrLoadMany(ids, load, { key: (id) => `${name}:batch:${id}`, tags: ['batch'] })).toEqual(ids);
  }
  expect(asked).toHaveLength(ids.length);

  const options = { capacity: 1000, source: () => ids };
  const [here, there] = [
    await a.cache.createBloomFilter(name, options),
    await b.cache.createBloomFilter(name, options),
  ];
  await here.rebuild();
  await here.add('new');
  expect(await Promise.all([7, 'new', 'missing'].map((id) => there.mightContain(id)))).toEqual([true, true, false]);

  const events = [a, b].flatMap((instance, index) => instance.events.slice(marks[index]));
  expect(events.filter((event) => event.type === 'connection')).toEqual([]);
}
