import { randomBytes } from 'node:crypto';
import { expect } from '@jest/globals';
import type { Fleet, Scenario } from '../support/fleet.js';
import { untilStored } from '../support/instance.js';
import { command } from '../support/redis-address.js';
import { Row, times } from '../support/row.js';

const PAGE = times(500, (id) => ({ id, name: 'Größe 😀 lamp', at: new Date(id) }));

/** Sends a command for the key's entry to whichever primary has it. */
async function onEntry(fleet: Fleet, name: string, key: string, ...args: (string | number)[]) {
  const entry = `${fleet.namespace}:{e:${key}}`;
  return Promise.any((await fleet.topology.primaries()).map((server) => command<any>(server, name, entry, ...args)));
}

/** The `compress` option. */
export function compression(scenario: Scenario): void {
  scenario('stores a fraction of the bytes, which an instance without the option reads', async (fleet) => {
    const [a, b] = await fleet.pair();
    await a.cache.set('plain', PAGE);
    await a.cache.set('written', PAGE, { compress: true, tags: ['pages'] });
    await a.cache.getOrLoad('loaded', () => PAGE, { compress: true });
    await untilStored(a);
    for (const key of ['written', 'loaded']) {
      expect(await b.cache.get(key)).toEqual(PAGE);
      expect(await onEntry(fleet, 'STRLEN', key)).toBeLessThan((await onEntry(fleet, 'STRLEN', 'plain')) / 4);
    }
  });

  scenario('leaves a value that is small, or would not shrink, as it is', async (fleet) => {
    const a = await fleet.start({ defaults: { compress: true } });
    for (const value of ['x'.repeat(900), randomBytes(6000).toString('base64')]) {
      await a.cache.set('key', value);
      expect(await onEntry(fleet, 'GET', 'key')).toContain(value);
    }
  });

  scenario('takes a damaged value for a miss', async (fleet) => {
    const [a, b] = await fleet.pair();
    const row = Object.assign(new Row({ compress: true }), { value: PAGE });
    await row.read(a);
    await untilStored(a);
    await onEntry(fleet, 'SET', row.key, (await onEntry(fleet, 'GET', row.key)).slice(0, -40));
    expect([await row.read(b), row.loads]).toEqual([PAGE, 2]);
  });
}
