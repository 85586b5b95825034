import { describe, expect, it } from '@jest/globals';
import { findViolations } from './checker.js';
import type { Entry, Fault, Load, Read, Write } from './history.js';
import { rowsOf } from './items.js';
import { pageAt } from './pages.js';
import { rowIn } from './rows.js';

const [PLAIN, UNREMEMBERED] = [0, 2];
// Each of these pages shows one of those rows, or both.
const [PAGE, DEEP_PAGE] = [pageAt(0, 'mutex', 1), pageAt(0, 'mutex', 2)];
const UNREMEMBERED_PAGE = pageAt(0, 'unremembered', 2);
const FALLIBLE_PAGE = pageAt(0, 'fallible', 1);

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
    inTransaction: false,
    propagated: true,
    ...changes,
  };
}

const read = (instance: number, start: number, item: number, version: number): Read => ({
  type: 'read',
  instance,
  item,
  versions: rowsOf(item).map((row) => [row, version]),
  start,
  end: start + 5,
});
const old = (instance: number, start: number, item = PLAIN) => read(instance, start, item, 0);
const load = (instance: number, item = PLAIN, changes: Partial<Load> = {}): Entry => ({
  type: 'load',
  instance,
  item,
  tenant: '',
  failed: false,
  start: 1100,
  end: 1200,
  ...changes,
});
const twoLoads = (item: number, start = 1100) =>
  [0, 1].map((instance) => load(instance, item, { start, end: start + 100 }));
const writeOf = (row: number) => write({ versions: [[row, 1]] });
const heard: Entry = { type: 'heard', instance: 1, id: 0, at: 1010 };
const cut = (cutsOff: number, end = 5000): Fault => ({ name: 'cut', cutsOff, start: 500, end });
const failover: Fault = { name: 'failover', cutsOff: 'all', losesWrites: true, start: 500, end: 1500 };
const queued = write({ propagated: false });
const committed = write({ inTransaction: true });

function check(entries: Entry[], faults: Fault[] = [], writerDiesAt = 60_000): string[] {
  const lives = [writerDiesAt, 60_000].map((end) => ({ start: 0, end }));
  return findViolations({ entries, faults, lives }).map((violation) => violation.promise);
}

describe('the history checker', () => {
  it.each<[string, string, ...Parameters<typeof check>]>([
    ['an old value on the writer, even in an outage', 'here at once', [queued, old(0, 1001)], [cut(0)]],
    ['an old value after the message', 'message', [write(), heard, old(1, 1011)]],
    ['an old value with memory: false', 'memory: false', [write(), old(1, 1001, UNREMEMBERED)]],
    ['an old value 3 s after the reader is back', '3 s', [write(), old(1, 8001)], [cut(1)]],
    ['an old value 3 s after the writer is back', '3 s', [queued, old(1, 8001)], [cut(0)]],
    ['an old value that returns in a later outage', '3 s', [write(), old(1, 9500)], [{ ...cut(1, 9900), start: 9000 }]],
    ['an old value whose writer died after Redis had the change', '3 s', [write(), old(1, 4001)], [], 1001],
    ['two loads at once', 'One load', [load(0), load(1)]],
    ['a call that failed', 'answer', [{ type: 'failure', instance: 0, at: 1, message: 'error' }]],
    ['a write that never resolved', 'answer', [write({ end: Infinity })]],
    ['an old page on the writer', 'nested entries: it holds here', [write(), old(0, 1001, PAGE)]],
    ['an old page after the message', 'nested entries: others follow as', [write(), heard, old(1, 1011, PAGE)]],
    ['an old page after 3 s', 'nested entries: others follow within', [write(), old(1, 4001, PAGE)]],
    [
      'one old row, the last, in a page of pages',
      'nested',
      [writeOf(rowsOf(DEEP_PAGE).at(-1)!), old(0, 1001, DEEP_PAGE)],
    ],
    ['an old page with memory: false', 'memory: false', [write(), old(1, 1001, UNREMEMBERED_PAGE)]],
    ['an old value with memory: false after a transaction', 'memory: false', [committed, old(1, 1001, UNREMEMBERED)]],
    ['an uncommitted value outside its transaction', 'uncommitted', [{ ...old(0, 1), uncommittedIn: 'a' }]],
    [
      'an uncommitted value in another transaction',
      'uncommitted',
      [{ ...old(0, 1), uncommittedIn: 'a', transaction: 'b' }],
    ],
    ['a cached value inside a transaction', 'go to their loaders', [{ ...old(0, 1), transaction: 'a' }]],
    ['two loads of a page at once', 'One load', twoLoads(PAGE)],
    [
      'two loads of a page after a change to a row of other pages',
      'One load',
      [writeOf(rowIn(4, 'mutex')), ...twoLoads(PAGE)],
    ],
    ['a second load before the first has failed', 'One load', [load(0, PLAIN, { failed: true }), load(1)]],
    ['two loads long after one failed', 'One load', [load(0, PLAIN, { failed: true }), ...twoLoads(PLAIN, 2201)]],
    ['two loads after one that was stored', 'One load', [load(0), ...twoLoads(PLAIN, 1201)]],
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
    ['a page that was built anew', [write(), read(0, 1001, DEEP_PAGE, 1)]],
    [
      'an old page in L1 while the message is on its way, though its row has memory: false',
      [write(), old(1, 1001, PAGE)],
    ],
    ['an old page after a change to a row that it does not show', [writeOf(rowIn(2, 'mutex')), old(0, 1001, PAGE)]],
    ['an old value after a transaction whose writer was cut off', [committed, old(1, 1001, UNREMEMBERED)], [cut(0)]],
    ['an uncommitted value inside its transaction', [{ ...old(0, 1), uncommittedIn: 'a', transaction: 'a' }]],
    ['a get that finds nothing inside a transaction', [{ ...old(0, 1), versions: [], transaction: 'a' }]],
    ['a second load of a page after a change to its row', [write(), ...twoLoads(DEEP_PAGE)]],
    ['a second load of a page after a change to a row of its batch', [writeOf(rowIn(2, 'mutex')), ...twoLoads(PAGE)]],
    ['two loads of a page that may not have been stored', twoLoads(FALLIBLE_PAGE)],
    ['a load by each waiter after a failed one', [load(0, PLAIN, { failed: true }), ...twoLoads(PLAIN, 1201)]],
    [
      'a load by each waiter after a slow, invalidated one',
      [write(), load(0, PLAIN, { start: 900, end: 2500 }), ...twoLoads(PLAIN, 2501)],
    ],
  ])('allows %s', (_name, ...history) => {
    expect(check(...history)).toEqual([]);
  });
});

describe('the checker, after a freeze', () => {
  const freeze: Fault = { name: 'frozen', cutsOff: 1, freezes: true, start: 500, end: 5000 };

  it('gives a thawed instance no time to catch up, unless it was cut off too', () => {
    expect(check([write(), old(1, 5000)], [freeze])).toEqual([expect.stringContaining('a thawed process')]);
    expect(check([write(), old(1, 5000)], [freeze, cut(1, 900)])).toEqual([]);
  });
});
