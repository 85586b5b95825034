import { describe, expect, it } from '@jest/globals';
import { slotOfEntry } from '../support/shards.js';
import { times } from '../support/row.js';
import { avalanches, costsOf } from './costs.js';
import type { Entry, Fault, History } from './history.js';
import { keyOf } from './items.js';

const load = (start: number): Entry => ({
  type: 'load',
  instance: 0,
  item: 0,
  tenant: '',
  failed: false,
  start,
  end: start,
});

/** For 10 s, a read every ms, by two instances and of four rows, and a load for every ten. A fault adds `extra` loads. */
function historyWith(extra: number, changes: Partial<Fault> = {}): History {
  const reads = times(10_000, (at): Entry => ({
    type: 'read',
    instance: at % 2,
    item: at % 4,
    versions: [],
    start: at,
    end: at,
  }));
  const loads = [...times(1000, (step) => load(step * 10)), ...times(extra, () => load(5000))];
  const fault: Fault = { name: 'pause', cutsOff: 'all', alone: true, start: 3000, end: 3399.5, ...changes };
  return { entries: [...reads, ...loads], faults: [fault], lives: [] };
}

describe('the cost of a fault', () => {
  it('is the loads above the fault-free rate, those of its recovery too', () => {
    expect(costsOf(historyWith(250))).toMatchObject([{ name: 'pause', extraLoads: 250, noise: 0, reads: 400 }]);
  });

  it('stands beside the reads of only the instance or the slots that it struck', () => {
    expect(costsOf(historyWith(0, { cutsOff: 1 }))).toMatchObject([{ extraLoads: 0, reads: 200 }]);
    expect(costsOf(historyWith(0, { slots: new Set([slotOfEntry(keyOf(3))]) }))).toMatchObject([{ reads: 100 }]);
  });

  it('stands beside the reads that a frozen instance would have made', () => {
    const history = historyWith(0, { cutsOff: 1, freezes: true });
    history.entries = history.entries.filter(
      (entry) => !(entry.type === 'read' && entry.start >= 3000 && entry.start < 3400),
    );
    expect(costsOf(history)).toMatchObject([{ reads: 200 }]);
  });

  it('is a violation above 1.5 times those reads', () => {
    expect([...avalanches(historyWith(600))]).toEqual([]);
    expect([...avalanches(historyWith(601))]).toMatchObject([{ detail: 'pause: 601 extra loads for 400 reads' }]);
  });

  it('has no limit where entries were lost, and is not measured among other faults', () => {
    expect([...avalanches(historyWith(5000, { losesEntries: true }))]).toEqual([]);
    expect(costsOf(historyWith(5000, { alone: false }))).toEqual([]);
  });
});
