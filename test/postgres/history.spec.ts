import { describe, expect, it } from '@jest/globals';
import { runNode } from '../demo/demo-process.js';
import { check, POSTGRES_RESTART } from './history/checker.js';
import { DELETED, SEEDED, type History, type Read } from './history/history.js';

describe('the history checker', () => {
  const NEW = SEEDED + 1;
  const writes = [
    { id: 1, version: 2, begunAt: 990, committedAt: 1000 },
    { id: 2, version: DELETED, begunAt: 990, committedAt: 1000 },
    { id: 3, version: 2, begunAt: 990, committedAt: Infinity },
    { id: NEW, version: 2, begunAt: 990, committedAt: 1000 },
  ];
  const outage = [{ name: POSTGRES_RESTART, start: 1100, end: 3000 }];

  it.each<[string, Partial<Read>, History['faults'], string[]]>([
    ['an old value within the bound', { start: 1200 }, [], []],
    ['an old value after it', {}, [], ['stale after the bound']],
    ['the new value', { version: 2 }, [], []],
    ['an old value after sync()', { start: 1002, syncedAt: 1001 }, [], ['stale after sync()']],
    ['a value that was rolled back', { version: 3 }, [], ['never committed']],
    ['a deleted row', { id: 2 }, [], ['stale after the bound']],
    ['no row after a delete', { id: 2, version: undefined }, [], []],
    ['no row after an insert', { id: NEW, version: undefined }, [], ['stale after the bound']],
    ['an old value after a commit that may have failed', { id: 3 }, [], []],
    ['an old value just after PostgreSQL is back', { start: 3200 }, outage, []],
    ['an old value later than that', { start: 3201 }, outage, ['stale after the bound']],
  ])('judges %s', (_, read, faults, expected) => {
    const reads = [{ id: 1, version: 1, start: 1201, end: 5000, ...read }];
    expect(check({ writes, reads, faults, rolledBack: 0 }, 200).violations.map(({ promise }) => promise)).toEqual(
      expected,
    );
  });
});

// The bound is wide, since a busy machine may hold any process up. The reads after sync() are judged without one.
describe('plain SQL, while instances are killed and Redis and PostgreSQL restart', () => {
  async function run(...args: string[]) {
    const running = runNode([
      'build/test/postgres/history/main.js',
      '--seed=1',
      '--writes=2000',
      '--bound=3000',
      ...args,
    ]);
    return { code: await running.closed, output: running.output };
  }

  it('leaves no stale read', async () => {
    const output = expect.stringMatching(/\d{4} writes committed, \d{3,} rolled back, \d{4,} reads, .* 0 violations/);
    expect(await run()).toEqual({ code: 0, output });
  }, 180_000);

  it('leaves some if the records are not read', async () => {
    expect(await run('--without=relay')).toEqual({ code: 1, output: expect.stringContaining('stale after the bound') });
  }, 180_000);
});
