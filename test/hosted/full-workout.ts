import { randomUUID } from 'node:crypto';
import { expect } from '@jest/globals';
import { expectEverythingToWork } from '../outages/workout.js';
import { untilStored, type Instance } from '../support/instance.js';
import { Row, times } from '../support/row.js';
import { until } from '../support/until.js';

/** What the instances need, so that some entries can be variants. */
export const PARTITIONED = { partition: () => 'tenant' };

/** The usual workout, and then all that joins keys of different slots: batches of changes, variants, nested entries. */
export async function expectAllSlotsToWork(a: Instance, b: Instance): Promise<void> {
  await expectEverythingToWork(a, b);
  const marks = [a.events.length, b.events.length];
  const name = randomUUID();
  const rows = times(12, (id) => new Row({ tags: [`${name}:${id}`], partition: id % 2 === 0 }, `${name}:${id}`));
  const keys = rows.map(({ key }) => key);
  let pagesBuilt = 0;
  const page = (instance: Instance) =>
    instance.cache.getOrLoad(`${name}:page`, () => (pagesBuilt++, Promise.all(rows.map((row) => row.read(instance)))));

  await page(a);
  await untilStored(a);
  await page(b);
  expect([pagesBuilt, ...rows.map(({ loads }) => loads)]).toEqual(times(13, () => 1));

  const setAll = () => Promise.all(rows.map((row) => a.cache.set(row.key, row.value, row.policy)));
  const changes = [
    () => a.cache.delete(keys),
    () => a.cache.expire(keys),
    () => a.cache.invalidateTags(keys),
    setAll,
    () => a.cache.transaction(async () => (await a.cache.invalidateTags(keys), setAll())),
  ];
  for (const [version, change] of changes.entries()) {
    for (const row of rows) row.value = version;
    await change();
    for (const instance of [b, a]) await until(async () => (await page(instance)).every((value) => value === version));
  }

  // A load that lasts until its lease has been renewed, and one that fails.
  const slowRow = new Row({}, `${name}:slow`);
  const slow = await slowRow.beginSlowRead(a);
  const waiting = slowRow.read(b);
  await until(() => performance.now() - slowRow.loadTimes[0]! > 3000);
  expect([await slow.finish(), await waiting, slowRow.loads]).toEqual(['v1', 'v1', 1]);
  await expect(a.cache.getOrLoad(`${name}:failing`, () => Promise.reject(new Error('down')))).rejects.toThrow('down');

  const events = [a, b].flatMap((instance, index) => instance.events.slice(marks[index]));
  expect(events.filter((event) => event.type === 'connection')).toEqual([]);
}
