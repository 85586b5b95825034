import slotOf from 'cluster-key-slot';

/** Redis serves nobody else during a command, so no command gets more items, or many more bytes, than this. */
const MOST_ITEMS = 1000;
const MOST_BYTES = 1 << 20;

/** The items that go into one command, with their places among all. */
export interface Chunk<T> {
  readonly items: T[];
  readonly indexes: number[];
  bytes: number;
}

/** Splits items into commands, keeping their order. On a Cluster a command stays within one slot. */
export function chunks<T>(
  items: readonly T[],
  keyOf: ((item: T) => string) | undefined,
  bytesOf?: (item: T) => number,
): Chunk<T>[] {
  const all: Chunk<T>[] = [];
  const open = new Map<number, Chunk<T>>();
  items.forEach((item, index) => {
    const slot = keyOf ? slotOf(keyOf(item)) : 0;
    let chunk = open.get(slot);
    if (!chunk || chunk.items.length >= MOST_ITEMS || chunk.bytes >= MOST_BYTES) {
      chunk = { items: [], indexes: [], bytes: 0 };
      open.set(slot, chunk);
      all.push(chunk);
    }
    chunk.items.push(item);
    chunk.indexes.push(index);
    chunk.bytes += bytesOf?.(item) ?? 0;
  });
  return all;
}

/** Sends the items as {@link chunks}, all at once, and puts the replies back in the items' order. */
export function sendInChunks<T, Reply>(
  items: readonly T[],
  keyOf: ((item: T) => string) | undefined,
  send: (items: readonly T[]) => Promise<Reply[]>,
  bytesOf?: (item: T) => number,
): Promise<Reply[]> {
  const isOneCommand = items.length === 1 || (items.length > 1 && items.length <= MOST_ITEMS && !keyOf && !bytesOf);
  return isOneCommand ? send(items) : gather(chunks(items, keyOf, bytesOf), send);
}

async function gather<T, Reply>(parts: Chunk<T>[], send: (items: T[]) => Promise<Reply[]>): Promise<Reply[]> {
  const replies: Reply[] = [];
  const answered = await Promise.all(parts.map(({ items }) => send(items)));
  parts.forEach(({ indexes }, part) => indexes.forEach((index, at) => (replies[index] = answered[part]![at]!)));
  return replies;
}
