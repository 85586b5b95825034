import { describe, expect, it } from '@jest/globals';
import type { Change } from '../../core/model/change.js';
import { Journal } from './journal.js';
import { decodeChanges, encodeChanges } from './messages.js';

function announcement(serial: number, names: string[], count = names.length) {
  return { sender: 'a', serial, count, json: encodeChanges(names.map((name) => ({ kind: 'delete', name }))) };
}

const contents = (journal: Journal) =>
  journal.list().map(({ json }) => decodeChanges(json).map(({ kind, name }) => name || kind));

function pass(journal: Journal, ms: number, isForAwayShard?: (change: Change) => boolean) {
  journal.age(ms, !isForAwayShard);
  journal.forget(isForAwayShard);
}

describe('the journal', () => {
  it('forgets after 11 s, except what belongs to a shard that is away', () => {
    const journal = new Journal();
    const isForAwayShard = ({ name }: Change) => name === 'away';
    journal.add(announcement(1, ['here', 'away']));
    journal.add(announcement(2, ['here']));
    pass(journal, 11_000, isForAwayShard);
    expect(contents(journal)).toEqual([['here', 'away'], ['here']]);
    pass(journal, 60_000, isForAwayShard);
    expect(contents(journal)).toEqual([['away']]);
    pass(journal, 1);
    expect(contents(journal)).toEqual([]);
  });

  it('puts a clear in the place of what is over a million', () => {
    const journal = new Journal();
    journal.add(announcement(1, ['first'], 500_000));
    journal.add(announcement(2, ['second'], 500_000));
    expect(journal.hasOverflowed).toBe(false);
    journal.add(announcement(3, ['third']));
    expect([contents(journal), journal.list()[0]!.serial]).toEqual([[['clear'], ['second'], ['third']], 1]);
  });

  it('is complete once its last gap is no longer recent', () => {
    const journal = new Journal();
    pass(journal, 12_000);
    expect(journal.isComplete).toBe(true);
    journal.noteGap();
    expect(journal.isComplete).toBe(false);
  });

  it('does not become complete while a shard is away, whose changes from before the gap still count', () => {
    const journal = new Journal();
    pass(journal, 60_000, () => true);
    expect(journal.isComplete).toBe(false);
  });

  it('forgets nothing until the shards have been checked', () => {
    const journal = new Journal();
    journal.add(announcement(1, ['key']));
    journal.age(60_000, true);
    expect(contents(journal)).toEqual([['key']]);
  });

  it('does not fill up with pending changes', () => {
    const journal = new Journal();
    for (let serial = 1; serial <= 3; serial++) journal.add(announcement(serial, ['key'], 500_000), true);
    expect([journal.hasOverflowed, contents(journal).flat()]).toEqual([false, []]);
  });
});
