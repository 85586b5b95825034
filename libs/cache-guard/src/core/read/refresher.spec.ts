import { describe, expect, it } from '@jest/globals';
import { ManualClock } from '../../integrations/testing/manual-clock.js';
import { Scheduler } from './refresher.js';

function setUp(mostTasks: number, tasks: [id: string, dueAt: number][]) {
  const clock = new ManualClock();
  const scheduler = new Scheduler(clock, mostTasks);
  const runs: string[] = [];
  for (const [id, dueAt] of tasks) scheduler.schedule(id, dueAt, () => runs.push(`${id} at ${clock.now()}`));
  return { clock, scheduler, runs };
}

describe('the scheduler', () => {
  it('runs each task at its time, or up to 5 ms early beside another, on one timer', async () => {
    const { clock, runs } = setUp(9, Object.entries({ c: 106, a: 100, b: 105 }));
    expect(clock.pending).toBe(1);
    await clock.advance(1000);
    expect([runs, clock.pending]).toEqual([['a at 100', 'b at 100', 'c at 106'], 0]);
  });

  it('when full, drops a new id but still replaces a task', async () => {
    const { clock, runs } = setUp(1, [...Object.entries({ a: 100, b: 200 }), ['a', 300]]);
    await clock.advance(1000);
    expect(runs).toEqual(['a at 300']);
  });

  it('forgets its tasks and its timer when cleared, and can be used again', async () => {
    const { clock, scheduler, runs } = setUp(9, [['a', 100]]);
    scheduler.clear();
    expect(clock.pending).toBe(0);
    scheduler.schedule('b', 200, () => runs.push('b'));
    await clock.advance(1000);
    expect(runs).toEqual(['b']);
  });
});
