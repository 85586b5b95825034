import { CLEAR, type Change, MOST_CHANGES } from '../../core/model/change.js';
import { Chain, type Chained } from '../../support/collections.js';
import { decodeChanges, encodeChanges, type Announcement } from './messages.js';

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
  private readonly recent = new Chain<Note>();
  /** Older changes to the keys of shards that are away, whose replicas get no more of them. */
  private readonly kept = new Chain<Note>();
  /** For each sender, a `clear` that stands for the notes which there was no room for. */
  private readonly overflow = new Map<string, Note>();
  private changes = 0;
  /** Stands still while Redis is away, so an outage of any length forgets nothing. */
  private now = 0;
  private lastGapAt = 0;

  get time(): number {
    return this.now;
  }

  get isEmpty(): boolean {
    return this.recent.size === 0;
  }

  get hasOverflowed(): boolean {
    return this.overflow.size > 0;
  }

  /** Whether this instance has heard every announcement that is still recent. */
  get isComplete(): boolean {
    return this.isOld(this.lastGapAt);
  }

  /** Pending changes are the outbox's to send, so only their serial is noted. */
  add(announcement: Announcement, isPending = false): void {
    this.push(this.recent, isPending ? { ...announcement, json: '[]', count: 1 } : announcement);
    while (this.changes > MOST_CHANGES) {
      const oldest = this.shift(this.kept.first ? this.kept : this.recent);
      this.overflow.set(oldest.sender, { ...oldest, json: CLEARS, at: this.now });
    }
  }

  noteGap(): void {
    this.lastGapAt = this.now;
  }

  /** Whether what happened at this time is to be forgotten. */
  isOld(at: number): boolean {
    return this.now - at > RECENT_MS;
  }

  /** Lets so much time pass. The changes of a shard that is away stay recent, and so does a gap among them. */
  age(ms: number, isWhole: boolean): void {
    if (!isWhole && !this.isComplete) this.lastGapAt += ms;
    this.now += ms;
  }

  /** Forgets what is no longer recent, once the shards have been checked. That of a shard which is away is kept. */
  forget(isForAwayShard: ((change: Change) => boolean) | undefined): void {
    while (this.recent.first && this.isOld(this.recent.first.at)) {
      const { sender, serial, json } = this.shift(this.recent);
      const changes = isForAwayShard ? decodeChanges(json).filter(isForAwayShard) : [];
      if (changes.length > 0)
        this.push(this.kept, { sender, serial, json: encodeChanges(changes), count: changes.length });
    }
    if (isForAwayShard) return;
    while (this.kept.first) this.shift(this.kept);
    for (const [sender, note] of this.overflow) if (this.isOld(note.at)) this.overflow.delete(sender);
  }

  /** Oldest first. */
  list(): Announcement[] {
    const all = [...this.overflow.values()];
    for (const notes of [this.kept, this.recent]) notes.forEach((note) => all.push(note));
    return all;
  }

  private push(notes: Chain<Note>, { sender, serial, json, count }: Announcement): void {
    notes.push({ sender, serial, json, count, at: this.now, previous: undefined, next: undefined });
    this.changes += count;
  }

  private shift(notes: Chain<Note>): Note {
    const oldest = notes.first!;
    notes.remove(oldest);
    this.changes -= oldest.count;
    return oldest;
  }
}
