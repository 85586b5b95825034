import { setImmediate as nextTurn } from 'node:timers/promises';
import { afterEach, beforeEach, describe, expect, it } from '@jest/globals';
import { ManualClock } from '../../integrations/testing/manual-clock.js';
import { LeaseNews } from '../tiers/lease-news.js';
import type { Fill } from './fill.js';
import { LeaseWait } from './lease-wait.js';

const LONG_MS = 600_000;
const [a, b] = ['a', 'b'].map((key) => ({ request: { cacheKey: { key, variant: 'own' } } })) as [Fill, Fill];

describe('a wait for leases', () => {
  let clock: ManualClock, news: LeaseNews, wait: LeaseWait;
  const soon = (next: Promise<Fill[]>) => Promise.race([next, nextTurn('still waiting')]);

  beforeEach(() => void (wait = new LeaseWait((news = new LeaseNews()), (clock = new ManualClock()), 1000)));
  afterEach(() => wait.stop());

  it('wakes a fill on news of its own key and variant', async () => {
    for (const fill of [a, b]) wait.forLease(fill, LONG_MS, news.count);
    const next = wait.next();
    news.tell('a', 'ended', 'another');
    expect(await soon(next)).toBe('still waiting');
    news.tell('a', 'ended', 'own');
    expect(await soon(next)).toEqual([a]);
  });

  it.each([
    ['ended', [true, true]],
    ['freed', [false, true]],
    ['unknown', [false, false]],
  ] as const)('on hearing "%s" once and twice is out of patience: %p', (kind, expected) => {
    wait.forLease(a, LONG_MS, news.count);
    expect(expected.map(() => (news.tell('a', kind), wait.isOutOfPatience(a)))).toEqual(expected);
  });

  it('asks again at once if news overtook the reply that said to wait', async () => {
    const before = news.count;
    news.tell('a', 'ended');
    wait.forLease(a, LONG_MS, before);
    expect(await soon(wait.next())).toEqual([a]);
  });

  it('does so too for a fill that first waited for its turn', async () => {
    wait.forTurn(a, Promise.resolve());
    expect(await soon(wait.next())).toEqual([a]);
    const before = news.count;
    news.tell('a', 'ended');
    wait.forLease(a, LONG_MS, before);
    expect(await soon(wait.next())).toEqual([a]);
  });

  it("asks again when a silent holder's lease runs out, with the cache's clock standing still", async () => {
    wait.forLease(a, 2, news.count);
    expect([await wait.next(), wait.isOutOfPatience(a)]).toEqual([[a], false]);
  });

  it('is out of patience maxWait after its first wait', async () => {
    wait.forLease(a, LONG_MS, news.count);
    await clock.advance(999);
    wait.forLease(b, LONG_MS, news.count);
    expect(wait.isOutOfPatience(a)).toBe(false);
    await clock.advance(1);
    expect([await soon(wait.next()), wait.isOutOfPatience(b)]).toEqual([[a, b], true]);
  });

  it('leaves no timer and no subscription when it is stopped', async () => {
    wait.forLease(a, LONG_MS, news.count);
    const next = wait.next();
    wait.stop();
    news.tell('a', 'ended');
    expect([await soon(next), clock.pending, wait.isOutOfPatience(a)]).toEqual([[], 0, false]);
  });
});
