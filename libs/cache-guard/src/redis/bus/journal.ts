import { CLEAR } from '../../core/model/change.js';
import { Chain, type Chained } from '../../support/chain.js';
import { MOST_CHANGES } from './change-set.js';
import { encodeChanges, type Announcement } from './messages.js';

/** How far a promoted replica may lag, and a second to notice that the primary is gone. */
const RECENT_MS = 11_000;
const CLEARS = encodeChanges([CLEAR]);

interface Note extends Announcement, Chained<Note> {
  readonly at: number;
}

/**
 * The announcements so recent that a new primary may never have got their changes. Others' count too: their author may
 * be gone by the time of a failover. They are kept as text, which takes a fraction of the memory.
 */
export class Journal {
  private readonly notes = new Chain<Note>();
  /** For each sender, a `clear` that stands for the notes which there was no room for. */
  private readonly overflow = new Map<string, Note>();
  private changes = 0;
  /** Runs only while Redis answers, so an outage of any length forgets nothing. */
  private now = 0;

  get isEmpty(): boolean {
    return this.notes.size === 0;
  }

  add({ sender, serial, json, count }: Announcement): void {
    this.notes.push({ sender, serial, json, count, at: this.now, previous: undefined, next: undefined });
    this.changes += count;
    while (this.changes > MOST_CHANGES) {
      const oldest = this.dropOldest();
      this.overflow.set(oldest.sender, { ...oldest, json: CLEARS });
    }
  }

  /** Lets so much time pass. */
  age(ms: number): void {
    this.now += ms;
    const isOld = ({ at }: Note): boolean => this.now - at > RECENT_MS;
    while (this.notes.first && isOld(this.notes.first)) this.dropOldest();
    for (const [sender, note] of this.overflow) if (isOld(note)) this.overflow.delete(sender);
  }

  /** Oldest first. */
  list(): Announcement[] {
    const all = [...this.overflow.values()];
    this.notes.forEach((note) => all.push(note));
    return all;
  }

  private dropOldest(): Note {
    const oldest = this.notes.first!;
    this.notes.remove(oldest);
    this.changes -= oldest.count;
    return oldest;
  }
}
