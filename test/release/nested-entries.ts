import { expect } from '@jest/globals';
import type { Fleet, Scenario } from '../support/fleet.js';
import type { Instance } from '../support/instance.js';
import { INVALIDATIONS, Row } from '../support/row.js';
import { until } from '../support/until.js';
import { untilStored } from './redis-state.js';
import type { Side } from './side.js';

const CHANGED = ['page of v2', 'page of v2'];

/** A page that the present code built from a cached row goes when a release invalidates that row. */
export function nestedEntries(scenario: Scenario, release: Side, present: Side): void {
  /** Caches two pages: one over a row that the release had cached, and one over a row that its own loader loads. */
  async function cachePages(fleet: Fleet) {
    const [old, builder] = [await release.start(fleet), await present.start(fleet)];
    const rows = [1, 2].map((id) => new Row({ tags: [`tag of row:${id}`] }, `row:${id}`));
    const readPage = (instance: Instance, row: Row) =>
      instance.cache.getOrLoad(`page:${row.key}`, async () => `page of ${await row.read(instance)}`);
    const readPages = (instance: Instance) => Promise.all(rows.map((row) => readPage(instance, row)));
    await rows[0]!.read(old);
    await readPages(builder);
    await untilStored(fleet, 2 * rows.length);
    for (const row of rows) row.value = 'v2';
    expect(await readPages(builder)).toEqual(['page of v1', 'page of v1']);
    return { old, builder, rows, readPages };
  }

  const changes = {
    delete: INVALIDATIONS.delete,
    set: INVALIDATIONS.set,
    invalidateTags: ({ cache }: Instance, row: Row) => cache.invalidateTags(`tag of ${row.key}`),
  };
  for (const [name, invalidate] of Object.entries(changes)) {
    scenario(`${name} of a row reaches its page on a running instance`, async (fleet) => {
      const { old, builder, rows, readPages } = await cachePages(fleet);
      for (const row of rows) await invalidate(old, row);
      await until(() => builder.events.filter(({ type }) => type === 'invalidation').length >= rows.length);
      expect(await readPages(builder)).toEqual(CHANGED);
    });

    scenario(`${name} of a row reaches its page on an instance started afterwards`, async (fleet) => {
      const { old, rows, readPages } = await cachePages(fleet);
      for (const row of rows) await invalidate(old, row);
      expect(await readPages(await present.start(fleet))).toEqual(CHANGED);
    });

    scenario(`${name} of a row reaches its page although only the release was running`, async (fleet) => {
      const { old, builder, rows, readPages } = await cachePages(fleet);
      await builder.close();
      for (const row of rows) await invalidate(old, row);
      expect(await readPages(await present.start(fleet))).toEqual(CHANGED);
    });
  }
}
