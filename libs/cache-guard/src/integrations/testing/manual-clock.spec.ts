import { AsyncLocalStorage } from 'node:async_hooks';
import { describe, expect, it } from '@jest/globals';
import { ManualClock } from './manual-clock.js';

describe('ManualClock', () => {
  it('fires due timers in order, each at its own time, and keeps the rest', async () => {
    const clock = new ManualClock();
    const fired: string[] = [];
    const schedule = (name: string, delayMs: number) =>
      clock.after(delayMs, () => fired.push(`${name}@${clock.now()}`));
    schedule('last', 1000);
    schedule('first', 10);
    schedule('second', 10);
    schedule('cancelled', 20).cancel();
    schedule('later', 1001);
    await clock.advance('1s');
    expect(fired).toEqual(['first@10', 'second@10', 'last@1000']);
    expect([clock.now(), clock.pending]).toEqual([1000, 1]);
  });

  it("fires a timer that an earlier one's promises schedule", async () => {
    const clock = new ManualClock();
    const sleep = (ms: number) => new Promise<void>((resolve) => clock.after(ms, resolve));
    const woke = sleep(10)
      .then(() => sleep(10))
      .then(() => clock.now());
    await clock.advance(100);
    expect(await woke).toBe(20);
  });

  it('runs a timer in the async context that scheduled it', async () => {
    const clock = new ManualClock();
    const tenant = new AsyncLocalStorage<string>();
    const seen = new Promise((resolve) => tenant.run('acme', () => clock.after(1, () => resolve(tenant.getStore()))));
    await clock.advance(1);
    expect(await seen).toBe('acme');
  });

  it.each([-1, 'soon', Infinity])('refuses to advance by %p', async (duration) => {
    await expect(new ManualClock().advance(duration)).rejects.toThrow(
      /"duration" of advance\(\) .* must be a duration/,
    );
  });
});
