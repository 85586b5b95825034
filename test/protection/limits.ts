import { expect } from '@jest/globals';
import { ManualClock } from '../../libs/cache-guard/src/integrations/testing/manual-clock.js';
import type { Scenario } from '../support/fleet.js';
import { times } from '../support/row.js';
import { until } from '../support/until.js';
import { outcome, Source } from './source.js';

export function limits(scenario: Scenario): void {
  scenario('runs 64 of 2,000 cold loads at once and answers all', async (fleet) => {
    const { cache } = await fleet.start();
    const source = new Source();
    const reads = times(2000, (id) => cache.getOrLoad(`row:${id}`, () => source.query(id)));
    await until(() => cache.stats().queued === 2000 - 64);
    source.open();
    expect(await Promise.all(reads)).toEqual(times(2000, (id) => id));
    expect(source.peak).toBe(64);
    expect(cache.stats()).toMatchObject({ running: 0, queued: 0, loads: 2000 });
  });

  scenario('refuses loads beyond the queue, and leaves other names alone', async (fleet) => {
    const { cache, events } = await fleet.start({ defaults: { concurrency: 2, queue: 3 } });
    const source = new Source();
    const reads = times(8, (id) => outcome(cache.getOrLoad(`row:${id}`, () => source.query('ok'))));
    await until(() => cache.stats().refusals === 3);
    expect(await cache.getOrLoad('user:1', () => 'free')).toBe('free');
    source.open();
    expect((await Promise.all(reads)).sort()).toEqual([...times(3, () => 'QUEUE_FULL'), ...times(5, () => 'ok')]);
    expect(events.filter((event) => event.type === 'refusal')).toHaveLength(3);
  });

  scenario('does not double a queued load on another instance', async (fleet) => {
    const [a, b] = await fleet.pair({ defaults: { concurrency: 1 } });
    const source = new Source();
    const reads = [a.cache.getOrLoad('row:1', () => source.query(1))];
    await until(() => source.queries === 1);
    reads.push(a.cache.getOrLoad('row:2', () => source.query(2)));
    await until(() => a.cache.stats().queued === 1);
    const missed = b.cache.stats().misses;
    reads.push(b.cache.getOrLoad('row:2', () => source.query(-2)));
    await until(() => b.cache.stats().misses > missed);
    source.open();
    expect(await Promise.all(reads)).toEqual([1, 2, 2]);
    expect(source.queries).toBe(2);
  });

  scenario(
    'never starts a load whose callers have timed out, and frees a hung slot one timeout later',
    async (fleet) => {
      const clock = new ManualClock();
      const { cache } = await fleet.start({ clock, defaults: { concurrency: 1, timeout: '1s' } });
      const source = new Source();
      let signal!: AbortSignal;
      const hung = outcome(cache.getOrLoad('row:1', (context) => ((signal = context.signal), source.query(1))));
      await until(() => source.queries === 1);
      const queued = outcome(cache.getOrLoad('row:2', () => source.query(2)));
      await until(() => cache.stats().queued === 1);
      await clock.advance('1s');
      expect([await hung, await queued, signal.aborted]).toEqual(['TIMEOUT', 'TIMEOUT', true]);
      expect(cache.stats()).toMatchObject({ running: 1, queued: 0, failures: 1 });
      await clock.advance('1s');
      expect(await cache.getOrLoad('row:3', () => 3)).toBe(3);
      expect(source.queries).toBe(1);
    },
  );

  scenario('lets one burst through over all instances, and says when to retry', async (fleet) => {
    const [a, b] = await fleet.pair({ defaults: { rateLimit: { perSecond: 0.01, burst: 5 } } });
    const reads = await Promise.allSettled(times(20, (id) => (id % 2 ? a : b).cache.getOrLoad(`row:${id}`, () => id)));
    const refusals = reads.flatMap((read) => (read.status === 'rejected' ? [read.reason] : []));
    expect(refusals.map(({ code }) => code)).toEqual(times(15, () => 'RATE_LIMITED'));
    expect(refusals[0].retryAfterMs).toBeGreaterThan(50_000);
  });

  scenario('refills the bucket', async (fleet) => {
    const { cache } = await fleet.start({ defaults: { rateLimit: { perSecond: 20, burst: 1 } } });
    await cache.getOrLoad('row:1', () => 1);
    await until(async () => (await outcome(cache.getOrLoad('row:2', () => 2))) === 2);
    expect(cache.stats().loads).toBe(2);
  });

  scenario('bounds the names that keys can make', async (fleet) => {
    const { cache, logs } = await fleet.start();
    await Promise.all(times(600, (id) => cache.getOrLoad(`user${id}:profile`, () => id)));
    const { names } = cache.stats();
    expect(Object.keys(names)).toHaveLength(257);
    expect(names.other!.loads).toBe(600 - 256);
    await cache.getOrLoad('user0:orders', () => 1, { name: 'orders' });
    expect(cache.stats().names.orders!.loads).toBe(1);
    expect(logs.filter((line) => line.includes('"other"'))).toHaveLength(1);
  });

  scenario('gives a caller who joins a longer load its own timeout', async (fleet) => {
    const clock = new ManualClock();
    const { cache } = await fleet.start({ clock });
    const source = new Source();
    const patient = cache.getOrLoad('row:1', () => source.query('ok'));
    await until(() => source.queries === 1);
    const hasty = outcome(cache.getOrLoad('row:1', () => 'other', { timeout: 100 }));
    await clock.advance(100);
    expect(await hasty).toBe('TIMEOUT');
    source.open();
    expect(await patient).toBe('ok');
  });

  scenario('leaves no timer for work that was on its way at close', async (fleet) => {
    const clock = new ManualClock();
    const { cache, close } = await fleet.start({ clock });
    const ahead = { strategy: 'refresh-ahead', memory: false } as const;
    await cache.getOrLoad('row:hit', () => 1, ahead);
    const reads = [
      cache.getOrLoad('row:hit', () => 1, ahead),
      cache.getOrLoad('row:miss', () => new Promise(() => {})),
    ];
    await Promise.allSettled([...reads, close()]);
    await cache.createBloomFilter('rows', { capacity: 10, source: () => [] });
    expect(clock.pending).toBe(0);
  });
}
