/**
 * One invalidation. `delete` and `expire` name a key, `tag` a tag, and `clear` nothing. `forget` only drops a key from
 * other instances' L1, after a load found that their stale value must not be served any more.
 */
export interface Change {
  readonly kind: (typeof CHANGE_KINDS)[number];
  readonly name: string;
  /** The `delete` of a `set` that follows a miss. It does not say that the row has changed. */
  readonly isFill?: true | undefined;
}

/** Every kind of {@link Change}. */
export const CHANGE_KINDS = ['delete', 'expire', 'tag', 'clear', 'forget'] as const;

/** Whether it changes a key in Redis. */
export function isOfKey({ kind }: Change): boolean {
  return kind === 'delete' || kind === 'expire';
}

/** The change that invalidates the whole namespace. */
export const CLEAR: Change = { kind: 'clear', name: '' };

/** The most changes that are kept in one place. More become one `clear`. */
export const MOST_CHANGES = 1_000_000;

/** Changes that are still to be made or sent, each once. Too many become one `clear`, which covers them all. */
export class ChangeSet {
  clears = false;
  private readonly keys = new Map<string, 'delete' | 'expire'>();
  private readonly tags = new Set<string>();

  get size(): number {
    return this.clears ? 1 : this.keys.size + this.tags.size;
  }

  /** `isFill` is dropped, since the change may take the place of a real delete. */
  add(changes: Iterable<Change>): this {
    const { keys, tags } = this;
    for (const { kind, name } of changes) {
      if (this.clears) break;
      if (kind === 'tag') tags.add(name);
      else if (kind === 'delete' || (kind === 'expire' && !keys.has(name))) keys.set(name, kind);
      if (kind === 'clear' || this.size > MOST_CHANGES) {
        this.clears = true;
        keys.clear();
        tags.clear();
      }
    }
    return this;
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
