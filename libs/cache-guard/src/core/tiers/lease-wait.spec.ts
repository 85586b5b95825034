import { setImmediate as nextTurn } from 'node:timers/promises';
import { afterEach, beforeEach, describe, expect, it } from '@jest/globals';
import { ManualClock } from '../../integrations/testing/manual-clock.js';
import { LeaseWait, LeaseWaiters } from './lease-wait.js';

type Fill = { cacheKey: any };

const LONG_MS = 600_000;
const [a, b] = ['a', 'b'].map((key) => ({ cacheKey: { key, variant: 'own' } })) as [Fill, Fill];

describe('a wait for leases', () => {
  let clock: ManualClock, waiters: LeaseWaiters, wait: LeaseWait<Fill>;
  const soon = (next: Promise<Fill[]>) => Promise.race([next, nextTurn('still waiting')]);

  beforeEach(() => void (wait = new LeaseWait((waiters = new LeaseWaiters()), (clock = new ManualClock()), 1000)));
  afterEach(() => wait.stop());

  it('wakes a fill on a message for its own key and variant', async () => {
    for (const fill of [a, b]) wait.forLease(fill, LONG_MS, waiters.count);
    const next = wait.next();
    waiters.wake('a', 'ended', 'another');
    expect(await soon(next)).toBe('still waiting');
    waiters.wake('a', 'ended', 'own');
    expect(await soon(next)).toEqual([a]);
  });

  it('wakes every fill when all are told, and counts the messages that nobody waited for', async () => {
    waiters.wake('c', 'freed');
    for (const fill of [a, b]) wait.forLease(fill, LONG_MS, waiters.count);
    waiters.wakeAll();
    expect([await soon(wait.next()), waiters.count]).toEqual([[a, b], 2]);
  });

  it.each([
    ['ended', [true, true]],
    ['freed', [false, true]],
    ['unknown', [false, false]],
  ] as const)('on hearing "%s" once and twice has waited enough: %p', (kind, expected) => {
    wait.forLease(a, LONG_MS, waiters.count);
    expect(expected.map(() => (waiters.wake('a', kind), wait.hasWaitedEnough(a)))).toEqual(expected);
  });

  it('asks again at once if a message overtook the reply that said to wait', async () => {
    const before = waiters.count;
    waiters.wake('a', 'ended');
    wait.forLease(a, LONG_MS, before);
    expect(await soon(wait.next())).toEqual([a]);
  });

  it('does so too for a fill that first waited for its turn', async () => {
    wait.forTurn(a, Promise.resolve());
    expect(await soon(wait.next())).toEqual([a]);
    const before = waiters.count;
    waiters.wake('a', 'ended');
    wait.forLease(a, LONG_MS, before);
    expect(await soon(wait.next())).toEqual([a]);
  });

  it("asks again when a silent holder's lease runs out, with the cache's clock standing still", async () => {
    wait.forLease(a, 2, waiters.count);
    expect([await wait.next(), wait.hasWaitedEnough(a)]).toEqual([[a], false]);
  });

  it('has waited enough maxWait after its first wait', async () => {
    wait.forLease(a, LONG_MS, waiters.count);
    await clock.advance(999);
    wait.forLease(b, LONG_MS, waiters.count);
    expect(wait.hasWaitedEnough(a)).toBe(false);
    await clock.advance(1);
    expect([await soon(wait.next()), wait.hasWaitedEnough(b)]).toEqual([[a, b], true]);
  });

  it('leaves no timer and no subscription when it is stopped', async () => {
    wait.forLease(a, LONG_MS, waiters.count);
    const next = wait.next();
    wait.stop();
    waiters.wake('a', 'ended');
    expect([await soon(next), clock.pending, wait.hasWaitedEnough(a)]).toEqual([[], 0, false]);
  });
});
