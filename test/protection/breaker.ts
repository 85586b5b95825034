import { expect } from '@jest/globals';
import { ForbiddenException, HttpException, NotFoundException } from '@nestjs/common';
import type { Scenario } from '../support/fleet.js';
import type { Instance } from '../support/instance.js';
import { until } from '../support/until.js';
import { failing, outcome, Source } from './source.js';

const stateOf = ({ cache }: Instance) => cache.stats().names.row!.breaker;

async function failTen({ cache }: Instance, loader: () => Promise<never> = failing) {
  for (let id = 0; id < 10; id++) await outcome(cache.getOrLoad(`row:${id}`, loader));
}

export function breaker(scenario: Scenario): void {
  scenario('opens after ten failures, still serves hits, and leaves other names alone', async (fleet) => {
    const instance = await fleet.start();
    const { cache } = instance;
    await cache.set('row:known', 'kept');
    await failTen(instance);
    expect(await outcome(cache.getOrLoad('row:new', () => 'loaded'))).toBe('BREAKER_OPEN');
    expect(await cache.getOrLoad('row:known', failing)).toBe('kept');
    expect(await cache.getOrLoad('user:1', () => 'loaded')).toBe('loaded');
    expect(await cache.getOrLoad('row:new', () => 'loaded', { breaker: false })).toBe('loaded');
  });

  scenario('lets one load probe, and closes when it succeeds', async (fleet) => {
    const instance = await fleet.start({ defaults: { breaker: { resetTimeout: 50 } } });
    const { cache, events } = instance;
    await failTen(instance);
    await until(() => stateOf(instance) === 'half-open');
    const source = new Source();
    const probe = cache.getOrLoad('row:probe', () => source.query('ok'));
    await until(() => source.queries === 1);
    expect(await outcome(cache.getOrLoad('row:other', () => 'ok'))).toBe('BREAKER_OPEN');
    source.open();
    await probe;
    expect(await cache.getOrLoad('row:other', () => 'ok')).toBe('ok');
    const states = events.flatMap((event) => (event.type === 'breaker' ? [event.state] : []));
    expect(states).toEqual(['open', 'half-open', 'closed']);
  });

  scenario('is not blocked by a probe that hangs', async (fleet) => {
    const instance = await fleet.start({ defaults: { breaker: { resetTimeout: 50 } } });
    await failTen(instance);
    await until(() => stateOf(instance) === 'half-open');
    const hung = instance.cache.getOrLoad('row:hung', () => new Promise(() => {}), { timeout: 200 });
    expect(await outcome(hung)).toBe('TIMEOUT');
    await until(async () => (await outcome(instance.cache.getOrLoad('row:next', () => 'ok'))) === 'ok');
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

  scenario('does not let one broken key take every probe', async (fleet) => {
    const instance = await fleet.start({ defaults: { breaker: { resetTimeout: 50 } } });
    await failTen(instance);
    for (let round = 0; round < 2; round++) {
      await until(() => stateOf(instance) === 'half-open');
      expect(await outcome(instance.cache.getOrLoad('row:broken', failing))).toBe('down');
    }
    expect(await instance.cache.getOrLoad('row:fine', () => 'ok')).toBe('ok');
    expect(stateOf(instance)).toBe('closed');
  });

  scenario('gives a key whose probe failed one try in each resetTimeout', async (fleet) => {
    const instance = await fleet.start({ defaults: { breaker: { resetTimeout: '1s' } } });
    await failTen(instance);
    await until(() => stateOf(instance) === 'half-open');
    await outcome(instance.cache.getOrLoad('row:broken', failing));
    await until(() => stateOf(instance) === 'half-open');
    const { loads } = instance.cache.stats();
    const startedAt = performance.now();
    for (let attempt = 0; attempt < 20; attempt++) await outcome(instance.cache.getOrLoad('row:broken', failing));
    expect(instance.cache.stats().loads - loads).toBeLessThanOrEqual(1 + (performance.now() - startedAt) / 1000);
    await until(async () => (await outcome(instance.cache.getOrLoad('row:broken', () => 'ok'))) === 'ok');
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

  scenario('opens when one key fails for many tenants', async (fleet) => {
    let tenant = 0;
    const instance = await fleet.start({ partition: () => `${tenant++}` });
    for (let attempt = 0; attempt < 10; attempt++) await outcome(instance.cache.getOrLoad('row:me', failing));
    expect(stateOf(instance)).toBe('open');
  });
}
