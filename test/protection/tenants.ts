import { AsyncLocalStorage } from 'node:async_hooks';
import { expect } from '@jest/globals';
import type { Fleet, Scenario } from '../support/fleet.js';
import type { InstanceOptions } from '../support/instance.js';
import { times } from '../support/row.js';
import { until } from '../support/until.js';
import { failing, outcome, Source } from './source.js';

async function withTenants(fleet: Fleet, options: InstanceOptions = {}) {
  const tenants = new AsyncLocalStorage<any>();
  const instance = await fleet.start({ partition: () => tenants.getStore(), ...options });
  const read = (tenant: unknown, key: string, loader: () => unknown) =>
    outcome(tenants.run(tenant, () => instance.cache.getOrLoad(key, loader)));
  return { ...instance, read };
}

/** One tenant's trouble stays its own. */
export function tenants(scenario: Scenario): void {
  scenario('refuses only the tenant whose database is down', async (fleet) => {
    const { read } = await withTenants(fleet, { defaults: { concurrency: 1 } });
    const reads = await Promise.all([
      Promise.all(times(30, (id) => read('broken', `row:${id}`, failing))),
      Promise.all(times(30, (id) => read('healthy', `row:${id}`, () => 'ok'))),
    ]);
    expect(reads.map((outcomes) => new Set(outcomes))).toEqual([new Set(['down', 'BREAKER_OPEN']), new Set(['ok'])]);
  });

  scenario('serves the others while one tenant’s database hangs', async (fleet) => {
    const { cache, read } = await withTenants(fleet);
    const source = new Source();
    const hung = times(200, (id) => read('hung', `row:${id}`, () => source.query('ok')));
    await until(() => cache.stats().running + cache.stats().queued === 200);
    expect(await read('healthy', 'row:1', () => 'ok')).toBe('ok');
    source.open();
    expect(new Set(await Promise.all(hung))).toEqual(new Set(['ok']));
  });

  scenario('keeps all tenants together within concurrency', async (fleet) => {
    const { cache, read } = await withTenants(fleet, { defaults: { concurrency: 8 } });
    const source = new Source();
    const reads = times(100, (id) => read(id % 5, `row:${id}`, () => source.query('ok')));
    await until(() => cache.stats().queued === 92);
    source.open();
    await Promise.all(reads);
    expect([source.peak, cache.stats().running, cache.stats().queued]).toEqual([8, 0, 0]);
  });

  scenario('shields a database that is down for more tenants than there are breakers', async (fleet) => {
    const { cache, read } = await withTenants(fleet, { defaults: { concurrency: 1 } });
    await Promise.all(times(1500, (tenant) => read(tenant, 'row:1', failing)));
    expect(cache.stats().loads).toBeLessThan(1100);
  });

  scenario('takes a number, a BigInt or an ObjectId, and refuses any other object', async (fleet) => {
    const { cache, read } = await withTenants(fleet);
    const ids = [42, 0, 7n, { toHexString: () => 'abc' }, { toHexString: () => 'def' }];
    for (let round = 0; round < 2; round++) {
      for (const [index, id] of ids.entries()) expect(await read(id, 'row:1', () => index)).toBe(index);
    }
    expect(cache.stats().loads).toBe(ids.length);
    for (const id of [{ id: 1 }, NaN, true]) expect(await read(id, 'row:1', () => 'loaded')).toBe('INVALID_USAGE');
  });
}
