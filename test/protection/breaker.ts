import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from '@jest/globals';
import { ForbiddenException, HttpException, InternalServerErrorException, NotFoundException } from '@nestjs/common';
import type { Scenario } from '../support/fleet.js';
import type { Instance } from '../support/instance.js';
import { times } from '../support/row.js';
import { until } from '../support/until.js';
import { failing, outcome, Source } from './source.js';

const stateOf = ({ cache }: Instance) => cache.stats().names.row!.breaker;

const refused = () => Promise.reject(Object.assign(new Error('connect'), { code: 'ECONNREFUSED' }));

async function failTen({ cache }: Instance, loader: () => Promise<never> = failing) {
  for (let id = 0; id < 10; id++) await outcome(cache.getOrLoad(`row:${id}`, loader));
}

/** Asks for three keys at once while the breaker is half-open. The probe among them hangs until `finish`. */
async function holdProbe(instance: Instance) {
  await until(() => stateOf(instance) === 'half-open');
  const source = new Source();
  const load = (ids: string[]) => source.query(new Map(ids.map((id) => [id, 'ok'])));
  const reads = times(3, (id) => outcome(instance.cache.getOrLoadMany([`row:probe${id}`], load, { key: String })));
  await until(() => instance.cache.stats().refusals + source.queries === 3);
  return { source, finish: () => (source.open(), Promise.all(reads)) };
}

export function breaker(scenario: Scenario): void {
  scenario('opens after ten failures, still serves hits, and leaves other names alone', async (fleet) => {
    const instance = await fleet.start();
    const { cache } = instance;
    await cache.set('row:known', 'kept');
    await failTen(instance);
    expect(stateOf(instance)).toBe('open');
    expect(await cache.getOrLoad('row:known', failing)).toBe('kept');
    expect(await cache.getOrLoad('user:1', () => 'loaded')).toBe('loaded');
    expect(await cache.getOrLoad('row:new', () => 'loaded', { breaker: false })).toBe('loaded');
  });

  scenario('lets one load probe, and closes when it succeeds', async (fleet) => {
    const instance = await fleet.start({ defaults: { breaker: { resetTimeout: 50 } } });
    const { cache, events } = instance;
    await failTen(instance);
    const probe = await holdProbe(instance);
    expect((await probe.finish()).flat().sort()).toEqual(['BREAKER_OPEN', 'BREAKER_OPEN', 'ok']);
    expect(await cache.getOrLoad('row:other', () => 'ok')).toBe('ok');
    const states = events.flatMap((event) => (event.type === 'breaker' ? [event.state] : []));
    expect(states).toEqual(['open', 'half-open', 'closed']);
  });

  scenario('is not blocked by a probe that hangs', async (fleet) => {
    const instance = await fleet.start();
    await failTen(instance);
    const probe = await holdProbe(instance);
    await until(async () => (await outcome(instance.cache.getOrLoad('row:next', () => 'ok'))) === 'ok');
    expect(probe.source.running).toBe(1);
    await probe.finish();
  });

  scenario('stays closed for a hundred 4xx answers, but not for 429s', async (fleet) => {
    const instance = await fleet.start();
    for (let id = 100; id < 200; id++) {
      const error = id % 2 ? new NotFoundException() : new ForbiddenException();
      await expect(instance.cache.getOrLoad(`row:${id}`, () => Promise.reject(error))).rejects.toBe(error);
    }
    expect(instance.cache.stats()).toMatchObject({ failures: 0, names: { row: { breaker: 'closed' } } });
    const throttled = await fleet.start();
    await failTen(throttled, () => Promise.reject(new HttpException('slow down', 429)));
    expect(stateOf(throttled)).toBe('open');
  });

  scenario('keeps loading other keys while one fails for ever', async (fleet) => {
    const { cache } = await fleet.start();
    for (let attempt = 0; attempt < 50; attempt++) {
      expect(await outcome(cache.getOrLoad('row:broken', failing))).toBe('down');
    }
    expect(await cache.getOrLoad('row:fine', () => 'ok')).toBe('ok');
  });

  scenario('does not let broken keys take every probe', async (fleet) => {
    const instance = await fleet.start();
    await failTen(instance);
    for (const key of ['row:0', 'row:1'])
      await until(async () => (await outcome(instance.cache.getOrLoad(key, failing))) === 'down');
    await until(() => stateOf(instance) === 'half-open');
    for (const id of [0, 1, 0, 1]) await outcome(instance.cache.getOrLoad(`row:${id}`, failing));
    expect(await instance.cache.getOrLoad('row:fine', () => 'ok')).toBe('ok');
    expect(stateOf(instance)).toBe('closed');
  });

  scenario('closes after an outage although a hot key stays broken and every key has failed', async (fleet) => {
    const instance = await fleet.start({ defaults: { breaker: { resetTimeout: 20 } } });
    const { cache } = instance;
    await failTen(instance);
    for (const key of ['row:0', 'row:1'])
      await until(async () => (await outcome(cache.getOrLoad(key, failing))) === 'down');
    // In one turn, and the broken key first.
    const readBoth = () =>
      Promise.all([cache.getOrLoad('row:0', failing), cache.getOrLoad('row:1', () => 'ok')].map(outcome));
    await until(async () => (await readBoth())[1] === 'ok', 5000);
    expect(stateOf(instance)).toBe('closed');
  });

  scenario('tries a dead source ever more rarely, with one key or with many', async (fleet) => {
    for (const keyOf of [() => 'row:hot', (attempt: number) => `row:new${attempt}`]) {
      const instance = await fleet.start();
      await failTen(instance);
      const openedAt = performance.now();
      let attempt = 0;
      await until(
        async () => (
          await outcome(instance.cache.getOrLoad(keyOf(attempt++), failing)),
          instance.cache.stats().loads >= 14
        ),
      );
      // Pauses of 80, 160 and 320 ms at the least.
      expect(performance.now() - openedAt).toBeGreaterThan(500);
      await until(async () => (await outcome(instance.cache.getOrLoad(keyOf(attempt++), () => 'ok'))) === 'ok');
    }
  });

  scenario('asks for a retry within 100 ms, and forgets the failures once it has closed', async (fleet) => {
    const { cache } = await fleet.start({ defaults: { concurrency: 1 } });
    const reads = await Promise.allSettled(times(14, (id) => cache.getOrLoad(`row:${id}`, failing)));
    const refusal = (reads.at(-1) as PromiseRejectedResult).reason;
    expect([refusal.code, refusal.retryAfterMs <= 100]).toEqual(['BREAKER_OPEN', true]);
    await until(async () => (await outcome(cache.getOrLoad('row:valid', () => 'ok'))) === 'ok');
    await outcome(cache.getOrLoad('row:one more', failing));
    expect(cache.stats().names.row!.breaker).toBe('closed');
  });

  scenario('counts the successes that came before the first failure', async (fleet) => {
    const instance = await fleet.start({ defaults: { breaker: { rollingCountTimeout: '1h' } } });
    await Promise.all(times(20, (id) => instance.cache.getOrLoad(`row:good${id}`, () => id)));
    await failTen(instance, refused);
    expect(stateOf(instance)).toBe('closed');
  });

  scenario('stays closed under ten unknown errors for each success, but not under trouble', async (fleet) => {
    const instance = await fleet.start({ defaults: { breaker: { rollingCountTimeout: '1h' } } });
    const errors = [new Error('No such row'), new InternalServerErrorException(), 'a string'];
    for (const [round, error] of errors.entries()) {
      expect(await instance.cache.getOrLoad(`row:good${round}`, () => 'ok')).toBe('ok');
      for (let id = 0; id < 10; id++)
        await outcome(instance.cache.getOrLoad(`row:bad${round}-${id}`, () => Promise.reject(error)));
    }
    expect(stateOf(instance)).toBe('closed');
    await failTen(instance, refused);
    expect(instance.events.some(({ type }) => type === 'breaker')).toBe(true);
  });

  scenario('is never opened by errors of the language, unless classify says so', async (fleet) => {
    const bug = async () => JSON.parse('abc') as never;
    const instance = await fleet.start();
    await failTen(instance, bug);
    expect(instance.cache.stats()).toMatchObject({ failures: 10, names: { row: { breaker: 'closed' } } });
    const strict = await fleet.start({ defaults: { classify: () => 'failure' } });
    await failTen(strict, bug);
    expect(stateOf(strict)).toBe('open');
  });

  scenario('opens for unknown errors once nothing has succeeded for half of its window', async (fleet) => {
    const { cache, events } = await fleet.start({ defaults: { breaker: { rollingCountTimeout: 400 } } });
    await cache.getOrLoad('row:good', () => 'ok');
    let id = 0;
    await until(async () => {
      await Promise.all(times(10, () => outcome(cache.getOrLoad(`row:${id++}`, failing))));
      return events.some(({ type }) => type === 'breaker');
    });
    expect(cache.stats().failures).toBeGreaterThanOrEqual(10);
  });

  scenario('is not opened by a few broken rows, though nothing else is loaded', async (fleet) => {
    const { cache, events } = await fleet.start({ defaults: { breaker: { rollingCountTimeout: 40 } } });
    // Each row counts once in a window, so this takes a dozen windows.
    for (const end = performance.now() + 500; performance.now() < end; await sleep(2))
      for (const key of ['row:1', 'row:2']) await outcome(cache.getOrLoad(key, failing));
    expect(events.filter(({ type }) => type === 'breaker')).toEqual([]);
  });

  scenario('gives an expired entry a try of its own while unknown errors take every probe', async (fleet) => {
    const instance = await fleet.start();
    const { cache, events } = instance;
    await cache.set('row:good', 'old', { ttl: 300 });
    let id = 0;
    const bad = () => outcome(cache.getOrLoad(`row:bad${id++}`, failing));
    const opened = () => events.filter((event) => event.type === 'breaker' && event.state === 'open').length;
    while (opened() < 4) await Promise.all([bad(), sleep(2)]);
    expect(await outcome(cache.getOrLoad('row:good', () => 'new'))).toBe('new');
    expect(stateOf(instance)).toBe('closed');
  });

  scenario('closes through a probe that reads another key of its name', async (fleet) => {
    const instance = await fleet.start({ defaults: { breaker: { resetTimeout: 50 } } });
    const { cache } = instance;
    await failTen(instance);
    await until(() => stateOf(instance) === 'half-open');
    expect(await cache.getOrLoad('row:page', () => cache.getOrLoad('row:part', () => 'ok'))).toBe('ok');
    await until(() => stateOf(instance) === 'closed');
  });

  scenario("is not opened by a nested read's refusal", async (fleet) => {
    const instance = await fleet.start();
    const limited = { rateLimit: { perSecond: 0.01, burst: 1 } };
    await instance.cache.getOrLoad('part:first', () => 1, limited);
    await failTen(instance, () => instance.cache.getOrLoad('part:next', failing, limited));
    expect(instance.cache.stats()).toMatchObject({ refusals: 10, names: { row: { breaker: 'closed' } } });
  });
}
