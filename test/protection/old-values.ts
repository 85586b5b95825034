import { expect } from '@jest/globals';
import { ForbiddenException, NotFoundException } from '@nestjs/common';
import type { CachePolicy } from 'nestjs-cache-guard';
import { ManualClock } from '../../libs/cache-guard/src/integrations/testing/manual-clock.js';
import type { Fleet, Scenario } from '../support/fleet.js';
import { Row } from '../support/row.js';
import { until } from '../support/until.js';
import { failing, outcome } from './source.js';

/** A row that both instances hold as "v1", no longer fresh. */
async function expiredRow(fleet: Fleet, policy: CachePolicy<any>) {
  const clock = new ManualClock();
  const [a, b] = await fleet.pair({ clock });
  const row = new Row(policy);
  await row.readOn(a, b);
  await a.cache.expire(row.key);
  await until(() => b.events.some((event) => event.type === 'invalidation'));
  return { a, b, row, clock };
}

export function oldValues(scenario: Scenario): void {
  scenario('stands in for a failed load, is not stored as fresh, and says so in the log', async (fleet) => {
    const { a, b, row } = await expiredRow(fleet, { staleIfError: '1h' });
    row.value = new Error('down');
    expect(await row.readOn(a, b)).toEqual(['v1', 'v1']);
    expect(a.logs.filter((line) => line.includes('an old value stands in'))).toHaveLength(1);
    row.value = 'v2';
    expect(await row.readOn(a, b)).toEqual(['v2', 'v2']);
  });

  scenario('does not stand in once it is invalidated during the failing load', async (fleet) => {
    const { a, row } = await expiredRow(fleet, { staleIfError: '1h', tags: ['rows'] });
    row.value = new Error('down');
    const read = await row.beginSlowRead(a);
    await a.cache.invalidateTags('rows');
    expect(await outcome(read.finish())).toBe('down');
  });

  scenario('answers after softTimeout while the load goes on', async (fleet) => {
    const { a, row, clock } = await expiredRow(fleet, { staleIfError: '1h', softTimeout: 100 });
    row.value = 'v2';
    const release = row.holdNextLoad();
    const read = row.read(a);
    await until(() => row.loads === 2);
    await clock.advance(100);
    expect(await read).toBe('v1');
    release();
    expect(await row.read(a)).toBe('v2');
    expect(row.loads).toBe(2);
  });

  for (const error of [new NotFoundException(), new ForbiddenException()]) {
    scenario(`is served nowhere once a refresh gets a ${error.getStatus()}`, async (fleet) => {
      const { a, b, row } = await expiredRow(fleet, { logicalTtl: '1m', staleIfError: '1h', fallback: () => 'spare' });
      row.value = error;
      expect(await row.read(a)).toBe('v1');
      await until(async () => (await a.cache.get(row.key)) === undefined);
      await until(() => a === b || b.cache.stats().memory.entries === 0);
      await expect(row.read(a)).rejects.toBeInstanceOf(error.constructor);
      await expect(row.read(b)).rejects.toBeInstanceOf(error.constructor);
    });
  }

  scenario('backs a failing refresh off', async (fleet) => {
    const { a, row, clock } = await expiredRow(fleet, { logicalTtl: '1m' });
    row.value = new Error('down');
    await row.read(a);
    await until(() => a.logs.some((line) => line.includes('was not refreshed')));
    for (let read = 0; read < 20; read++) expect(await row.read(a)).toBe('v1');
    expect(row.loads).toBe(2);
    row.value = 'v2';
    await clock.advance(250);
    await row.untilCurrentOn(a);
  });

  for (const memory of [true, false]) {
    scenario(`backs off a hot key whose source is down, with memory: ${memory}`, async (fleet) => {
      const { a, row, clock } = await expiredRow(fleet, { staleIfError: '1h', memory: memory || !fleet.hasRedis });
      row.value = new Error('down');
      for (let read = 0; read < 50; read++) expect(await row.read(a)).toBe('v1');
      expect(row.loads).toBe(1 + 3);
      row.value = 'v2';
      await clock.advance(250);
      expect(await row.read(a)).toBe('v2');
    });
  }

  scenario('loads during a backoff once the stale value is invalidated', async (fleet) => {
    const { a, row } = await expiredRow(fleet, { staleIfError: '1h' });
    row.value = new Error('down');
    await row.readOn(a, a, a, a);
    row.value = 'v2';
    await a.cache.delete(row.key);
    expect(await row.read(a)).toBe('v2');
  });

  scenario('gives the fallback the error, and never stores its value', async (fleet) => {
    const { cache } = await fleet.start();
    const fallback = (error: unknown) => `spare for ${(error as Error).message}`;
    expect(await cache.getOrLoad<string>('row:1', failing, { fallback })).toBe('spare for down');
    expect(await cache.getOrLoad('row:1', () => 'real', { fallback })).toBe('real');
    expect(cache.stats().fallbacks).toBe(1);
  });
}
