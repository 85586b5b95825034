import { describe, expect, it } from '@jest/globals';
import type { Change } from '../../core/model/change.js';
import { Journal } from './journal.js';
import { decodeChanges, encodeChanges } from './messages.js';

function announcement(serial: number, names: string[], count = names.length) {
  return { sender: 'a', serial, count, json: encodeChanges(names.map((name) => ({ kind: 'delete', name }))) };
}

const contents = (journal: Journal) =>
  journal.list().map(({ json }) => decodeChanges(json).map(({ kind, name }) => name || kind));

describe('the journal', () => {
  it('forgets after 11 s, except what belongs to a shard that is away', () => {
    const journal = new Journal();
    const isForAwayShard = ({ name }: Change) => name === 'away';
    journal.add(announcement(1, ['here', 'away']));
    journal.add(announcement(2, ['here']));
    journal.age(11_000, isForAwayShard);
    expect(contents(journal)).toEqual([['here', 'away'], ['here']]);
    journal.age(60_000, isForAwayShard);
    expect(contents(journal)).toEqual([['away']]);
    journal.age(1, undefined);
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
    journal.age(12_000, undefined);
    expect(journal.isComplete).toBe(true);
    journal.noteGap();
    expect(journal.isComplete).toBe(false);
  });
});
