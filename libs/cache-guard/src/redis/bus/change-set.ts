import { CLEAR, type Change } from '../../core/model/change.js';

/** The most changes that are kept for Redis in one place. More become one `clear`. */
export const MOST_CHANGES = 1_000_000;

/** Changes to send later, each once. Too many become one `clear`, which covers them all. */
export class ChangeSet {
  clears = false;
  private readonly keys = new Map<string, 'delete' | 'expire'>();
  private readonly tags = new Set<string>();

  get size(): number {
    return this.clears ? 1 : this.keys.size + this.tags.size;
  }

  add(changes: Iterable<Change>): void {
    const { keys, tags } = this;
    for (const { kind, name } of changes) {
      if (this.clears) return;
      if (kind === 'tag') tags.add(name);
      else if (kind === 'delete' || (kind === 'expire' && !keys.has(name))) keys.set(name, kind);
      if (kind === 'clear' || this.size > MOST_CHANGES) {
        this.clears = true;
        keys.clear();
        tags.clear();
      }
    }
  }

  /** Forgets the changes to keys that these make needless, and says whether there were any. */
  remove(changes: Iterable<Change>): boolean {
    const { size } = this.keys;
    for (const { kind, name } of changes) if (kind === 'delete' || this.keys.get(name) === kind) this.keys.delete(name);
    return this.keys.size < size;
  }

  touchesKey(key: string): boolean {
    return this.clears || this.keys.has(key);
  }

  touchesTag(tag: string): boolean {
    return this.clears || this.tags.has(tag);
  }

  /** Tags come first, since an entry that is rebuilt after its key has gone must not use one whose tag has not. */
  *[Symbol.iterator](): Iterator<Change> {
    if (this.clears) yield CLEAR;
    for (const name of this.tags) yield { kind: 'tag', name };
    for (const [name, kind] of this.keys) yield { kind, name };
  }
}
