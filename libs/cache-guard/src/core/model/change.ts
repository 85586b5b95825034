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
