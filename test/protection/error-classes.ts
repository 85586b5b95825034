import { expect } from '@jest/globals';
import { NotFoundException } from '@nestjs/common';
import type { Scenario } from '../support/fleet.js';
import { untilStored } from '../support/instance.js';
import { Row, times } from '../support/row.js';
import { failing, outcome } from './source.js';

class NoSuchRow extends Error {}
const classify = (error: unknown) => (error instanceof NoSuchRow ? ('not-found' as const) : undefined);

/** What `classify` makes of a loader's errors. */
export function errorClasses(scenario: Scenario): void {
  scenario('caches a not-found, and throws its class on every instance', async (fleet) => {
    const [a, b] = await fleet.pair({ types: [NoSuchRow] });
    const row = Object.assign(new Row({ classify }), { value: new NoSuchRow('no row') });
    for (const instance of [a, a, b]) await expect(row.read(instance)).rejects.toBeInstanceOf(NoSuchRow);
    expect(await b.cache.getOrLoadMany([1], failing, { key: () => row.key })).toEqual([undefined]);
    expect([row.loads, a.cache.stats().failures]).toEqual([1, 0]);
  });

  scenario('keeps a not-found that cannot be encoded in L1, until it is invalidated', async (fleet) => {
    const a = await fleet.start();
    const error = Object.assign(new NoSuchRow('no row'), { entityClass: Row });
    const row = Object.assign(new Row({ classify, tags: ['rows'] }), { value: error as unknown });
    for (let read = 0; read < 3; read++) {
      const thrown = await row.read(a).catch((caught) => caught);
      expect([thrown instanceof NoSuchRow, thrown.message, thrown.entityClass]).toEqual([true, 'no row', Row]);
      thrown.message += ' for this caller';
    }
    await untilStored(a);
    if (fleet.hasRedis) expect((await fleet.keys()).filter((key) => key.includes(row.key))).toEqual([]);
    row.value = 'v2';
    await a.cache.invalidateTags('rows');
    expect([await row.read(a), row.loads]).toEqual(['v2', 2]);
  });

  scenario('neither caches a client error nor counts it, and gives no fallback for it', async (fleet) => {
    const { cache } = await fleet.start({ defaults: { classify: () => 'client-error', fallback: () => 'spare' } });
    for (let read = 0; read < 40; read++)
      expect(await outcome(cache.getOrLoad(`row:${read % 20}`, failing))).toBe('down');
    expect(cache.stats()).toMatchObject({ loads: 40, failures: 0 });
  });

  scenario('overrules the built-in rules, which stand in if it fails', async (fleet) => {
    const { cache, logs } = await fleet.start();
    const notFound = () => Promise.reject(new NotFoundException());
    await outcome(cache.getOrLoad('row:1', notFound, { classify: () => 'failure' }));
    await Promise.all(
      times(2, (id) => outcome(cache.getOrLoad(`row:bad${id}`, notFound, { classify: () => 'what' as never }))),
    );
    expect(cache.stats().failures).toBe(1);
    expect(logs.filter((line) => line.includes('"classify"'))).toHaveLength(1);
  });
}
