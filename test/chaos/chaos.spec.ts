import { describe, expect, it } from '@jest/globals';
import { findViolations } from './checker.js';
import { entriesOf } from './history.js';
import { MUTATIONS, withWorker, type Mechanism } from './mutants.js';
import { PAGES } from './pages.js';
import { runChaos, type Plan } from './run.js';

const TIMEOUT_MS = 120_000;

function shortRun(without: Mechanism | undefined, faults: string[], topology: Plan['topology'] = 'single') {
  const plan = { topology, seed: 1, instances: 2, operations: 10_000, faults };
  return withWorker(without, (program) => runChaos({ ...plan, program }));
}

describe('a short chaos run', () => {
  it.concurrent(
    'breaks no promise',
    async () => {
      const faults = [
        'slow subscriber',
        'killed instance',
        'restart with data',
        'evicted keys',
        'silent links',
        'cut links',
      ];
      const history = await shortRun(undefined, faults);
      expect(entriesOf(history, 'write').some((write) => write.method === 'delete' && !write.propagated)).toBe(true);
      expect(entriesOf(history, 'heard').length).toBeGreaterThan(0);
      expect(entriesOf(history, 'write').some((write) => write.method === 'set' && write.inTransaction)).toBe(true);
      const reads = entriesOf(history, 'read');
      expect(reads.some((read) => read.transaction)).toBe(true);
      expect(reads.filter((read) => read.atEdge).length).toBeGreaterThan(100);
      expect(new Set(reads.map((read) => PAGES.get(read.item)?.depth ?? 0))).toEqual(new Set([0, 1, 2]));
      expect(findViolations(history).slice(0, 5)).toEqual([]);
    },
    TIMEOUT_MS,
  );

  it.concurrent(
    'breaks no promise on a Cluster that pauses, reshards and loses a shard, with a frozen instance',
    async () => {
      const history = await shortRun(
        undefined,
        ['frozen instance', 'stopped Redis', 'reshard', 'killed shard'],
        'cluster',
      );
      expect(findViolations(history).slice(0, 5)).toEqual([]);
    },
    TIMEOUT_MS,
  );

  it.concurrent(
    'finds old values in a library without the outbox',
    async () => {
      const violations = findViolations(await shortRun('outbox', ['cut links', 'cut links', 'cut links']));
      expect(violations.some(({ promise }) => promise.startsWith('An invalidation sticks'))).toBe(true);
    },
    TIMEOUT_MS,
  );

  it.concurrent(
    'finds old values at the edge in a library that keeps responses past their entry',
    async () => {
      const history = await shortRun('attachments', []);
      const atEdge = new Set(entriesOf(history, 'read').flatMap((read) => (read.atEdge ? read.start : [])));
      expect(findViolations(history).some(({ at }) => atEdge.has(at))).toBe(true);
    },
    TIMEOUT_MS,
  );

  it.each(Object.keys(MUTATIONS) as Mechanism[])('can take out the %s', async (mechanism) => {
    await expect(withWorker(mechanism, async (program) => program)).resolves.toMatch(/worker\.js$/);
  });
});
