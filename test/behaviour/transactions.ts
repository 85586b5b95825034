import { AsyncResource } from 'node:async_hooks';
import { expect } from '@jest/globals';
import type { Scenario } from '../support/fleet.js';
import { INVALIDATIONS, Row } from '../support/row.js';

/** Changes made inside `transaction` take effect when it ends. */
export function transactions(scenario: Scenario): void {
  for (const [name, invalidate] of Object.entries(INVALIDATIONS)) {
    scenario(`serves the committed row although a reader refilled it after ${name}`, async (fleet) => {
      const [a, b] = await fleet.pair();
      const row = new Row({ tags: ['rows'] });
      const readOutside = AsyncResource.bind(() => row.readOn(a, b));
      await a.cache.transaction(async () => {
        await invalidate(a, Object.assign(new Row(row.policy), { value: 'v2' }));
        expect(await readOutside()).toEqual(['v1', 'v1']);
        row.value = 'v2';
      });
      expect(await row.read(a)).toBe('v2');
      await row.untilCurrentOn(b);
    });
  }

  scenario('sends reads inside to their loaders and stores nothing', async (fleet) => {
    const [a, b] = await fleet.pair();
    const [cached, cold] = [new Row(), new Row({}, 'row:2')];
    await cached.read(a);
    const inside = await a.cache.transaction(async () => [
      await a.cache.getOrLoad(cached.key, () => 'uncommitted'),
      await a.cache.getOrLoad(cold.key, () => 'uncommitted'),
    ]);
    expect(inside).toEqual(['uncommitted', 'uncommitted']);
    expect([...(await cached.readOn(a, b)), ...(await cold.readOn(b, a))]).toEqual(['v1', 'v1', 'v1', 'v1']);
  });

  scenario('turns writes into deletes when the work fails', async (fleet) => {
    const [a, b] = await fleet.pair();
    const error = new Error('rolled back');
    await a.cache.set('key', 'v1');
    const work = async () => {
      await a.cache.set('key', 'uncommitted');
      throw error;
    };
    await expect(a.cache.transaction(work)).rejects.toBe(error);
    expect([await a.cache.get('key'), await b.cache.get('key')]).toEqual([undefined, undefined]);
  });

  scenario('waits for the outermost of nested transactions', async (fleet) => {
    const { cache } = await fleet.start();
    const getOutside = AsyncResource.bind(() => cache.get('key'));
    await cache.set('key', 'v1');
    await cache.transaction(async () => {
      await cache.transaction(() => cache.set('key', 'v2'));
      expect(await getOutside()).toBe('v1');
    });
    expect(await cache.get('key')).toBe('v2');
  });

  scenario('does not keep the write of an inner transaction that failed', async (fleet) => {
    const { cache } = await fleet.start();
    const inner = async () => {
      await cache.set('key', 'uncommitted');
      throw new Error('rolled back to the savepoint');
    };
    await cache.transaction(() => cache.transaction(inner).catch(() => undefined));
    expect(await cache.get('key')).toBeUndefined();
  });

  scenario('applies changes in the order in which they were made', async (fleet) => {
    const [a, b] = await fleet.pair();
    await a.cache.transaction(async () => {
      await a.cache.set('deleted', 1);
      await a.cache.delete('deleted');
      await a.cache.set('tagged', 1, { tags: ['rows'] });
      await a.cache.invalidateTags('rows');
      await a.cache.set('twice', 1);
      await a.cache.set('twice', 2);
    });
    for (const { cache } of [a, b]) {
      expect([await cache.get('deleted'), await cache.get('tagged')]).toEqual([undefined, undefined]);
      expect(await cache.get('twice')).not.toBe(1);
    }
  });

  scenario('does not lose a delete made by work that outlives its transaction', async (fleet) => {
    const { cache } = await fleet.start();
    await cache.set('key', 'v1');
    const straggler = await cache.transaction(async () => AsyncResource.bind(() => cache.delete('key')));
    await straggler();
    expect(await cache.get('key')).toBeUndefined();
  });
}
