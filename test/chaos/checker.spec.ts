import { describe, expect, it } from '@jest/globals';
import { findViolations } from './checker.js';
import type { Entry, Fault, Write } from './history.js';

const [PLAIN, UNREMEMBERED] = [0, 2];

/** Instance 0 changes both rows to version 1, and its invalidation resolves at 1,000 ms. */
function write(changes: Partial<Write> = {}): Entry {
  const versions: Write['versions'] = [PLAIN, UNREMEMBERED].map((row) => [row, 1]);
  return {
    type: 'write',
    id: 0,
    instance: 0,
    method: 'delete',
    versions,
    start: 990,
    end: 1000,
    propagated: true,
    ...changes,
  };
}

const old = (instance: number, start: number, row = PLAIN): Entry => ({
  type: 'read',
  instance,
  row,
  version: 0,
  start,
  end: start + 5,
});
const load = (instance: number): Entry => ({ type: 'load', instance, row: PLAIN, tenant: '', start: 1100, end: 1200 });
const cut = (cutsOff: number, end = 5000): Fault => ({ name: 'cut', cutsOff, start: 500, end });
const failover: Fault = { name: 'failover', cutsOff: 'all', losesWrites: true, start: 500, end: 1500 };
const queued = write({ propagated: false });

function check(entries: Entry[], faults: Fault[] = [], writerDiesAt = 60_000): string[] {
  const lives = [writerDiesAt, 60_000].map((end) => ({ start: 0, end }));
  return findViolations({ entries, faults, lives }).map((violation) => violation.promise);
}

describe('the history checker', () => {
  it.each<[string, string, ...Parameters<typeof check>]>([
    ['an old value on the writer, even in an outage', 'here at once', [queued, old(0, 1001)], [cut(0)]],
    [
      'an old value after the message',
      'message',
      [write(), { type: 'heard', instance: 1, id: 0, at: 1010 }, old(1, 1011)],
    ],
    ['an old value with memory: false', 'memory: false', [write(), old(1, 1001, UNREMEMBERED)]],
    ['an old value 3 s after the reader is back', '3 s', [write(), old(1, 8001)], [cut(1)]],
    ['an old value 3 s after the writer is back', '3 s', [queued, old(1, 8001)], [cut(0)]],
    ['an old value that returns in a later outage', '3 s', [write(), old(1, 9500)], [{ ...cut(1, 9900), start: 9000 }]],
    ['an old value whose writer died after Redis had the change', '3 s', [write(), old(1, 4001)], [], 1001],
    ['two loads at once', 'One load', [load(0), load(1)]],
    ['a call that failed', 'answer', [{ type: 'failure', instance: 0, at: 1, message: 'error' }]],
    ['a write that never resolved', 'answer', [write({ end: Infinity })]],
  ])('finds %s', (_name, promise, ...history) => {
    expect(check(...history)).toEqual([expect.stringContaining(promise)]);
  });

  it.each<[string, ...Parameters<typeof check>]>([
    ['a read that began before the invalidation resolved', [write(), old(0, 999)]],
    ['an old value while the message is on its way', [write(), old(1, 1001)]],
    ['an old value on an instance that is cut off', [write(), old(1, 7999), old(1, 4000, UNREMEMBERED)], [cut(1)]],
    ['an old value while the writer is cut off', [queued, old(1, 7999)], [cut(0)]],
    ['a queued invalidation that died with its process', [queued, old(1, 20_000)], [cut(0)], 4000],
    ['a write that a failover lost, whose writer died', [write(), old(1, 20_000)], [failover], 1400],
    ['an old value after expire', [write({ method: 'expire' }), old(0, 9000)]],
    ['a second load after an invalidation', [write(), load(0), load(1)]],
    ['a load on each instance in an outage', [load(0), load(1)], [cut(1)]],
  ])('allows %s', (_name, ...history) => {
    expect(check(...history)).toEqual([]);
  });
});
